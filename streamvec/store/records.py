"""A word's record: its rank, its count and its vector, packed. docs/formats.md gives the layout."""

import struct
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike, NDArray

from streamvec.arrays import Array, offsets_of

HEADER = struct.Struct("<IQfH")  # rank, count, scale, non-zeros
VALUE = np.dtype("<f2")
MAX_DIM = 2**16 - 1
_ESCAPE = 255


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
        places, (count, dim) = np.flatnonzero(present), dense.shape
        indptr = np.searchsorted(places, np.arange(count + 1) * dim)
        indices = places - np.repeat(np.arange(count) * dim, np.diff(indptr))
        return cls(indptr, indices.astype(np.uint16), dense.take(places))

    def keeping(self, kept: Array) -> "SparseRows":
        return SparseRows(offsets_of(kept)[self.indptr], self.indices[kept], self.values[kept])

    def spread(self, by_row: Array) -> Array:
        """Each row's item, once for each of its values."""
        return np.repeat(by_row, np.diff(self.indptr))

    def largest(self) -> Array:
        """The magnitude, in each row."""
        largest, filled = np.zeros(len(self.indptr) - 1, np.float32), np.diff(self.indptr) > 0
        largest[filled] = np.maximum.reduceat(np.abs(self.values), self.indptr[:-1][filled])
        return largest

    def to_dense(self, dim: int) -> Array:
        dense = np.zeros((len(self.indptr) - 1, dim), np.float32)
        dense[self.row_numbers(), self.indices] = self.values
        return dense

    def row_numbers(self) -> Array:
        """The row of each value."""
        return self.spread(np.arange(len(self.indptr) - 1))


def quantize(rows: SparseRows) -> tuple[SparseRows, Array]:
    """Each row divided by its scale, which is its largest magnitude, and the scales. What rounds to zero goes."""
    scales = rows.largest()
    values = (rows.values / rows.spread(scales)).astype(VALUE)
    return rows._replace(values=values).keeping(values != 0), scales


def pack(first_rank: int, counts: Array, rows: SparseRows, scales: Array) -> Iterator[bytes]:
    """The record of each of the `quantize`d rows."""
    indices = rows.indices.astype(np.int64)
    gaps, firsts = np.diff(indices, prepend=0), rows.indptr[:-1][np.diff(rows.indptr) > 0]
    gaps[firsts] = indices[firsts]
    ends = offsets_of(gaps // _ESCAPE + 1)
    coded = np.full(ends[-1], _ESCAPE, np.uint8)
    coded[ends[1:] - 1] = gaps % _ESCAPE
    values, gap_bytes, size = rows.values.tobytes(), coded.tobytes(), VALUE.itemsize
    places = pairwise(rows.indptr.tolist()), pairwise(ends[rows.indptr].tolist())
    for rank, (count, scale, (start, stop), (first, last)) in enumerate(
        zip(counts.tolist(), scales.tolist(), *places, strict=True), first_rank
    ):
        yield HEADER.pack(rank, count, scale, stop - start) + values[size * start : size * stop] + gap_bytes[first:last]


def unpack(record: bytes, dim: int) -> SparseVector:
    _, _, scale, size = HEADER.unpack_from(record)
    values = np.multiply(np.frombuffer(record, VALUE, size, HEADER.size), scale, dtype=np.float32)
    gaps = np.frombuffer(record, np.uint8, -1, HEADER.size + size * VALUE.itemsize)
    indices = np.add.accumulate(gaps, dtype=np.int32)
    indices = indices if len(gaps) == size else indices[gaps != _ESCAPE]
    if len(indices) != size or (size and indices[-1] >= dim):
        raise ValueError("the gaps do not fit the values")
    return SparseVector(indices, values, dim)
