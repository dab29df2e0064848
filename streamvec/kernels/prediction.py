"""One step of negative sampling, for LANES hidden vectors that share their negatives.

A row has the word's summed gradients G, through which it is predicted, and the vector c with which it predicts.
For each hidden vector h, and each word that is either its target (label 1) or a negative (label 0):

    w = G - clip(G, low, high)                     the sparse vector
    g = label - σ(gain · w·h + b)                  b is the word's fixed bias
    G += η · r · g · h                             r is the word's rate
    e += g · w                                     the error that goes back to the context

Rows have 16 bits a value and the arithmetic 32. Every sum that goes back to a row is rounded at random.
The lanes' h are interleaved by cache line: floats j..j+16 of a lane start at `j * LANES + lane * 16`. The inner loops
then reach every lane at a constant offset. Each e overwrites its h, so that a step fits the first cache.
"""

from typing import NamedTuple

import numpy as np

from streamvec.kernels import ALIGNMENT, LANES, padded, simd
from streamvec.kernels.compiler import Floats, Halves, Ids, Matrix, inline
from streamvec.kernels.simd import (
    TILE_LANES,
    WIDTH,
    Vector,
    load,
    load_lanes,
    load_like,
    load_line,
    prefetch,
    rounded,
    shrink,
    splat,
    splat_lanes,
    store,
    total,
)
from streamvec.system.arrays import aligned

RATE, CONTEXT_RATE, BIAS = range(3)
_RANDOM_BITS = simd.random_bits()


class Parameters(NamedTuple):
    rows: Halves
    inputs: int  # the column at which c starts; G starts at 0, and each is as wide as `low`
    constants: Matrix  # for each row: its RATE, CONTEXT_RATE and BIAS
    low: Floats  # for each dimension
    high: Floats
    gain: float
    step: float  # η
    context_step: float  # α
    key: int  # of the random rounding


class NextRows(NamedTuple):
    """Rows that a step fetches, a line here and a line there, so that the arithmetic hides the wait."""

    words: Ids  # the next step's
    contexts: Ids  # for each lane, a word whose context vector it will need


class Scores(NamedTuple):
    """Scratch with LANES values for the targets and then LANES for each negative."""

    values: Floats
    weights: Floats  # 0 for a pair that is skipped
    steps: Floats  # for each of the step's words
    offsets: Floats  # for each lane, added to its logits
    shifts: Floats  # for each of the step's words, added to its bias
    errors: Floats  # each lane's e, as far as its target makes it
    found: Matrix  # each negative's w, as its update found it
    random_bits: Floats

    @staticmethod
    def of(negatives: int, width: int) -> "Scores":
        values, weights = aligned(2, padded((2 + negatives) * LANES))  # since negatives are scored in pairs
        steps, shifts = aligned(2, LANES + negatives)
        errors, found = aligned(LANES * width), aligned(negatives, width)
        return Scores(values, weights, steps, aligned(LANES), shifts, errors, found, _RANDOM_BITS)


