"""Sparse vectors in memory, one or many."""

from itertools import compress
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import DTypeLike, NDArray

from streamvec.system.arrays import Array, offsets_of

if TYPE_CHECKING:
    from scipy.sparse import csr_array

MAX_DIM = 2**16 - 1  # a dimension's number is kept in 16 bits


class SparseVector:
    """The non-zero `values` of a vector, at ascending `indices`."""

    __slots__ = ("dim", "indices", "values")

    def __init__(self, indices: NDArray[np.int32], values: NDArray[np.float32], dim: int) -> None:
        self.indices, self.values, self.dim = indices, values, dim

    def toarray(self) -> NDArray[np.float32]:
        dense = np.zeros(self.dim, np.float32)
        dense[self.indices] = self.values
        return dense

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Array:
        return np.asarray(self.toarray(), dtype)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, SparseVector) and np.array_equal(self.toarray(), other.toarray())

    def __repr__(self) -> str:
        return f"<SparseVector with {len(self.values)} of {self.dim} values>"


class SparseRows(NamedTuple):
    """Vectors in compressed sparse row form."""

    indptr: Array
    indices: Array
    values: Array

    @classmethod
    def from_dense(cls, dense: Array) -> "SparseRows":
        return cls.where(dense != 0, dense)

    @classmethod
    def where(cls, present: Array, dense: Array) -> "SparseRows":
        places = np.flatnonzero(present)
        count, dim = dense.shape
        indptr = np.searchsorted(places, np.arange(count + 1) * dim)
        indices = places - np.repeat(np.arange(count) * dim, np.diff(indptr))
        return cls(indptr, indices.astype(np.uint16), dense.take(places))

    def filtered(self, kept: Array) -> "SparseRows":
        return SparseRows(offsets_of(kept)[self.indptr], self.indices[kept], self.values[kept])

    def picked(self, numbers: Array) -> "SparseRows":
        """These rows, in this order."""
        sizes = np.diff(self.indptr)[numbers]
        indptr = offsets_of(sizes)
        places = np.repeat(self.indptr[numbers] - indptr[:-1], sizes) + np.arange(indptr[-1])
        return SparseRows(indptr, self.indices[places], self.values[places])

    def per_value(self, by_row: Array) -> Array:
        """Repeat each row's item of `by_row` once for each value in that row."""
        return np.repeat(by_row, np.diff(self.indptr))

    def largest(self) -> Array:
        """The largest absolute value in each row."""
        largest = np.zeros(len(self.indptr) - 1, np.float32)
        filled = np.diff(self.indptr) > 0
        largest[filled] = np.maximum.reduceat(np.abs(self.values), self.indptr[:-1][filled])
        return largest

    def to_dense(self, dim: int) -> Array:
        dense = np.zeros((len(self.indptr) - 1, dim), np.float32)
        dense[self.row_numbers(), self.indices] = self.values
        return dense

    def row_numbers(self) -> Array:
        """The row of each value."""
        return self.per_value(np.arange(len(self.indptr) - 1))

    def to_scipy(self, dim: int) -> "csr_array":
        from scipy.sparse import csr_array  # late, because most queries need no scipy

        index = np.int32 if len(self.values) < 2**31 else np.int64  # scikit-learn refuses needlessly wide ones
        arrays = self.values, self.indices.astype(index, copy=False), self.indptr.astype(index)
        return csr_array(arrays, (len(self.indptr) - 1, dim))

    @classmethod
    def stack(cls, parts: "list[SparseRows]") -> "SparseRows":
        parts = parts or [cls.from_dense(np.empty((0, 1), np.float32))]
        sizes, indices, values = zip(*((np.diff(p.indptr), p.indices, p.values) for p in parts), strict=True)
        return cls(offsets_of(np.concatenate(sizes)), np.concatenate(indices), np.concatenate(values))


class Batch(NamedTuple):
    """Consecutive words by rank, as UTF-8, with their counts and vectors."""

    words: list[bytes]
    counts: Array
    rows: SparseRows

    def filtered(self, kept: Array) -> "Batch":
        rows, values = self.rows, self.rows.per_value(kept)
        rows = SparseRows(offsets_of(np.diff(rows.indptr)[kept]), rows.indices[values], rows.values[values])
        return Batch(list(compress(self.words, kept)), self.counts[kept], rows)


def batch_words(dim: int) -> int:
    """How many words make a batch, so that even dense ones take little memory."""
    return min((1 << 18) // dim, 4096)
