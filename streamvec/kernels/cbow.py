"""CBOW: predict each position's word from the mean h of the context vectors around it.

    h = Σ c / contexts          c += α · r · e / contexts          with e from `prediction`

The positions are dealt to LANES lanes in consecutive parts, so words that share negatives are far apart in the text.
A lane takes SPAN positions at a time. Where neighbours have one radius, the window slides: a running sum gains one
row and loses one, and so does the sum of the errors on their way back. The cost then hardly depends on the window.
"""

from collections.abc import Callable

import numpy as np

from streamvec.files.arrays import aligned
from streamvec.kernels import ALIGNMENT, LANES
from streamvec.kernels.compiler import Floats, Ids, IdTable, Matrix, bare_kernel, inline
from streamvec.kernels.prediction import CONTEXT_RATE, NextRows, Parameters, Scores, predict
from streamvec.kernels.sampling import Stream, deal
from streamvec.kernels.simd import load_line, prefetch_write, splat, store, zero_line

SPAN = 16
AHEAD = 24  # context vectors are fetched this many positions early: a span, and most of a window


@inline
def _window(stream: Stream, i: int) -> tuple[int, int]:
    """The first and the last position of the window around position i."""
    return i - np.int64(stream.before[i]), i + np.int64(stream.after[i])  # type: ignore[return-value]


@inline
def _share(stream: Stream, i: int) -> np.float32:
    """The weight of each context in the mean."""
    return np.float32(1) / np.float32(stream.before[i] + stream.after[i])


@inline
def _slide_end(stream: Stream, start: int, stop: int) -> int:
    """The first position at which an edge of the window jumps."""
    for i in range(start + 1, stop):
        (left, right), (old_left, old_right) = _window(stream, i), _window(stream, i - 1)
        if not (0 <= left - old_left <= 1 and 0 <= right - old_right <= 1):
            return i
    return stop


@inline
def _average(p: Parameters, stream: Stream, start: int, stop: int, hidden: Matrix, lane: int, running: Floats) -> None:
    """Set the lane's h for positions over which the window slides."""
    width, words, (old_left, old_right) = len(running), stream.words, _window(stream, start)
    for j in range(0, width, ALIGNMENT):
        summed = zero_line()
        for other in range(old_left, old_right + 1):
            summed += load_line(p.rows[words[other]], p.inputs + j)
        store(running, j, summed)
    for i in range(start, stop):
        left, right = _window(stream, i)
        own, entering, leaving = p.rows[words[i]], p.rows[words[right]], p.rows[words[old_left]]
        enters, leaves, share = splat(right - old_right), splat(left - old_left), splat(_share(stream, i))
        h = hidden[i - start]
        for j in range(0, width, ALIGNMENT):
            summed = load_line(running, j) + enters * load_line(entering, p.inputs + j)
            summed -= leaves * load_line(leaving, p.inputs + j)
            prefetch_write(entering, p.inputs + j)
            store(running, j, summed)
            store(h, j * LANES + lane * ALIGNMENT, (summed - load_line(own, p.inputs + j)) * share)
        old_left, old_right = left, right


@inline
def _add(running: Floats, factor: np.float32, errors: Floats, lane: int) -> None:
    for j in range(0, len(running), ALIGNMENT):
        store(running, j, load_line(running, j) + load_line(errors, j * LANES + lane * ALIGNMENT) * factor)


@inline
def _spread(p: Parameters, stream: Stream, start: int, stop: int, errors: Matrix, lane: int, running: Floats) -> None:
    """The reverse of `_average`: each row takes the errors of the positions `tail` up to `head`, but for its own."""
    width, head, tail = len(running), start, start
    running[:] = 0
    for other in range(_window(stream, start)[0], _window(stream, stop - 1)[1] + 1):
        # One position enters and one leaves in the pass over the row below. At a line's ends there can be more.
        while head + 1 < stop and _window(stream, head + 1)[0] <= other:
            _add(running, _share(stream, head), errors[head - start], lane)
            head += 1
        while tail + 1 < stop and _window(stream, tail + 1)[1] < other:
            _add(running, -_share(stream, tail), errors[tail - start], lane)
            tail += 1
        new, own = min(head, stop - 1), min(max(other, start), stop - 1)
        enters, leaves = head < stop and _window(stream, new)[0] <= other, _window(stream, tail)[1] < other
        gained, lost = splat(enters * _share(stream, new)), splat(leaves * _share(stream, tail))
        withheld = splat((own == other) * _share(stream, own))
        entering, leaving, itself = errors[new - start], errors[tail - start], errors[own - start]
        row, step = p.rows[stream.words[other]], splat(p.context_step * p.constants[stream.words[other], CONTEXT_RATE])
        soon = p.rows[stream.words[min(other + 3, len(stream.words) - 1)]]
        for j in range(0, width, ALIGNMENT):
            prefetch_write(soon, p.inputs + j)
            at = j * LANES + lane * ALIGNMENT
            summed = load_line(running, j) + gained * load_line(entering, at) - lost * load_line(leaving, at)
            store(running, j, summed)
            store(row, p.inputs + j, load_line(row, p.inputs + j) + step * (summed - withheld * load_line(itself, at)))
        head, tail = head + enters, tail + leaves


@bare_kernel
def _train(
    p: Parameters, stream: Stream, steps: IdTable, live: Ids, running: Floats, vectors: Matrix, scores: Scores
) -> float:
    # A step's errors overwrite the step before's hidden vectors, which are spent and still in the cache.
    hidden, errors = vectors[1:], vectors[:-1]
    count, loss = len(steps), 0.0
    for first in range(0, count, SPAN):
        last = min(first + SPAN, count)
        for lane in range(live[first]):
            start, stop = lane * count + first, min(lane * count + last, len(stream.words))
            while start < stop:
                end = _slide_end(stream, start, stop)
                _average(p, stream, start, end, hidden[start - lane * count - first :], lane, running)
                start = end
        for i in range(first, last):
            upcoming = NextRows(steps[min(i + 1, count - 1)], steps[min(i + AHEAD, count - 1)])
            loss += predict(p, steps[i], upcoming, live[i], hidden[i - first], errors[i - first], scores)
        for lane in range(live[first]):
            start, stop = lane * count + first, min(lane * count + last, len(stream.words))
            while start < stop:
                end = _slide_end(stream, start, stop)
                _spread(p, stream, start, end, errors[start - lane * count - first :], lane, running)
                start = end
    return loss


def train(p: Parameters, stream: Stream, draw_negatives: Callable[[int], IdTable]) -> tuple[float, int]:
    """Train on every position. Return the summed loss, and the number of positions."""
    width, (targets, live) = len(p.low), deal(stream.words)
    negatives = draw_negatives(len(targets))
    steps, scores = np.hstack([targets, negatives]), Scores.for_negatives(negatives.shape[1])
    return _train(p, stream, steps, live, aligned(width), aligned(SPAN + 1, LANES * width), scores), len(stream.words)
