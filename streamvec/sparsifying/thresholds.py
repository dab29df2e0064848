"""Soft thresholds: choosing one for a share of zeros, and applying it to every word."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from streamvec.errors import StreamvecError
from streamvec.sparsifying.matrix import DenseMatrix, DenseRows
from streamvec.sparsifying.projecting import Projection
from streamvec.store.vectors import SparseRows
from streamvec.system.arrays import Array

_DROPPED_BITS = 14  # of a float's 23-bit fraction, so that neighbouring bins of the histogram are 0.2% apart
_BINS = 1 << (31 - _DROPPED_BITS)


def strengths(values: Array, signed: bool) -> Array:
    """What a threshold is compared with: the magnitudes if vectors are signed, and otherwise the values."""
    return np.abs(values) if signed else values


def quantile(values: Array, share: float) -> float:
    """The least threshold that is not negative and that this share of the values does not pass."""
    zeros = round(share * values.size)
    return max(float(np.partition(values, zeros - 1, axis=None)[zeros - 1]), 0.0) if zeros else 0.0


def by_dimension(strength: Array, threshold: float, least_use: float) -> Array:
    """`threshold`, lowered for each dimension that would otherwise get under `least_use` of the mean one's words."""
    thresholds = np.full(strength.shape[1], threshold, np.float32)
    use = (strength > thresholds).sum(axis=0)
    least = int(least_use * use.mean())
    dying = use < least
    thresholds[dying] = np.maximum(np.partition(strength[:, dying], -least - 1, axis=0)[-least - 1], 0)
    return thresholds


def pruned(vectors: SparseRows, share: float) -> SparseRows:
    """The vectors without the values that are below this share of their own largest magnitude."""
    return vectors.filtered(abs(vectors.values) >= vectors.per_value(share * vectors.largest())) if share else vectors


@dataclass(frozen=True)
class Sparsifier:
    """Soft-thresholds rows for export, with two remedies for rare words, which have few values over τ.

    A word with under `floor` of them gets a lower τ of its own. And each word gets `give_back` times its τ back,
    shared among its values, so that those of a word with few are shrunk less. A word with no positive value, which
    would have no non-negative vector, is measured from its own median.

    Rows of about one length would all get equally many values. Common words make better use of more, so `favour`
    first multiplies each word's values by its `reliability` to that power.
    """

    values_of: Callable[[Array], Array]  # picks or computes, from whole rows, the values to threshold
    signed: bool
    threshold: float
    relative: Array | float = 1.0  # each dimension's own threshold over τ
    floor: int = 0
    give_back: float = 0.0
    most_back: float = 0.0  # for one value, as a share of τ
    prune: float = 0.0  # as in `pruned`, after the rest
    favour: float = 0.0
    projection: Projection | None = None  # if `values_of` gives dense vectors, which are to be coded over atoms

    def fitted(self, sparsity: float, matrix: DenseMatrix) -> "Sparsifier":
        """A copy with the τ that gives the whole matrix this share of zeros, floors included."""
        allowed, histogram = 0.0, np.zeros(_BINS, np.int64)
        for size, floors, first, bins in matrix.scan(self._histogram):
            allowed += (1 - sparsity) * size - floors
            histogram[first : first + len(bins)] += bins
        passing = np.cumsum(histogram[::-1])[::-1]
        lowest = np.count_nonzero(passing > max(allowed, 0))
        return replace(self, threshold=float(np.uint32(lowest << _DROPPED_BITS).view(np.float32)))

    def mean_passing(self, matrix: DenseMatrix) -> float:
        """The number of a word's values that pass τ. It is an error if none at all does."""
        words, passing = map(sum, zip(*matrix.scan(self._count), strict=True))
        if not passing:
            raise StreamvecError("The penalty has made every value zero. Start again with --force and a smaller --l1.")
        return passing / words

    def __call__(self, rows: DenseRows) -> SparseRows:
        values = self._values(rows)
        strength, thresholds = self._strengths(values), np.full(len(rows.values), self.threshold, np.float32)
        passes = strength > np.float32(self.threshold)
        weak = np.flatnonzero(passes.sum(axis=1, dtype=np.uint16) < self.floor)
        thresholds[weak] = self._split(strength[weak])[1].max(axis=1, initial=0)
        passes[weak] = strength[weak] > thresholds[weak, None]
        found = SparseRows.where(passes, values)
        back = np.minimum(self.give_back / np.maximum(np.diff(found.indptr), 1), self.most_back)
        relative = np.broadcast_to(np.float32(self.relative), values.shape[1])[found.indices]
        sizes = (abs(found.values) / relative - found.per_value((1 - back).astype(np.float32) * thresholds)) * relative
        return pruned(found._replace(values=np.copysign(sizes, found.values)), self.prune)

    def _values(self, rows: DenseRows) -> Array:
        values = self.values_of(rows.values)
        if self.projection:
            values = self.projection(values, rows.reliability())
        if self.favour:
            values = values * rows.reliability()[:, None] ** self.favour
        if not self.signed and (all_negative := values.max(axis=1) <= 0).any():
            values = values.copy()
            values[all_negative] -= np.median(values[all_negative], axis=1, keepdims=True)
        return values

    def _strengths(self, values: Array) -> Array:
        return strengths(values, self.signed) / self.relative

    def _split(self, strength: Array) -> list[Array]:
        """Each word's `floor` strongest values, and the rest. It reorders `strength`."""
        cut = strength.shape[1] - self.floor
        if self.floor:
            strength.partition(cut, axis=1)
        return np.hsplit(strength, [cut])[::-1]

    def _histogram(self, rows: DenseRows) -> tuple[int, int, int, Array]:
        """The number of values, how many the floors keep, and the first bin and the counts of the other strengths."""
        strongest, _ = self._split(strength := self._strengths(self._values(rows)))
        floors, strongest[:] = int(np.count_nonzero(strongest > 0)), 0
        # Positive floats are in the order of their bits.
        bins = strength.compress((strength > 0).ravel()).view(np.int32) >> _DROPPED_BITS
        first = int(bins.min()) if len(bins) else 0
        return strength.size, floors, first, np.bincount(bins - first)

    def _count(self, rows: DenseRows) -> tuple[int, int]:
        return len(rows.values), int(np.count_nonzero(self._strengths(self._values(rows)) > self.threshold))
