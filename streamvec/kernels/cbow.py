"""CBOW: predict each position's word from the mean h of the context vectors around it.

    h = Σ c / contexts          c += α · r · e / contexts          with e from `prediction`

The positions are dealt to LANES lanes in consecutive parts, so words that share negatives are far apart in the text.
A lane takes SPAN positions at a time. Their means come from prefix sums over the rows, and their errors go back
through a difference array, so the cost hardly depends on the window.
"""

from typing import NamedTuple

import numpy as np

from streamvec.kernels import LANES
from streamvec.kernels.compiler import Ids, IdTable, Matrix, Stack, bare_kernel, inline
from streamvec.kernels.prediction import CONTEXT_RATE, Parameters, Scores, aligned, predict
from streamvec.kernels.sampling import Stream, deal
from streamvec.kernels.simd import WIDTH, load, prefetch, splat, store

SPAN = 16


@inline
def _reach(stream: Stream, start: int, stop: int) -> tuple[int, int]:
    """The positions that the windows of start..stop cover."""
    first, last = start, stop
    for i in range(start, stop):
        first, last = min(first, i - stream.before[i]), max(last, i + stream.after[i] + 1)
    return first, last


@inline
def _average(p: Parameters, stream: Stream, start: int, stop: int, sums: Matrix, hidden: Stack, lane: int) -> None:
    width = sums.shape[1]
    first, last = _reach(stream, start, stop)
    for j in range(0, width, WIDTH):
        store(sums[0], j, 0.0)
    for i in range(first, last):
        c, below, above = p.rows[stream.words[i]][width:], sums[i - first], sums[i - first + 1]
        ahead = p.rows[stream.words[min(i + 2, last - 1)]][width:]
        for j in range(0, width, WIDTH):
            store(above, j, load(below, j) + load(c, j))
            prefetch(ahead, j)
    for i in range(start, stop):
        c, h = p.rows[stream.words[i]][width:], hidden[i - start, lane]
        left, right = sums[i - stream.before[i] - first], sums[i + stream.after[i] + 1 - first]
        share = splat(1 / (stream.before[i] + stream.after[i]))
        for j in range(0, width, WIDTH):
            store(h, j, (load(right, j) - load(left, j) - load(c, j)) * share)


@inline
def _spread(p: Parameters, stream: Stream, start: int, stop: int, edges: Matrix, errors: Stack, lane: int) -> None:
    """`edges` is all zero, before and after."""
    width = edges.shape[1]
    first, last = _reach(stream, start, stop)
    for i in range(start, stop):
        e, share = errors[i - start, lane], splat(1 / (stream.before[i] + stream.after[i]))
        left, right = edges[i - stream.before[i] - first], edges[i + stream.after[i] + 1 - first]
        own, next_to_own = edges[i - first], edges[i + 1 - first]  # a position is not its own context
        for j in range(0, width, WIDTH):
            part = load(e, j) * share
            store(left, j, load(left, j) + part)
            store(own, j, load(own, j) - part)
            store(next_to_own, j, load(next_to_own, j) + part)
            store(right, j, load(right, j) - part)
    for i in range(first, last):
        c, here, following = p.rows[stream.words[i]][width:], edges[i - first], edges[i - first + 1]
        step = splat(p.context_step * p.constants[stream.words[i], CONTEXT_RATE])
        for j in range(0, width, WIDTH):
            running = load(here, j)
            store(c, j, load(c, j) + step * running)
            store(following, j, load(following, j) + running)
            store(here, j, 0.0)
    for j in range(0, width, WIDTH):
        store(edges[last - first], j, 0.0)


class _Scratch(NamedTuple):
    sums: Matrix
    edges: Matrix
    vectors: Stack
    scores: Scores


@bare_kernel
def _train(p: Parameters, stream: Stream, steps: IdTable, live: Ids, scratch: _Scratch) -> float:
    # A step's errors overwrite the step before's hidden vectors, which are spent and still in the cache.
    hidden, errors = scratch.vectors[1:], scratch.vectors[:-1]
    count, loss = len(steps), 0.0
    for first in range(0, count, SPAN):
        last = min(first + SPAN, count)
        for lane in range(live[first]):
            start, stop = lane * count + first, min(lane * count + last, len(stream.words))
            _average(p, stream, start, stop, scratch.sums, hidden, lane)
        for i in range(first, last):
            upcoming = steps[min(i + 1, count - 1)]
            loss += predict(p, steps[i], upcoming, live[i], hidden[i - first], errors[i - first], scratch.scores)
        for lane in range(live[first]):
            start, stop = lane * count + first, min(lane * count + last, len(stream.words))
            _spread(p, stream, start, stop, scratch.edges, errors, lane)
    return loss


def train(p: Parameters, stream: Stream, negatives: IdTable) -> float:
    """Train on every position and return the summed loss. `negatives` has a row for each LANES positions."""
    width = p.rows.shape[1] // 2
    reach = SPAN + 1 + int(stream.before.max(initial=0)) + int(stream.after.max(initial=0))
    scores = Scores.for_negatives(negatives.shape[1])
    scratch = _Scratch(aligned(reach, width), aligned(reach, width), aligned(SPAN + 1, LANES, width), scores)
    targets, live = deal(stream.words)
    return _train(p, stream, np.hstack([targets, negatives]), live, scratch)
