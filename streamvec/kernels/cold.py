"""Gathering the uses of cold words, and fitting each word to its own uses against frozen context vectors.

A use is a row of ids: the word, and then its hot neighbours, nearest first and left and right in turn. For a window of
random radius, the examples h are the mean of the neighbours' context vectors, or in skip-gram each of them (label 1),
and some vectors from a pool (label 0). With the word's sums G:

    w = G - clip(G, low, high)          g = label - σ(gain · w·h + b)          G += step · Σ weight · g · h

As in a run, the step falls to zero and G decays.
"""

from typing import NamedTuple

import numpy as np

from streamvec.kernels import ALIGNMENT, padded
from streamvec.kernels.compiler import Floats, Ids, IdTable, Longs, Matrix, ReadOnlyHalves, bare_kernel, inline, kernel
from streamvec.kernels.sampling import uniforms
from streamvec.kernels.simd import WIDTH, load, load_line, logistic, prefetch, shrink, splat, store, total, zero_line
from streamvec.system.arrays import aligned

NO_WORD = 2**32 - 1
STEP, BIAS, NOISE_WEIGHT, DECAY = range(4)  # the constants of a word. All its steps together shrink G by exp(-DECAY).


class Gathering(NamedTuple):
    hot: int
    keep: Floats  # the chance that subsampling keeps each of the first words as a neighbour; the others all stay
    first: int  # the uses of the words first..stop are gathered
    stop: int
    take: Floats  # the chance that a use is taken, for each word from `first` on; the others' are all taken
    window: int
    end_of_line: int


@kernel
def gather(g: Gathering, blocks: IdTable, key: int) -> IdTable:
    """The uses in these blocks, but for those that have no hot neighbour."""
    uses, count = np.empty((blocks.size, 1 + 2 * g.window), np.uint32), 0
    line = np.empty(blocks.shape[1] + 1, np.uint32)  # the neighbours so far
    waiting = np.empty((blocks.shape[1] + 1, 3), np.int64)  # a word, and where its left and right neighbours begin
    for block in range(len(blocks)):
        kept = found = 0
        for i in range(blocks.shape[1] + 1):
            word = blocks[block, i] if i < blocks.shape[1] else g.end_of_line
            if word != g.end_of_line:
                luck, other_luck = uniforms(key, block * blocks.shape[1] + i)
                stays = (word < g.hot) & ((word >= len(g.keep)) | (luck < g.keep[min(word, len(g.keep) - 1)]))
                if g.first <= word < g.stop and (word - g.first >= len(g.take) or other_luck < g.take[word - g.first]):
                    waiting[found, 0], waiting[found, 1], waiting[found, 2] = word, kept - 1, kept + stays
                    found += 1
                line[kept] = word
                kept += stays
                continue
            for n in range(found):
                uses[count, 0], left, right = waiting[n, 0], waiting[n, 1], waiting[n, 2]
                for distance in range(g.window):
                    uses[count, 1 + 2 * distance] = line[left - distance] if left >= distance else NO_WORD
                    uses[count, 2 + 2 * distance] = line[right + distance] if right + distance < kept else NO_WORD
                count += left >= 0 or right < kept
            kept = found = 0
    return uses[:count].copy()


class Examples(NamedTuple):
    vectors: ReadOnlyHalves
    biases: Floats  # added to the logit of each


class Problem(NamedTuple):
    contexts: Examples  # a row for each hot word
    pool: Examples  # negatives are a run of its rows
    averages: bool  # whether the neighbours' mean is the one example, as in CBOW
    negatives: int  # for each use
    passes: int
    gain: float
    low: Floats
    high: Floats


class _Scratch(NamedTuple):
    w: Floats
    mean: Floats  # of the neighbours' context vectors
    neighbours: Ids
    negatives: Ids
    scores: Floats  # for the positives, and then the negatives


