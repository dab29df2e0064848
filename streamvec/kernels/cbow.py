"""CBOW: predict each position's word from the mean h of the context vectors around it.

    h = Σ c / contexts          c += α · r · e / contexts          with e from `prediction`

The positions are dealt to LANES lanes in consecutive parts, so words that share negatives are far apart in the text.
A lane takes SPAN positions at a time. Where neighbours have one radius, the window slides: a running sum gains one
row and loses one, and so does the sum of the errors on their way back. The cost then hardly depends on the window.
Rows are taken a tile of columns at a time, so that the running sum stays in registers.
"""

from collections.abc import Callable

import numpy as np

from streamvec.kernels import ALIGNMENT, LANES
from streamvec.kernels.compiler import Ids, IdTable, Matrix, bare_kernel, inline
from streamvec.kernels.prediction import CONTEXT_RATE, NextRows, Parameters, Scores, luck, predict
from streamvec.kernels.sampling import Stream, deal
from streamvec.kernels.simd import (
    TILE,
    Vector,
    load_interleaved,
    load_like,
    rounded,
    store,
    store_interleaved,
    zero_line,
    zero_tile,
)
from streamvec.system.arrays import aligned

SPAN = 16
AHEAD = 24  # context vectors are fetched this many positions early: a span, and most of a window


@inline
def _window(stream: Stream, i: int) -> tuple[int, int]:
    """The first and the last position of the window around position i."""
    return i - np.int64(stream.before[np.uint64(i)]), i + np.int64(stream.after[np.uint64(i)])  # type: ignore[return-value]


@inline
def _share(stream: Stream, i: int) -> np.float32:
    """The weight of each context in the mean."""
    return np.float32(1) / np.float32(stream.before[np.uint64(i)] + stream.after[np.uint64(i)])


@inline
def _slide_end(stream: Stream, start: int, stop: int) -> int:
    """The first position at which an edge of the window jumps."""
    for i in range(start + 1, stop):
        (left, right), (old_left, old_right) = _window(stream, i), _window(stream, i - 1)
        if not (0 <= left - old_left <= 1 and 0 <= right - old_right <= 1):
            return i
    return stop


@inline
def _average(
    p: Parameters, stream: Stream, start: int, stop: int, hidden: Matrix, at: int, j: int, summed: Vector, _: Vector
) -> None:
    """Set a lane's h for positions over which the window slides.

    This is for the columns from j on that `summed` is wide, which starts as zeros. In `hidden` they start at `at`.
    """
    words, column, (left, right) = stream.words, p.inputs + j, _window(stream, start)
    for other in range(left, right + 1):
        summed += load_like(p.rows[words[np.uint64(other)]], column, summed)
    for i in range(start, stop):
        first, last = _window(stream, i)
        if last > right:
            summed += load_like(p.rows[words[np.uint64(last)]], column, summed)
        if first > left:
            summed -= load_like(p.rows[words[np.uint64(left)]], column, summed)
        own, left, right = load_like(p.rows[words[np.uint64(i)]], column, summed), first, last
        store_interleaved(hidden[np.uint64(i - start)], at, (summed - own) * _share(stream, i))


@inline
def _spread(
    p: Parameters,
    stream: Stream,
    start: int,
    stop: int,
    errors: Matrix,
    at: int,
    j: int,
    summed: Vector,
    random: Vector,
) -> None:
    """The reverse of `_average`: each row takes the errors of the positions `tail` up to `head`, but for its own."""
    head = tail = start
    for other in range(_window(stream, start)[0], _window(stream, stop - 1)[1] + 1):
        while head < stop and _window(stream, head)[0] <= other:
            summed += load_interleaved(errors[np.uint64(head - start)], at, summed) * _share(stream, head)
            head += 1
        while _window(stream, tail)[1] < other:
            summed -= load_interleaved(errors[np.uint64(tail - start)], at, summed) * _share(stream, tail)
            tail += 1
        error, word = summed, stream.words[np.uint64(other)]
        if start <= other < stop:
            error = summed - load_interleaved(errors[np.uint64(other - start)], at, summed) * _share(stream, other)
        row, step = p.rows[word], np.float32(p.context_step) * p.constants[word, CONTEXT_RATE]
        store(row, p.inputs + j, rounded(load_like(row, p.inputs + j, summed) + error * step, random))


@inline
def _each_slide(
    visit: Callable[..., None], p: Parameters, stream: Stream, count: int, first: int, vectors: Matrix, scores: Scores
) -> None:
    """Call `_average` or `_spread` on a span: for each lane, each stretch over which it slides, and each tile."""
    width = len(p.low)
    for lane in range(LANES):
        base = lane * count + first
        start, stop = base, min(base + len(vectors), len(stream.words))
        while start < stop:
            end, own = _slide_end(stream, start, stop), vectors[start - base :]
            random = luck(p, scores, count + start)
            for j in range(0, width - width % TILE, TILE):
                visit(p, stream, start, end, own, j * LANES + lane * ALIGNMENT, j, zero_tile(), random)
            for j in range(width - width % TILE, width, ALIGNMENT):
                visit(p, stream, start, end, own, j * LANES + lane * ALIGNMENT, j, zero_line(), random)
            start = end


@bare_kernel
def _train(
    p: Parameters, dense: bool, stream: Stream, steps: IdTable, live: Ids, vectors: Matrix, scores: Scores
) -> float:
    count, loss = len(steps), 0.0
    for first in range(0, count, SPAN):
        span = vectors[: count - first]
        _each_slide(_average, p, stream, count, first, span, scores)
        for i in range(first, first + len(span)):
            upcoming = NextRows(steps[min(i + 1, count - 1)], steps[min(i + AHEAD, count - 1)])
            if dense:
                loss += predict(p, True, steps[i], upcoming, live[i], span[i - first], scores, luck(p, scores, i))
            else:
                loss += predict(p, False, steps[i], upcoming, live[i], span[i - first], scores, luck(p, scores, i))
        _each_slide(_spread, p, stream, count, first, span, scores)
    return loss


def train(p: Parameters, stream: Stream, draw_negatives: Callable[[int], IdTable]) -> tuple[float, int]:
    """Train on every position. Return the summed loss, and the number of positions."""
    dense, (targets, live) = not (p.low.any() or p.high.any()), deal(stream.words)
    negatives = draw_negatives(len(targets))
    steps, scores = np.hstack([targets, negatives]), Scores.of(negatives.shape[1], len(p.low))
    vectors = aligned(SPAN, LANES * len(p.low) + ALIGNMENT)  # the odd line spreads a lane over all the cache's sets
    return _train(p, dense, stream, steps, live, vectors, scores), len(stream.words)
