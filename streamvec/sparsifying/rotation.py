"""Readable axes for dense vectors: the directions in which a few words stand far out.

Dense vectors can be rotated freely, and their own axes mean nothing. Here axes start at some of the words. In each
turn, every word pulls the axes on which it is strongest, as in k-means, and the axes are then made orthonormal again.
Words are taken at unit length, less their mean.

With more axes than dimensions, they are the atoms of a dictionary. It is a tight frame: its columns are orthonormal.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from streamvec import kernels
from streamvec.sparsifying.matrix import DenseMatrix, DenseRows
from streamvec.system.arrays import Array, unit

# The axes that a word pulls, in the first turn and from the middle one on. Many lead two seeds to the same coherent
# dimensions, and few then draw twins apart.
_FIRST_PULLED, _LAST_PULLED = 8, 2

VectorsOf = Callable[[Array], Array]  # picks the dense vectors out of whole rows


def readable_axes(matrix: DenseMatrix, vectors_of: VectorsOf, turns: int, count: int | None = None) -> Array:
    """`count` axes, by default a basis, with an axis in each row and related axes next to each other."""
    centred, dim = centring(matrix, vectors_of), vectors_of(matrix.read(0, 1)).shape[1]
    count = count or dim
    # Where axes outnumber dimensions, words that pull several would draw them into copies of one basis.
    schedule = np.interp(range(turns), [0, turns // 2], [_FIRST_PULLED, _LAST_PULLED]) * min(dim / count, 1) ** 2
    # The first axes are the same words under every seed, which is why two seeds find the same dimensions.
    chosen = np.resize(np.random.default_rng(0).permutation(matrix.words), count)
    axes = orthonormal(np.concatenate([centred(matrix.read(word, word + 1)) for word in chosen.tolist()]))
    halves = [replace(matrix, batches=matrix.batches[first::2] or matrix.batches) for first in (0, 1)]
    pulls = [np.zeros_like(axes)] * 2
    for turn in range(turns):  # each renews the pulls of half the words, which is nearly as good as of all
        pulled = min(max(round(schedule[turn]), 1), count - 1)
        pulls[turn % 2] = halves[turn % 2].total(partial(_pulls, centred, axes, pulled))
        axes = orthonormal(targets := unit(sum(pulls, 1e-6 * axes)))  # with pulls of one length, no axis dies
    return axes[shortest_path(targets @ targets.T)]


def centring(matrix: DenseMatrix, vectors_of: VectorsOf) -> VectorsOf:
    """The function from rows to their vectors at unit length, less the mean of the matrix's."""
    return partial(_centred, vectors_of, matrix.total(partial(_summed, vectors_of)) / matrix.words)


def _summed(vectors_of: VectorsOf, rows: DenseRows) -> Array:
    return unit(vectors_of(rows.values)).sum(axis=0)


def _centred(vectors_of: VectorsOf, mean: Array, rows: Array) -> Array:
    return (vectors := unit(vectors_of(rows))) - mean * vectors.any(axis=1, keepdims=True)


def _pulls(centred: VectorsOf, axes: Array, pulled: int, rows: DenseRows) -> Array:
    words, pulls = centred(rows.values), np.zeros_like(axes)
    kernels.axes.add_pulls(words @ axes.T, words, pulled, pulls)
    return pulls


def orthonormal(axes: Array) -> Array:
    """The nearest matrix with orthonormal columns. The slower SVD finds one even where the vectors have low rank."""
    values, vectors = np.linalg.eigh(axes.T.astype(np.float64) @ axes.astype(np.float64))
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
