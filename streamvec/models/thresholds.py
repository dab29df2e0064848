"""From accumulators to sparse vectors, for a wanted share of zeros."""

from dataclasses import dataclass

import numpy as np

from streamvec.arrays import Array
from streamvec.models.base import Scan

_DROPPED_BITS = 14  # of a float's 23-bit fraction, so that neighbouring bins of the histogram are 0.2% apart
_BINS = 1 << (31 - _DROPPED_BITS)


def quantile(values: Array, share: float) -> float:
    """The least threshold that is not negative and that this share of the values does not pass."""
    zeros = round(share * values.size)
    return max(float(np.partition(values, zeros - 1, axis=None)[zeros - 1]), 0.0) if zeros else 0.0


@dataclass(frozen=True)
class Sparsifier:
    """G - shrink·τ where G > τ. A word left with fewer than `floor` values gets a lower τ of its own."""

    dim: int
    floor: int
    shrink: float
    threshold: float = 0.0

    def fitted(self, sparsity: float, scan: Scan) -> "Sparsifier":
        """With the τ that gives the whole matrix this share of zeros, floors included."""
        words, floors, histogram = 0, 0, np.zeros(_BINS, np.int64)
        for band_words, band_floors, first, bins in scan(self._tally):
            words, floors = words + band_words, floors + band_floors
            histogram[first : first + len(bins)] += bins
        passing = np.cumsum(histogram[::-1])[::-1]
        lowest = np.count_nonzero(passing > max((1 - sparsity) * words * self.dim - floors, 0))
        threshold = np.uint32(lowest << _DROPPED_BITS).view(np.float32)
        return Sparsifier(self.dim, self.floor, self.shrink, float(threshold))

    def _split(self, rows: Array) -> tuple[Array, Array]:
        """Each word's `floor` largest values, and the rest."""
        ordered = np.partition(rows[:, : self.dim], -self.floor, axis=1)
        return ordered[:, -self.floor :], ordered[:, : -self.floor]

    def _tally(self, rows: Array) -> tuple[int, int, int, Array]:
        largest, rest = self._split(rows)
        bins = rest[rest > 0].view(np.int32) >> _DROPPED_BITS  # positive floats are in the order of their bits
        first = int(bins.min()) if len(bins) else 0
        return len(rows), int(np.count_nonzero(largest > 0)), first, np.bincount(bins - first)

    def __call__(self, rows: Array) -> Array:
        values = rows[:, : self.dim]
        thresholds = np.minimum(self._split(rows)[1].max(axis=1, initial=0, keepdims=True), self.threshold)
        return (values - self.shrink * thresholds) * (values > thresholds)
