"""One step of negative sampling, for LANES hidden vectors that share their negatives.

A row has the word's summed gradients G, through which it is predicted, and the vector c with which it predicts.
For each hidden vector h, and each word that is either its target (label 1) or a negative (label 0):

    w = G - clip(G, low, high)                     the sparse vector
    g = label - σ(gain · w·h + b)                  b is the word's fixed bias
    G += η · r · g · h                             r is the word's rate
    e += g · w                                     the error that goes back to the context

The lanes' h and e are interleaved by cache line: floats j..j+16 of a lane start at `j * LANES + lane * 16`.
The inner loops then reach every lane at a constant offset.
"""

from typing import NamedTuple

import numpy as np

from streamvec.files.arrays import aligned
from streamvec.kernels import ALIGNMENT, LANES, padded, simd
from streamvec.kernels.compiler import Floats, Ids, Matrix, inline
from streamvec.kernels.simd import (
    WIDTH,
    load,
    load_line,
    prefetch,
    prefetch_write,
    shrink,
    splat,
    store,
    total,
)

RATE, CONTEXT_RATE, BIAS = range(3)


class Parameters(NamedTuple):
    rows: Matrix
    inputs: int  # the column at which c starts; G starts at 0, and each is as wide as `low`
    constants: Matrix  # for each row: its RATE, CONTEXT_RATE and BIAS
    low: Floats  # for each dimension
    high: Floats
    gain: float
    step: float  # η
    context_step: float  # α


class NextRows(NamedTuple):
    """Rows that a step fetches, a line here and a line there, so that the arithmetic hides the wait."""

    words: Ids  # the next step's
    contexts: Ids  # for each lane, a word whose context vector it will need


class Scores(NamedTuple):
    """Scratch with LANES values for the targets and then LANES for each negative."""

    values: Floats
    weights: Floats  # 0 for a pair that is skipped
    steps: Floats  # for each negative
    offsets: Floats  # for each lane, added to its logits
    shifts: Floats  # for each of the step's words, added to its bias

    @staticmethod
    def for_negatives(negatives: int) -> "Scores":
        values, weights = aligned(2, padded((1 + negatives) * LANES))
        return Scores(values, weights, aligned(negatives), aligned(LANES), aligned(LANES + negatives))


@inline
def _score_targets(p: Parameters, targets: Ids, live: int, hidden: Floats, scores: Scores) -> None:
    """Their logits are negated, so that one formula serves both labels."""
    for lane in range(len(targets)):
        row, dot = p.rows[targets[lane]], simd.zero_line()
        for j in range(0, len(hidden) // LANES, ALIGNMENT):
            dot += shrink(load_line(row, j), load_line(p.low, j), load_line(p.high, j)) * load_line(
                hidden, j * LANES + lane * ALIGNMENT
            )
            prefetch_write(row, j)
        bias = p.constants[targets[lane], BIAS] + scores.shifts[lane]
        scores.values[lane] = -total(dot) * p.gain - bias - scores.offsets[lane]
        scores.weights[lane] = lane < live


@inline
def _score_negatives(
    p: Parameters, targets: Ids, negatives: Ids, upcoming: Ids, hidden: Floats, scores: Scores
) -> None:
    for n in range(len(negatives)):
        row, ahead, dots = p.rows[negatives[n]], p.rows[upcoming[n]], simd.zero_lanes()
        prefetch(p.constants[upcoming[n]], 0)
        for j in range(0, len(hidden) // LANES, ALIGNMENT):
            for part in range(0, ALIGNMENT, WIDTH):
                w = shrink(load(row, j + part), load(p.low, j + part), load(p.high, j + part))
                dots += w * simd.load_lanes(hidden, j * LANES + part)
            prefetch(ahead, j)
            prefetch_write(row, j)
        at, bias = np.uint32((n + 1) * LANES), p.constants[negatives[n], BIAS] + scores.shifts[LANES + n]
        simd.store_totals(scores.values, at, dots * p.gain)
        for lane in range(LANES):
            scores.values[at + lane] += bias + scores.offsets[lane]
            scores.weights[at + lane] = scores.weights[lane] if targets[lane] != negatives[n] else np.float32(0)


@inline
def _turn_into_gradients(scores: Scores) -> float:
    """Replace each logit by its g, and return the loss."""
    lost = splat(0.0)
    for j in range(0, len(scores.values), WIDTH):
        probability, loss = simd.logistic(load(scores.values, j))
        store(scores.values, j, 0.0 - probability * load(scores.weights, j))
        lost += loss * load(scores.weights, j)
    for lane in range(LANES):
        scores.values[lane] = -scores.values[lane]
    return np.float64(total(lost))


@inline
def _update_targets(p: Parameters, targets: Ids, hidden: Floats, errors: Floats, scores: Scores) -> None:
    for lane in range(len(targets)):
        row, g = p.rows[targets[lane]], splat(scores.values[lane])
        step = g * (p.step * p.constants[targets[lane], RATE])
        for j in range(0, len(hidden) // LANES, ALIGNMENT):
            accumulator, at = load_line(row, j), j * LANES + lane * ALIGNMENT
            store(errors, at, g * shrink(accumulator, load_line(p.low, j), load_line(p.high, j)))
            store(row, j, accumulator + step * load_line(hidden, at))


@inline
def _update_negatives(
    p: Parameters, negatives: Ids, upcoming: NextRows, hidden: Floats, errors: Floats, scores: Scores
) -> None:
    width = len(hidden) // LANES
    for n in range(len(negatives)):
        scores.steps[n] = p.step * p.constants[negatives[n], RATE]
    for j in range(0, width, ALIGNMENT):
        for part in range(0, ALIGNMENT, WIDTH):
            h, e = simd.load_lanes(hidden, j * LANES + part), simd.load_lanes(errors, j * LANES + part)
            low, high = load(p.low, j + part), load(p.high, j + part)
            for n in range(len(negatives)):
                row, g = p.rows[negatives[n]], simd.splat_lanes(scores.values, (n + 1) * LANES)
                accumulator = load(row, j + part)
                e += g * shrink(accumulator, low, high)
                store(row, j + part, accumulator + simd.add_lanes(g * h) * scores.steps[n])
                if part == 0 and n < LANES:
                    prefetch(p.rows[upcoming.words[n]], j)
                    prefetch(p.rows[upcoming.contexts[n]], p.inputs + j)
            store(errors, j * LANES + part, e)


@inline
def predict(
    p: Parameters, words: Ids, upcoming: NextRows, live: int, hidden: Floats, errors: Floats, scores: Scores
) -> float:
    """Update the rows of `words`, which are LANES targets and then the negatives. Set `errors`; return the loss.

    Only the first `live` lanes count.
    """
    targets, negatives = words[:LANES], words[LANES:]
    _score_targets(p, targets, live, hidden, scores)
    _score_negatives(p, targets, negatives, upcoming.words[LANES:], hidden, scores)
    loss = _turn_into_gradients(scores)
    _update_targets(p, targets, hidden, errors, scores)
    _update_negatives(p, negatives, upcoming, hidden, errors, scores)
    return loss
