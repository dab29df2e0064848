"""CBOW: predict each position's word from the mean h of the context vectors around it.

    h = Σ c / contexts          c += α · r · e / contexts          with e from `prediction`

The positions are dealt to LANES lanes in consecutive parts, so words that share negatives are far apart in the text.
A lane takes SPAN positions at a time. Their means come from prefix sums over the rows, and their errors go back
through a difference array, so the cost hardly depends on the window.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from streamvec.kernels import ALIGNMENT, LANES
from streamvec.kernels.compiler import Floats, Ids, IdTable, Matrix, bare_kernel, inline
from streamvec.kernels.prediction import CONTEXT_RATE, Parameters, Scores, aligned, predict
from streamvec.kernels.sampling import Stream, deal
from streamvec.kernels.simd import load_line, prefetch, store, zero_line

SPAN = 16


class _Span(NamedTuple):
    """Scratch for one lane's positions. Indices count from the first row that their windows reach."""

    left: Ids
    right: Ids
    share: Floats  # 1 / contexts
    rate: Floats
    lines: Matrix  # two cache lines for each row


@inline
def _locate(stream: Stream, start: int, stop: int, span: _Span) -> tuple[int, int]:
    """Fill in the windows of start..stop, and return the positions that they reach."""
    first, last = start, stop
    for i in range(start, stop):
        first, last = min(first, i - stream.before[i]), max(last, i + stream.after[i] + 1)
    for i in range(start, stop):
        span.left[i - start], span.right[i - start] = i - stream.before[i] - first, i + stream.after[i] + 1 - first
        span.share[i - start] = 1 / (stream.before[i] + stream.after[i])
    return first, last


@inline
def _average(
    p: Parameters, stream: Stream, start: int, stop: int, span: _Span, hidden: Matrix, lane: int, upcoming: int
) -> None:
    """Set the lane's h, while fetching the rows for the next span, which starts at `upcoming`."""
    width, sums = hidden.shape[1] // LANES, span.lines
    first, last = _locate(stream, start, stop, span)
    words, own = stream.words[first:last], stream.words[start:stop]
    ahead = stream.words[min(max(upcoming + first - start, 0), len(stream.words) - len(words)) :]
    for j in range(0, width, ALIGNMENT):
        running = zero_line()
        store(sums[0], 0, running)
        for i in range(len(words)):
            running += load_line(p.rows[words[i]], width + j)
            store(sums[i + 1], 0, running)
            prefetch(p.rows[ahead[i]], width + j)
        for i in range(len(own)):
            window = load_line(sums[span.right[i]], 0) - load_line(sums[span.left[i]], 0)
            store(
                hidden[i], j * LANES + lane * ALIGNMENT, (window - load_line(p.rows[own[i]], width + j)) * span.share[i]
            )


@inline
def _spread(p: Parameters, stream: Stream, start: int, stop: int, span: _Span, errors: Matrix, lane: int) -> None:
    width, edges = errors.shape[1] // LANES, span.lines
    first, last = _locate(stream, start, stop, span)
    words, own = stream.words[first:last], edges[start - first :]
    for i in range(len(words)):
        store(edges[i], 0, zero_line())
        store(edges[i], ALIGNMENT, zero_line())
        span.rate[i] = p.context_step * p.constants[words[i], CONTEXT_RATE]
    for j in range(0, width, ALIGNMENT):
        for i in range(stop - start):
            part = load_line(errors[i], j * LANES + lane * ALIGNMENT) * span.share[i]
            left, right = edges[span.left[i]], edges[span.right[i]]
            store(left, 0, load_line(left, 0) + part)
            store(right, 0, load_line(right, 0) - part)
            store(own[i], ALIGNMENT, part)
        running = zero_line()
        for i in range(len(words)):
            running += load_line(edges[i], 0)
            store(edges[i], 0, zero_line())
            error = running - load_line(edges[i], ALIGNMENT)  # a position is not its own context
            store(p.rows[words[i]], width + j, load_line(p.rows[words[i]], width + j) + error * span.rate[i])


@bare_kernel
def _train(
    p: Parameters, stream: Stream, steps: IdTable, live: Ids, span: _Span, vectors: Matrix, scores: Scores
) -> float:
    # A step's errors overwrite the step before's hidden vectors, which are spent and still in the cache.
    hidden, errors = vectors[1:], vectors[:-1]
    count, loss = len(steps), 0.0
    for first in range(0, count, SPAN):
        last = min(first + SPAN, count)
        for lane in range(live[first]):
            start, stop = lane * count + first, min(lane * count + last, len(stream.words))
            _average(p, stream, start, stop, span, hidden, lane, start + count if lane < LANES - 1 else last)
        for i in range(first, last):
            upcoming = steps[min(i + 1, count - 1)]
            loss += predict(p, steps[i], upcoming, live[i], hidden[i - first], errors[i - first], scores)
        for lane in range(live[first]):
            start, stop = lane * count + first, min(lane * count + last, len(stream.words))
            _spread(p, stream, start, stop, span, errors, lane)
    return loss


def train(p: Parameters, stream: Stream, draw_negatives: Callable[[int], IdTable]) -> tuple[float, int]:
    """Train on every position. Return the summed loss, and the number of positions."""
    width = p.rows.shape[1] // 2
    reach = SPAN + 1 + int(stream.before.max(initial=0)) + int(stream.after.max(initial=0))
    left, right = np.zeros((2, SPAN), np.uint32)
    span = _Span(left, right, aligned(SPAN), aligned(reach), aligned(reach, 2 * ALIGNMENT))
    targets, live = deal(stream.words)
    negatives = draw_negatives(len(targets))
    steps, scores = np.hstack([targets, negatives]), Scores.for_negatives(negatives.shape[1], width)
    return _train(p, stream, steps, live, span, aligned(SPAN + 1, LANES * width), scores), len(stream.words)