@inline
def luck(p: Parameters, scores: Scores, counter: int) -> Vector:
    """Random bits for `rounded`, which differ with the counter."""
    hashed = np.uint32(p.key + counter) * np.uint32(0x9E3779B1)
    return load(scores.random_bits, np.uint32(hashed) // np.uint32(2**32 // simd.DRAWS))


@inline
def _starts_line(column: int) -> bool:
    """Whether a cache line starts there. It holds twice as many values of 16 bits as of 32."""
    return not column & ALIGNMENT


@inline
def _sparse(p: Parameters, dense: bool, sums: Vector, j: int) -> Vector:
    """w, from the part of G that starts at column j."""
    return sums if dense else shrink(sums, load_like(p.low, j, sums), load_like(p.high, j, sums))


@inline
def _score_targets(p: Parameters, dense: bool, targets: Ids, live: int, hidden: Floats, scores: Scores) -> None:
    """Their logits are negated, so that one formula serves both labels."""
    for lane in range(LANES):
        row, dot = p.rows[targets[lane]], simd.zero_line()
        for j in range(0, len(p.low), ALIGNMENT):
            dot += _sparse(p, dense, load_line(row, j), j) * load_line(hidden, j * LANES + lane * ALIGNMENT)
        bias = p.constants[targets[lane], BIAS] + scores.shifts[lane]
        scores.values[lane] = -total(dot) * p.gain - bias - scores.offsets[lane]
        scores.weights[lane] = lane < live


@inline
def _score_negatives(
    p: Parameters, dense: bool, targets: Ids, negatives: Ids, upcoming: Ids, hidden: Floats, scores: Scores
) -> None:
    """Two at a time, so that each h that is loaded serves twice. The passes for a pair fetch the next step's pair."""
    for n in range(0, len(negatives), 2):
        second = min(n + 1, len(negatives) - 1)
        row, other_row = p.rows[negatives[n]], p.rows[negatives[second]]
        for lane in range(0, LANES, TILE_LANES):
            ahead, other_ahead = p.rows[upcoming[second if lane else n]], p.rows[upcoming[second]]
            dots, other_dots = simd.zero_tile_lanes(), simd.zero_tile_lanes()
            for j in range(0, len(p.low), ALIGNMENT):
                for part in range(0, ALIGNMENT, WIDTH):
                    h = simd.load_tile_lanes(hidden, j * LANES + lane * ALIGNMENT + part)
                    dots += _sparse(p, dense, load(row, j + part), j + part) * h
                    other_dots += _sparse(p, dense, load(other_row, j + part), j + part) * h
                if _starts_line(j):
                    prefetch(ahead, j)
                    if TILE_LANES == LANES:
                        prefetch(other_ahead, j)
            simd.store_totals(scores.values, (n + 1) * LANES + lane, dots * p.gain)
            simd.store_totals(scores.values, (n + 2) * LANES + lane, other_dots * p.gain)
    for n in range(len(negatives)):
        prefetch(p.constants[upcoming[n]], 0)
        at, bias = np.uint32((n + 1) * LANES), p.constants[negatives[n], BIAS] + scores.shifts[LANES + n]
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
def _in_one_pass(
    p: Parameters, dense: bool, words: Ids, upcoming: NextRows, hidden: Floats, scores: Scores, random: Vector
) -> None:
    """A column of every lane's h and e stays in registers while the rows pass, which takes AVX-512's 32 of them."""
    for j in range(0, len(p.low), ALIGNMENT):
        h, low, high = load_lanes(hidden, j * LANES), load(p.low, j), load(p.high, j)
        targets = simd.scatter_add(p.rows, j, words, splat_lanes(scores.steps, 0) * h, random)
        e = splat_lanes(scores.values, 0) * (targets if dense else shrink(targets, low, high))
        for n in range(len(words) - LANES):
            row, g = p.rows[words[np.uint32(LANES + n)]], splat_lanes(scores.values, (n + 1) * LANES)
            sums = load(row, j)
            e += g * (sums if dense else shrink(sums, low, high))
            store(row, j, rounded(sums + simd.add_lanes(g * h) * scores.steps[np.uint32(LANES + n)], random))
            if n < LANES and _starts_line(j):  # the first negatives each fetch for one lane
                prefetch(p.rows[upcoming.words[n]], j)
                prefetch(p.rows[upcoming.contexts[n]], p.inputs + j)
        store(hidden, j * LANES, e)


@inline
def _in_passes(
    p: Parameters, dense: bool, words: Ids, upcoming: NextRows, hidden: Floats, scores: Scores, random: Vector
) -> None:
    """The same sums with half the registers: first the targets' rows, then the negatives' rows, and then the errors."""
    width = len(p.low)
    for lane in range(LANES):
        row, step, g = p.rows[words[lane]], splat(scores.steps[lane]), splat(scores.values[lane])
        for j in range(0, width, ALIGNMENT):
            sums, at = load_line(row, j), j * LANES + lane * ALIGNMENT
            store(scores.errors, at, g * _sparse(p, dense, sums, j))
            store(row, j, rounded(sums + step * load_line(hidden, at), random))
    for n in range(len(words) - LANES):
        row, g = p.rows[words[np.uint32(LANES + n)]], splat_lanes(scores.values, (n + 1) * LANES)
        step, ahead = splat(scores.steps[np.uint32(LANES + n)]), p.rows[upcoming.words[min(n, LANES - 1)]]
        for j in range(0, width, ALIGNMENT):
            for part in range(0, ALIGNMENT, WIDTH):
                sums = load(row, j + part)
                store(scores.found[n], j + part, _sparse(p, dense, sums, j + part))
                gradient = simd.add_lanes(g * load_lanes(hidden, j * LANES + part))
                store(row, j + part, rounded(sums + gradient * step, random))
            if _starts_line(j):
                prefetch(ahead, j)
    for j in range(0, width, ALIGNMENT):
        for part in range(0, ALIGNMENT, WIDTH):
            e = load_lanes(scores.errors, j * LANES + part)
            for n in range(len(words) - LANES):
                e += splat_lanes(scores.values, (n + 1) * LANES) * load(scores.found[n], j + part)
            store(hidden, j * LANES + part, e)
            if _starts_line(j):
                for lane in range(part * LANES // ALIGNMENT, (part + WIDTH) * LANES // ALIGNMENT):
                    prefetch(p.rows[upcoming.contexts[lane]], p.inputs + j)


_update = _in_one_pass if WIDTH == ALIGNMENT else _in_passes


@inline
def predict(
    p: Parameters,
    dense: bool,
    words: Ids,
    upcoming: NextRows,
    live: int,
    hidden: Floats,
    scores: Scores,
    random: Vector,
) -> float:
    """Update the rows of `words`, which are LANES targets and then the negatives. Turn h into e, and return the loss.

    Only the first `live` lanes count. If `dense` is a constant True, the thresholds are compiled away.
    """
    targets, negatives = words[:LANES], words[LANES:]
    _score_targets(p, dense, targets, live, hidden, scores)
    _score_negatives(p, dense, targets, negatives, upcoming.words[LANES:], hidden, scores)
    loss = _turn_into_gradients(scores)
    for n in range(len(words)):
        scores.steps[n] = p.step * p.constants[words[n], RATE]
    for lane in range(LANES):
        scores.steps[lane] *= scores.values[lane]
        prefetch(p.constants[upcoming.words[lane]], 0)
        prefetch(p.constants[upcoming.contexts[lane]], 0)
    _update(p, dense, words, upcoming, hidden, scores, random)
    return loss
