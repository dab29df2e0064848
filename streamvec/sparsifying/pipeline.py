"""The one way from dense rows to the vectors that users get, for `train` and `sparsify` alike.

    values → threshold → blend with what the context vector and the spelling suggest → prune

A blend adds each estimate to the vector at unit length. The word then keeps as many values as before, and its length.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

import numpy as np

from streamvec.sparsifying.contexts import ContextEstimate
from streamvec.sparsifying.matrix import DenseMatrix, DenseRows, RowMap, VectorsOf
from streamvec.sparsifying.projecting import Projection
from streamvec.sparsifying.spelling import SpellingEstimate, fit_spelling
from streamvec.sparsifying.thresholds import Shrinkage, pruned, row_thresholds, strengths
from streamvec.store.bands import COMMON
from streamvec.store.vectors import SparseRows
from streamvec.system.arrays import Array, unit

_ROUGH_SAMPLE, _FINE_SAMPLE = 8192, 32768  # words that a threshold is fitted to
_CONTEXT_WEIGHT = 0.5


@dataclass(frozen=True)
class Pipeline:
    dim: int
    values_of: RowMap
    projection: Projection | None = None  # if the values are dense vectors, which are to be coded over atoms
    shrinkage: Shrinkage | None = None  # None leaves the vectors dense
    factors_of: RowMap | None = None  # a column, by which the thresholded vectors are multiplied
    contexts_of: RowMap | None = None  # the context vectors, if they are to be blended in
    spelling_weight: float | None = None  # None fits no spelling table
    # A blended word's length is multiplied by its reliability to this power. That changes no cosine, and keeps the
    # noisy values of rare words out of the dimensions' top words.
    shortening: float = 0.0
    prune: float = 0.0  # as in `pruned`
    arrays: Mapping[str, Array] = field(default_factory=dict)  # that a snapshot keeps beside the vectors

    @property
    def signed(self) -> bool:
        return self.shrinkage is None or self.shrinkage.signed

    def fitted(self, matrix: DenseMatrix, is_final: bool = True) -> "Exporter":
        """Fit each step to the rows. Vectors that are not final skip the blends, which take most of the time."""
        vectors_of: VectorsOf = self._values
        if self.shrinkage:
            sample = matrix.sample(_FINE_SAMPLE if is_final else _ROUGH_SAMPLE)
            vectors_of = self.shrinkage.fitted(vectors_of, self.dim, sample)
        vectors_of = partial(self._scaled, vectors_of)
        estimates: list[VectorsOf] = []
        table = None
        if is_final and self.contexts_of:
            common = matrix.first(COMMON)
            estimates.append(ContextEstimate.fitted(common, self.contexts_of, vectors_of, _CONTEXT_WEIGHT))
        if is_final and self.spelling_weight is not None:
            table = fit_spelling(matrix, vectors_of, self.dim, self.signed).to_bytes()
            estimates.append(SpellingEstimate(matrix.share(np.frombuffer(table, np.uint8)), self.spelling_weight))
        return Exporter(partial(self._exported, vectors_of, estimates), table)

    def _values(self, rows: DenseRows) -> Array:
        values = self.values_of(rows.values)
        return self.projection(values, rows.reliability()) if self.projection else values

    def _scaled(self, vectors_of: VectorsOf, rows: DenseRows) -> Array:
        return vectors_of(rows) * self.factors_of(rows.values) if self.factors_of else vectors_of(rows)

    def _exported(self, vectors_of: VectorsOf, estimates: Sequence[VectorsOf], rows: DenseRows) -> SparseRows:
        vectors = pruned(vectors_of(rows), self.prune)
        if estimates:
            blend = sum((estimate(rows) for estimate in estimates), unit(vectors))
            strength = strengths(blend, self.signed)
            blend *= strength > row_thresholds(strength, (vectors != 0).sum(axis=1))
            lengths = np.linalg.norm(vectors, axis=1, keepdims=True) * rows.reliability() ** self.shortening
            vectors = pruned(unit(blend) * lengths, self.prune)
        return SparseRows.from_dense(vectors)


class Exporter(NamedTuple):
    """A pipeline that has been fitted."""

    vectors_of: partial[SparseRows]  # from a batch of `DenseRows`
    spelling: bytes | None  # the table


def coding(vectors_of: RowMap, projection: Projection, signed: bool = False) -> Pipeline:
    """The pipeline that codes dense vectors over a projection's atoms."""
    shrinkage = Shrinkage(signed, projection.sparsity, np.zeros(1), floor=0.6, debias=1.0)
    return Pipeline(len(projection.atoms()), vectors_of, projection, shrinkage)
