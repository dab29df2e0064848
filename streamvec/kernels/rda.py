"""Sparse CBOW as published: regularised dual averaging, a position at a time, each with its own negatives.

With h the mean of the context vectors, for the position's word (label 1) and then each negative (label 0):

    w = η · soft(G, λ · t / count)
    g = label - σ(w·h)
    G += g · h          t += 1          e += g · w

and then c += α · e / contexts for each context word.

A row is G, c and a last cache line with t / count, as the sum of two floats: one would stop counting at 2²⁴.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from streamvec.kernels import ALIGNMENT
from streamvec.kernels.compiler import Floats, IdTable, Matrix, bare_kernel, inline
from streamvec.kernels.sampling import Stream
from streamvec.kernels.simd import load_line, shrink, splat, store, total, zero_line


class Parameters(NamedTuple):
    rows: Matrix
    context: int  # the column at which c starts, and so also the width of G and of c
    passes: int  # the column of t / count
    constants: Matrix  # for each word, with 1 / count last
    l1: float  # λ
    signed: bool
    step: float  # η
    context_step: float  # α


@inline
def _update(p: Parameters, word: int, label: int, h: Floats, e: Floats) -> float:
    row, width = p.rows[word], len(h)
    counter = row[p.passes :]
    passes = np.float64(counter[0]) + np.float64(counter[1])
    threshold = p.l1 * passes
    low, high, dot = splat(-threshold if p.signed else -math.inf), splat(threshold), zero_line()
    for j in range(0, width, ALIGNMENT):
        dot += shrink(load_line(row, j), low, high) * load_line(h, j)
    logit = p.step * total(dot)
    g = label - 1 / (1 + math.exp(-logit))
    for j in range(0, width, ALIGNMENT):
        accumulator = load_line(row, j)
        store(e, j, load_line(e, j) + shrink(accumulator, low, high) * (g * p.step))
        store(row, j, accumulator + load_line(h, j) * g)
    passes += p.constants[word, -1]
    counter[0] = passes
    counter[1] = passes - counter[0]
    return max(logit, 0.0) - label * logit + math.log1p(math.exp(-abs(logit)))


@bare_kernel
def _train(p: Parameters, stream: Stream, negatives: IdTable, h: Floats, e: Floats) -> float:
    width, loss = len(h), 0.0
    for i in range(len(stream.words)):
        window, share = range(i - stream.before[i], i + stream.after[i] + 1), 1 / (stream.before[i] + stream.after[i])
        for j in range(0, width, ALIGNMENT):
            summed = zero_line()
            for other in window:
                if other != i:
                    summed += load_line(p.rows[stream.words[other]], p.context + j)
            store(h, j, summed * share)
            store(e, j, zero_line())
        loss += _update(p, stream.words[i], 1, h, e)
        for n in range(negatives.shape[1]):
            loss += _update(p, negatives[i, n], 0, h, e)
        for other in window:
            if other != i:
                row = p.rows[stream.words[other]]
                for j in range(0, width, ALIGNMENT):
                    store(
                        row, p.context + j, load_line(row, p.context + j) + load_line(e, j) * (p.context_step * share)
                    )
    return loss


def train(p: Parameters, stream: Stream, draw_negatives: Callable[[int], IdTable]) -> tuple[float, int]:
    """Train on every position. Return the summed loss, and the number of positions."""
    h, e = np.zeros((2, p.context), np.float32)
    return _train(p, stream, draw_negatives(len(stream.words)), h, e), len(stream.words)
