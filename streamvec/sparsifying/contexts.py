"""Estimating a word's vector from its own context vector, which has seen other noise. The map is a ridge regression."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Self

import numpy as np

from streamvec.sparsifying.matrix import DenseMatrix, DenseRows, RowMap, VectorsOf
from streamvec.system.arrays import Array, unit

_RIDGE = 10


def products(x: Array, y: Array) -> Array:
    """[x 1]ᵀ[x y 1], for rows at unit length. These add up over batches, and are all that `ridge` needs."""
    ones = np.ones((len(x), 1), np.float32)
    x = unit(x)
    return np.hstack([x, ones]).T @ np.hstack([x, unit(y), ones])


def ridge(sums: Array) -> tuple[Array, Array, Array]:
    """The mean of x, the mean of y, and the coefficients that best predict y less its mean from x less its own."""
    sums, width = sums.astype(np.float64), len(sums) - 1
    means = sums[-1, :-1] / max(sums[-1, -1], 1)
    centred = sums[:-1, :-1] - np.outer(sums[:-1, -1], means)
    coefficients = np.linalg.solve(centred[:, :width] + _RIDGE * np.eye(width), centred[:, width:])
    return means[:width].astype(np.float32), means[width:].astype(np.float32), coefficients.astype(np.float32)


@dataclass(frozen=True)
class ContextEstimate:
    contexts_of: RowMap
    mean: Array  # of the context vectors at unit length
    coefficients: Callable[[], Array]
    weight: float  # the length of an estimate

    @classmethod
    def fitted(cls, matrix: DenseMatrix, contexts_of: RowMap, vectors_of: VectorsOf, weight: float) -> Self:
        mean, _, coefficients = ridge(matrix.total(partial(_products, contexts_of, vectors_of)))
        return cls(contexts_of, mean, matrix.share(coefficients), weight)

    def __call__(self, rows: DenseRows) -> Array:
        return self._of(rows.values)

    def _of(self, rows: Array) -> Array:
        contexts = unit(self.contexts_of(rows))
        contexts -= self.mean * contexts.any(axis=1, keepdims=True)
        return self.weight * unit(contexts @ self.coefficients())

    def added_to(self, vectors_of: RowMap, rows: Array) -> Array:
        """The vectors at unit length, plus their estimates."""
        return unit(vectors_of(rows)) + self._of(rows)


def _products(contexts_of: RowMap, vectors_of: VectorsOf, rows: DenseRows) -> Array:
    return products(contexts_of(rows.values), vectors_of(rows))


def blended_with_contexts(matrix: DenseMatrix, vectors_of: RowMap, contexts_of: RowMap, weight: float) -> RowMap:
    """The function from rows to their dense vectors at unit length, plus what their context vectors predict of them."""
    estimate = ContextEstimate.fitted(matrix, contexts_of, partial(of_values, vectors_of), weight)
    return partial(estimate.added_to, vectors_of)


def of_values(vectors_of: RowMap, rows: DenseRows) -> Array:
    return vectors_of(rows.values)
