"""Soft thresholds: choosing one for a share of zeros, and applying it to every word."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from streamvec.errors import StreamvecError
from streamvec.sparsifying.matrix import DenseMatrix, DenseRows, VectorsOf
from streamvec.system.arrays import Array

_DROPPED_BITS = 14  # of a float's 23-bit fraction, so that neighbouring bins of the histogram are 0.2% apart
_BINS = 1 << (31 - _DROPPED_BITS)
_MOST_DEBIAS = 0.6  # of τ, for one value


def strengths(values: Array, signed: bool) -> Array:
    """What a threshold is compared with: the magnitudes if vectors are signed, and otherwise the values."""
    return np.abs(values) if signed else values


def quantile(values: Array, share: float) -> float:
    """The least threshold that is not negative and that this share of the values does not pass."""
    zeros = round(share * values.size)
    return max(float(np.partition(values, zeros - 1, axis=None)[zeros - 1]), 0.0) if zeros else 0.0


def row_thresholds(strength: Array, counts: Array | int) -> Array:
    """For each row, the least threshold that is not negative and that at most its count of values pass. A column."""
    places = strength.shape[1] - 1 - counts
    found = np.sort(strength, axis=1)[np.arange(len(strength)), np.maximum(places, 0)]
    return (np.maximum(found, 0) * (places >= 0))[:, None]


def pruned(vectors: Array, share: float) -> Array:
    """The vectors without the values that are below this share of their own largest magnitude."""
    if not share:
        return vectors
    sizes = np.abs(vectors)
    return vectors * (sizes >= share * sizes.max(axis=1, keepdims=True))


@dataclass(frozen=True)
class Shrinkage:
    """A soft threshold τ for export, with two remedies for rare words, which have few values over it.

    `floor` and `debias` are shares of the mean word's non-zeros, n. A word with under floor · n of them gets a lower τ
    of its own. Debiasing adds debias · n · τ to each word, divided among its values, so a word with few is shrunk less.
    """

    signed: bool
    sparsity: float | None  # the share of zeros that τ is fitted to, or None to keep `thresholds`
    thresholds: Array  # for each dimension or for all, as training left them. Fitting scales them alike.
    floor: float = 0.0
    debias: float = 0.0
    is_hard: bool = False  # whether the values that pass stay as they are

    def fitted(self, values_of: VectorsOf, dim: int, matrix: DenseMatrix) -> VectorsOf:
        """The function from rows to their thresholded values, which have the share of zeros in `matrix`."""
        tau = float(self.thresholds.max())
        relative = np.maximum(self.thresholds / tau, 1e-6).astype(np.float32) if tau else np.ones(1, np.float32)
        shrink = _Shrink(values_of, self.signed, self.is_hard, tau, relative)
        if self.sparsity is None:
            mean = float(matrix.total(shrink.passing)) / matrix.words
            if not mean:
                advice = "Start again with --force and a smaller --l1."
                raise StreamvecError(f"The penalty has made every value zero. {advice}")
        else:
            mean = (1 - self.sparsity) * dim
        shrink = replace(shrink, least=max(round(self.floor * mean), 1 if self.floor else 0), debias=self.debias * mean)
        if self.sparsity is None:
            return shrink
        passing = np.cumsum(matrix.total(partial(_histogram, shrink))[::-1])[::-1]  # for each bin's threshold
        lowest = np.count_nonzero(passing > max(mean * matrix.words, passing[-1]))
        return replace(shrink, tau=float(np.uint32(lowest << _DROPPED_BITS).view(np.float32)))


@dataclass(frozen=True)
class _Shrink:
    values_of: VectorsOf
    signed: bool
    is_hard: bool
    tau: float
    relative: Array  # each dimension's threshold over τ
    least: int = 0  # non-zeros of a word
    debias: float = 0.0  # the sum that is added to a word's values, in units of its τ

    def __call__(self, rows: DenseRows) -> Array:
        values, strength = self.measured(rows)
        tau = np.full((len(values), 1), self.tau, np.float32)
        counts = (strength > tau).sum(axis=1, dtype=np.uint16)
        weak = counts < self.least
        tau[weak], counts[weak] = row_thresholds(strength[weak], self.least), self.least
        passes = strength > tau
        if self.is_hard:
            return values * passes
        kept = 1 - np.minimum(self.debias / np.maximum(counts, 1), _MOST_DEBIAS, dtype=np.float32)
        strength -= kept[:, None] * tau
        strength *= passes
        strength *= self.relative
        return np.copysign(strength, values) if self.signed else strength

    def measured(self, rows: DenseRows) -> tuple[Array, Array]:
        """The values, and what τ is compared with.

        A word with no positive value, which would have no non-negative vector, is measured from its own median.
        """
        values = self.values_of(rows)
        strength = strengths(values, self.signed) / self.relative
        negative = strength.max(axis=1) <= 0
        if negative.any():
            strength[negative] -= np.median(strength[negative], axis=1, keepdims=True)
        return values, strength

    def passing(self, rows: DenseRows) -> Array:
        return np.array(np.count_nonzero(self.measured(rows)[1] > self.tau))


def _histogram(shrink: _Shrink, rows: DenseRows) -> Array:
    """How many positive strengths lie in each bin. The last has those that a word keeps whatever τ is."""
    strength = shrink.measured(rows)[1]
    if shrink.least:
        strength.partition(-shrink.least, axis=1)
    others, kept = np.hsplit(strength, [strength.shape[1] - shrink.least])
    bits = others[others > 0].view(np.int32)  # positive floats are in the order of their bits
    histogram = np.bincount(bits >> _DROPPED_BITS, minlength=_BINS)
    histogram[-1] += np.count_nonzero(kept > 0)
    return histogram