@inline
def _mean_context(contexts: ReadOnlyHalves, use: Ids, luck: float, neighbours: Ids, mean: Floats) -> int:
    """Draw a radius, and set the `neighbours` within it and their `mean`. Return how many they are."""
    count = 0
    for place in range(1, 3 + 2 * int(luck * (len(use) // 2))):
        neighbours[count] = use[place]
        count += use[place] != NO_WORD
    for j in range(0, len(mean), ALIGNMENT):
        summed = zero_line()
        for n in range(count):
            summed += load_line(contexts[neighbours[n]], j)
        store(mean, j, summed * (1 / count))
    return count


@kernel
def mean_contexts(contexts: ReadOnlyHalves, uses: IdTable, key: int) -> Matrix:
    """For each use, the mean of the context vectors in a window of random radius."""
    means, neighbours = np.empty((len(uses), contexts.shape[1]), np.float32), np.empty(uses.shape[1], np.uint32)
    for i in range(len(uses)):
        _mean_context(contexts, uses[i], uniforms(key, i)[0], neighbours, means[i])
    return means


@inline
def _dot(w: Floats, h: Floats) -> np.float32:
    products = zero_line()
    for j in range(0, len(w), ALIGNMENT):
        products += load_line(w, j) * load_line(h, j)
    return total(products)


@inline
def _descend(p: Problem, s: _Scratch, count: int, constants: Floats, step: float, kept: float, sums: Floats) -> None:
    """One step on the `count` neighbours and the negatives in `s`. Decay leaves the share `kept` of G."""
    positives, scores = 1 if p.averages else count, s.scores
    if p.averages:
        scores[0] = -p.gain * _dot(s.w, s.mean) - constants[BIAS]  # negated, so that one formula serves both labels
    else:
        for n in range(count):
            scores[n] = -p.gain * _dot(s.w, p.contexts.vectors[s.neighbours[n]]) - p.contexts.biases[s.neighbours[n]]
    for n in range(p.negatives):
        bias = constants[BIAS] + p.pool.biases[s.negatives[n]]
        scores[positives + n] = p.gain * _dot(s.w, p.pool.vectors[s.negatives[n]]) + bias
    for n in range(0, positives + p.negatives, WIDTH):
        store(scores, n, logistic(load(scores, n))[0] * step)
    weight = constants[NOISE_WEIGHT] * positives / p.negatives
    for j in range(0, len(sums), ALIGNMENT):
        towards, away = load_line(sums, j) * kept, zero_line()
        if p.averages:
            towards += load_line(s.mean, j) * scores[0]
        else:
            for n in range(count):
                towards += load_line(p.contexts.vectors[s.neighbours[n]], j) * scores[n]
        for n in range(p.negatives):
            away += load_line(p.pool.vectors[s.negatives[n]], j) * scores[positives + n]
        store(sums, j, towards - away * weight)


@bare_kernel
def _fit(
    p: Problem, uses: IdTable, starts: Longs, constants: Matrix, key: int, sums: Matrix, means: Matrix, s: _Scratch
) -> None:
    for word in range(len(sums)):
        first, count = starts[word], starts[word + 1] - starts[word]
        steps = p.passes * count
        for t in range(steps):
            for neighbour in uses[min(first + t + 1, starts[-1] - 1), 1:] if t < count else uses[0, :0]:
                if neighbour != NO_WORD:
                    for j in range(0, len(s.w), 2 * ALIGNMENT):
                        prefetch(p.contexts.vectors[neighbour], j)
            luck, other_luck = uniforms(key, p.passes * first + t)
            neighbours = _mean_context(p.contexts.vectors, uses[first + t % count], luck, s.neighbours, s.mean)
            for n in range(p.negatives):
                s.negatives[n] = int(other_luck * (len(p.pool.vectors) - p.negatives)) + n
            left = 1 - t / steps
            for j in range(0, len(s.w), ALIGNMENT):
                store(s.w, j, shrink(load_line(sums[word], j), load_line(p.low, j), load_line(p.high, j)))
            kept = 1 - 2 * constants[word, DECAY] * left / steps
            _descend(p, s, neighbours, constants[word], constants[word, STEP] * left, kept, sums[word])
            for j in range(0, len(s.mean), ALIGNMENT):
                store(means[word], j, load_line(means[word], j) + load_line(s.mean, j) * splat(1 / steps))


def fit(p: Problem, uses: IdTable, starts: Longs, constants: Matrix, key: int, sums: Matrix) -> Matrix:
    """Move each word's `sums` to fit its uses[starts[word] : starts[word + 1]]. Return its neighbours' mean vector."""
    ids = np.empty(uses.shape[1], np.uint32), np.empty(p.negatives, np.uint32)
    w, mean = aligned(2, sums.shape[1])
    scratch = _Scratch(w, mean, *ids, aligned(padded(uses.shape[1] + p.negatives)))
    means = np.zeros_like(sums)
    _fit(p, uses, starts, constants, key, sums, means, scratch)
    return means
