"""Blending a word's vector with other estimates of it, which have seen other noise.

Each estimate is added to the vector at unit length. The word then keeps as many values as before, and its length.
A rare word may also be shortened. That changes no cosine, and keeps its noisy values out of the dimensions' top words.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Self

import numpy as np

from streamvec.sparsifying.matrix import DenseMatrix, DenseRows, Exporter
from streamvec.sparsifying.rotation import VectorsOf
from streamvec.sparsifying.thresholds import pruned, strengths
from streamvec.store.vectors import SparseRows
from streamvec.system.arrays import Array, unit

Estimate = Callable[[DenseRows], Array]  # from a batch of rows to a dense vector for each, with its weight applied

_RIDGE = 10


@dataclass(frozen=True)
class Blend:
    """An exporter that blends the vectors of another."""

    exporter: Exporter
    dim: int
    signed: bool
    estimates: Sequence[Estimate]
    shortening: float = 0.0  # a word's length is multiplied by its `reliability` to this power
    prune: float = 0.0  # as in `pruned`, since blending may make a value small

    def __call__(self, rows: DenseRows) -> SparseRows:
        own = (vectors := self.exporter(rows)).to_dense(self.dim)
        mixed = sum((estimate(rows) for estimate in self.estimates), unit(own))
        mixed *= strongest(strengths(mixed, self.signed), np.diff(vectors.indptr))
        lengths = np.linalg.norm(own, axis=1) * rows.reliability() ** self.shortening
        return pruned(SparseRows.from_dense(unit(mixed) * lengths[:, None]), self.prune)


def strongest(strength: Array, counts: Array) -> Array:
    """Which values are positive, and among their row's `counts` largest."""
    ordered = np.pad(np.sort(strength, axis=1), [(0, 0), (1, 0)])
    return strength > np.maximum(ordered[np.arange(len(strength)), -1 - counts], 0)[:, None]


@dataclass(frozen=True)
class ContextEstimate:
    """What a linear map makes of each word's own context vector. The map is a ridge regression."""

    contexts_of: VectorsOf
    mean: Array  # of the context vectors at unit length
    coefficients: Callable[[], Array]
    weight: float

    @classmethod
    def fitted(cls, matrix: DenseMatrix, contexts_of: VectorsOf, exporter: Exporter, dim: int, weight: float) -> Self:
        sums = matrix.total(partial(_products, contexts_of, exporter, dim)).astype(np.float64)
        means = sums[-1] / matrix.words
        centred = sums[:-1] - np.outer(sums[-1, :-dim], means)
        coefficients = np.linalg.solve(centred[:, :-dim] + _RIDGE * np.eye(len(centred)), centred[:, -dim:])
        return cls(contexts_of, means[:-dim].astype(np.float32), matrix.share(coefficients.astype(np.float32)), weight)

    def __call__(self, rows: DenseRows) -> Array:
        return self.of(rows.values)

    def of(self, rows: Array) -> Array:
        return self.weight * unit((unit(self.contexts_of(rows)) - self.mean) @ self.coefficients())


def _products(contexts_of: VectorsOf, exporter: Exporter, dim: int, rows: DenseRows) -> Array:
    """[c 1]ᵀ[c w], for context vectors c and exported vectors w at unit length."""
    both = np.hstack([contexts := unit(contexts_of(rows.values)), unit(exporter(rows).to_dense(dim))])
    return np.vstack([contexts.T @ both, both.sum(axis=0)])
