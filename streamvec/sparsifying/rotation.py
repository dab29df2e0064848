"""Readable axes for dense vectors: the directions in which a few words stand far out.

Dense vectors can be rotated freely, and their own axes mean nothing. Here axes start at some of the words. In each
iteration, every word moves the axes on which it is strongest towards itself, as in k-means, and the axes are then made
orthonormal again. Words are taken at unit length, less their mean, and rare ones count for less.

With more axes than dimensions, they are the atoms of a dictionary. It is a tight frame: its columns are orthonormal.
So many need every word, and there all count alike: otherwise more atoms come out as twins.
"""

from dataclasses import replace
from functools import partial

import numpy as np

from streamvec import kernels
from streamvec.sparsifying.matrix import DenseMatrix, DenseRows, RowMap
from streamvec.system.arrays import Array, unit

# A word moves from 4 to 6 axes at first, by the width, and 2 from halfway on. Many lead two seeds to the same coherent
# dimensions. In the last iterations it moves only one, which draws twins apart.
_FIRST_MOVED, _LATER_MOVED, _SEPARATING = (4, 6), 2, 2
_HALF_WEIGHT = 10  # the count of a word that has half the weight of a common one
# Each gradient is taken this many steps ahead, as in Nesterov's method, except in the last few iterations. That carries
# the axes past poor optima, in which two seeds would differ.
_MOMENTUM, _SETTLING = 2.0, 3
_PARTS = 2  # of the words. An iteration renews the gradient of one, which is nearly as good as of all.


def readable_axes(matrix: DenseMatrix, vectors_of: RowMap, iterations: int, count: int | None = None) -> Array:
    """`count` axes, by default a basis, with an axis in each row and related axes next to each other."""
    words = matrix.computed(partial(_weighted, centring(matrix, vectors_of), 0 if count else _HALF_WEIGHT))
    dim = words.read(0, 1).shape[1]
    count, first_moved = count or dim, np.clip(dim / 30, *_FIRST_MOVED)
    # Where axes outnumber dimensions, words that move several would draw them into copies of one basis.
    schedule = np.interp(range(iterations), [0, iterations // 2], [first_moved, _LATER_MOVED])
    schedule[-_SEPARATING:] = 1
    schedule = np.rint(schedule * min(dim / count, 1) ** 2).clip(1, count - 1)
    # The first axes are the same words under every seed, which is why two seeds find the same dimensions.
    chosen = np.resize(np.random.default_rng(0).permutation(words.words), count)
    axes = orthonormal(np.concatenate([words.read(word, word + 1) for word in chosen.tolist()]))
    parts = [replace(words, batches=words.batches[first::_PARTS] or words.batches) for first in range(_PARTS)]
    gradients = np.zeros((_PARTS, *axes.shape), np.float32)
    before = axes
    for iteration, moved in enumerate(schedule.tolist()):
        part, momentum = iteration % _PARTS, _MOMENTUM if 0 < iteration < iterations - _SETTLING else 0
        ahead, before = axes + momentum * (axes - before), axes
        gradients[part] = parts[part].total(partial(_gradient, ahead, int(moved)))
        targets = unit(gradients.sum(axis=0) + 1e-6 * axes)  # with targets of one length, no axis dies
        axes = orthonormal(targets)
    return axes[shortest_path(targets @ targets.T)]


def centring(matrix: DenseMatrix, vectors_of: RowMap) -> RowMap:
    """The function from rows to their vectors at unit length, less the mean of the matrix's."""
    return partial(_centred, vectors_of, matrix.mean(partial(_centred, vectors_of, np.float32(0))))


def _centred(vectors_of: RowMap, mean: Array | np.float32, rows: Array) -> Array:
    vectors = unit(vectors_of(rows))
    return vectors - mean * vectors.any(axis=1, keepdims=True)


def _weighted(centred: RowMap, half_weight: int, rows: DenseRows) -> Array:
    return centred(rows.values) * (rows.reliability(half_weight) if half_weight else 1)


def _gradient(axes: Array, moved: int, words: DenseRows) -> Array:
    gradient = np.zeros_like(axes)
    kernels.axes.add_gradient(words.values @ axes.T, words.values, moved, gradient)
    return gradient


def orthonormal(axes: Array) -> Array:
    """The nearest matrix with orthonormal columns. The slower SVD finds one even where the vectors have low rank."""
    exact = axes.astype(np.float64)
    values, vectors = np.linalg.eigh(exact.T @ exact)
    if values[0] > 1e-9 * values[-1]:
        return (axes @ ((vectors / np.sqrt(values)) @ vectors.T)).astype(axes.dtype)
    left, _, right = np.linalg.svd(axes, full_matrices=False)
    return left @ right


def shortest_path(similarity: Array) -> Array:
    """An order in which neighbours are similar: a travelling salesman's path, by nearest neighbours and then 2-opt."""
    ends = len(similarity)  # one more stop, as near to all as to any, opens the tour into a path
    similarity, tour, unvisited = np.pad(similarity, (0, 1)), [ends], np.ones(ends + 1, bool)
    for _ in range(ends):
        unvisited[tour[-1]] = False
        tour.append(int(np.where(unvisited, similarity[tour[-1]], -np.inf).argmax()))
    order, improved = np.array([*tour, ends]), True
    while improved:
        improved = False
        for i in range(1, ends):  # what reversing order[i : j + 1] would gain, for each later j
            before, first, lasts, afters = order[i - 1], order[i], order[i + 1 : -1], order[i + 2 :]
            gains = (
                similarity[before, lasts]
                + similarity[first, afters]
                - similarity[before, first]
                - similarity[lasts, afters]
            )
            if gains.max() > 1e-5:
                stop, improved = i + 2 + gains.argmax(), True
                order[i:stop] = order[i:stop][::-1]
    return order[1:-1]
