"""One step of negative sampling, for LANES hidden vectors that share their negatives.

A row is a word's accumulator G and then its context vector c. For each hidden vector h, and each word that is
either its target (label 1) or a negative (label 0):

    w = G - clip(G, low, high)                     the sparse vector
    g = label - σ(w·h + b)                         b is the word's fixed bias
    G += η · r · g · h                             r is the word's rate
    e += g · w                                     the error that goes back to the context
"""

from typing import NamedTuple

import numpy as np

from streamvec.kernels import LANES, padded
from streamvec.kernels.compiler import Floats, Ids, Matrix, inline
from streamvec.kernels.simd import (
    WIDTH,
    Vector,
    add_lanes,
    load,
    logistic,
    maximum,
    minimum,
    prefetch,
    splat,
    splat_lanes,
    store,
    store_totals,
    total,
    zero_lanes,
)

RATE, CONTEXT_RATE, BIAS, SCALE = range(4)


class Parameters(NamedTuple):
    rows: Matrix
    constants: Matrix  # for each row: its RATE, CONTEXT_RATE and BIAS, and the SCALE of its threshold
    low: float
    high: float
    step: float  # η
    context_step: float  # α


class Scores(NamedTuple):
    """Scratch with LANES values for the targets and then LANES for each negative."""

    values: Floats
    weights: Floats  # 0 for a pair that is skipped
    lost: Floats

    @staticmethod
    def for_negatives(negatives: int) -> "Scores":
        return Scores(*np.zeros((3, padded((1 + negatives) * LANES)), np.float32))


def aligned(*shape: int) -> np.ndarray:
    """Zeros that start on a cache line."""
    size = int(np.prod(shape))
    memory = np.zeros(size + 16, np.float32)
    return memory[-memory.ctypes.data % 64 // 4 :][:size].reshape(shape)


@inline
def _shrink(accumulator: Vector, low: Vector, high: Vector) -> Vector:
    return accumulator - minimum(high, maximum(low, accumulator))


@inline
def _bounds(p: Parameters, word: int) -> tuple[Vector, Vector]:
    scale = p.constants[word, SCALE]
    return splat(np.float32(p.low) * scale), splat(np.float32(p.high) * scale)


@inline
def _score(p: Parameters, words: Ids, upcoming: Ids, live: int, hidden: Matrix, scores: Scores) -> None:
    """Fill in the logits, with the targets' negated so that one formula serves both labels."""
    width = hidden.shape[1]
    for lane in range(LANES):
        row, h, dot = p.rows[words[lane]], hidden[lane], splat(0.0)
        low, high = _bounds(p, words[lane])
        for j in range(0, width, WIDTH):
            dot += _shrink(load(row, j), low, high) * load(h, j)
        scores.values[lane] = -total(dot) - p.constants[words[lane], BIAS]
        scores.weights[lane] = lane < live
    for n in range(LANES, len(words)):
        row, ahead, dots = p.rows[words[n]], p.rows[upcoming[n]], zero_lanes()
        low, high = _bounds(p, words[n])
        prefetch(p.constants[upcoming[n]], 0)
        for j in range(0, width, WIDTH):
            dots += _shrink(load(row, j), low, high) * load(hidden, j)
            prefetch(ahead, j)
        at = (n - LANES + 1) * LANES
        store_totals(scores.values[at:], dots)
        for lane in range(LANES):
            scores.values[at + lane] += p.constants[words[n], BIAS]
            scores.weights[at + lane] = (lane < live) & (words[lane] != words[n])


@inline
def _turn_into_gradients(scores: Scores) -> float:
    """Replace each logit by its g, and return the loss."""
    lost = splat(0.0)
    for j in range(0, len(scores.values), WIDTH):
        probability, loss = logistic(load(scores.values, j))
        store(scores.values, j, 0.0 - probability * load(scores.weights, j))
        lost += loss * load(scores.weights, j)
    for lane in range(LANES):
        scores.values[lane] = -scores.values[lane]
    return np.float64(total(lost))


@inline
def _update(p: Parameters, words: Ids, upcoming: Ids, hidden: Matrix, errors: Matrix, gradients: Floats) -> None:
    width = hidden.shape[1]
    for lane in range(LANES):
        row, h, e, g = p.rows[words[lane]], hidden[lane], errors[lane], splat(gradients[lane])
        low, high = _bounds(p, words[lane])
        step = g * (p.step * p.constants[words[lane], RATE])
        for j in range(0, width, WIDTH):
            accumulator = load(row, j)
            store(e, j, g * _shrink(accumulator, low, high))
            store(row, j, accumulator + step * load(h, j))
    for n in range(LANES, len(words)):
        row, ahead = p.rows[words[n]], p.rows[upcoming[n % LANES]]
        g = splat_lanes(gradients[(n - LANES + 1) * LANES :])
        low, high = _bounds(p, words[n])
        step = splat(p.step * p.constants[words[n], RATE])
        for j in range(0, width, WIDTH):
            accumulator = load(row, j)
            store(errors, j, load(errors, j) + g * _shrink(accumulator, low, high))
            store(row, j, accumulator + step * add_lanes(g * load(hidden, j)))
            prefetch(ahead, j)


@inline
def predict(
    p: Parameters, words: Ids, upcoming: Ids, live: int, hidden: Matrix, errors: Matrix, scores: Scores
) -> float:
    """Update the rows of `words`, which are LANES targets and then the negatives. Set `errors`; return the loss.

    Only the first `live` lanes count. The next step's words are `upcoming`, and their rows are fetched meanwhile.
    """
    _score(p, words, upcoming, live, hidden, scores)
    loss = _turn_into_gradients(scores)
    _update(p, words, upcoming, hidden, errors, scores.values)
    return loss
