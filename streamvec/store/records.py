"""A word's record: its rank, its count and its vector, packed. docs/formats.md gives the layout.

Reading a record that does not fit the layout raises ValueError or struct.error.
"""

import struct
from collections.abc import Iterator
from itertools import pairwise
from typing import Any, Literal, NamedTuple

import numpy as np
import xxhash

from streamvec.errors import require
from streamvec.files.arrays import Array, offsets_of
from streamvec.store.vectors import SparseRows, SparseVector

Precision = Literal[16, 32]
HEADER = struct.Struct("<IQbH")
HEADERS = np.dtype([("rank", "<u4"), ("count", "<u8"), ("exponent", "i1"), ("size", "<u2")])
VALUES: dict[int, np.dtype[Any]] = {16: np.dtype("<f2"), 32: np.dtype("<f4")}
_ESCAPE = 255
_LONGEST_KEY = 511  # LMDB's limit
_BYTE, _INDEX, _FLOAT = np.dtype(np.uint8), np.dtype(np.int32), np.dtype(np.float32)


def require_precision(precision: Precision) -> Precision:
    require(type(precision) is int and precision in VALUES, f"--precision must be 16 or 32, not {precision!r}.")
    return precision


def key_of(word: bytes) -> bytes:
    """A word's LMDB key: the word, or if it is empty or too long, the byte 255 (which no UTF-8 has) and its digest."""
    return word if 0 < len(word) <= _LONGEST_KEY else b"\xff" + xxhash.xxh3_128_digest(word)


class Scaled(NamedTuple):
    """Vectors, each stored as row * 2**exponent. The exponent is 0 for ordinary sizes, which speeds up a lookup."""

    rows: SparseRows
    exponents: Array

    @classmethod
    def of(cls, rows: SparseRows, precision: Precision) -> "Scaled":
        """Scale the rows and round them to `precision` bits, dropping the values that round to zero."""
        exponents = np.frexp(rows.largest())[1]
        exponents = np.where((exponents > -4) & (exponents < 16), 0, exponents.clip(-127, 127)).astype(np.int8)
        # Beyond this, a value would round up to infinity.
        values = rows.values.clip(-3.4e38, 3.4e38) if precision == 16 else rows.values
        values = np.ldexp(values, rows.per_value(-exponents)).astype(VALUES[precision])
        return cls(rows._replace(values=values).filtered(values != 0), exponents)

    def unscaled(self) -> SparseRows:
        values = widened(self.rows.values, 1.0)
        return self.rows._replace(
            values=np.ldexp(values, self.rows.per_value(self.exponents)) if self.exponents.any() else values
        )


def widened(values: Array, factor: float) -> Array:
    """`values * factor` as float32, for a factor of at most 1. Shifting float16 bits is faster than NumPy's cast."""
    if values.itemsize == 4:
        return values * np.float32(factor)
    bits = values.view("<i2").astype(np.int32)
    bits <<= 13
    bits &= ~0x70000000  # the copies of the sign
    floats = bits.view(np.float32)
    floats *= factor * 2.0**112  # the difference between the two types' exponent biases
    return floats


def pack(first_rank: int, counts: Array, scaled: Scaled) -> Iterator[bytes]:
    rows = scaled.rows
    indices = rows.indices.astype(np.int64)
    gaps, firsts = np.diff(indices, prepend=0), rows.indptr[:-1][np.diff(rows.indptr) > 0]
    gaps[firsts] = indices[firsts]
    ends = offsets_of(gaps // _ESCAPE + 1)
    coded = np.full(ends[-1], _ESCAPE, np.uint8)
    coded[ends[1:] - 1] = gaps % _ESCAPE
    values, gap_bytes, size = rows.values.tobytes(), coded.tobytes(), rows.values.itemsize
    places = pairwise(rows.indptr.tolist()), pairwise(ends[rows.indptr].tolist())
    for rank, (count, exponent, (start, stop), (first, last)) in enumerate(
        zip(counts.tolist(), scaled.exponents.tolist(), *places, strict=True), first_rank
    ):
        header = HEADER.pack(rank, count, exponent, stop - start)
        yield header + values[size * start : size * stop] + gap_bytes[first:last]


def unpack(record: bytes, dim: int, kind: np.dtype[Any]) -> SparseVector:
    _, _, exponent, size = HEADER.unpack_from(record)
    values = np.frombuffer(record, kind, size, HEADER.size).astype(_FLOAT)
    gaps = np.frombuffer(record, _BYTE, -1, HEADER.size + size * kind.itemsize)
    indices = np.add.accumulate(gaps.astype(_INDEX), 0, _INDEX)
    if len(gaps) != size:
        indices = indices[gaps != _ESCAPE]
    if len(indices) != size or (size and not 0 <= indices.item(-1) < dim):
        raise ValueError("the gaps do not fit the values")
    return SparseVector(indices, np.ldexp(values, exponent) if exponent else values, dim)


def unpack_many(records: list[bytes], dim: int, kind: np.dtype[Any]) -> tuple[Array, Scaled]:
    """Unpack many records into their headers and vectors, without a Python loop over them."""
    joined, lengths = np.frombuffer(b"".join(records), _BYTE), np.fromiter(map(len, records), np.int64, len(records))
    if lengths.min() < HEADER.size:
        raise ValueError("a record has no header")
    starts = offsets_of(lengths)[:-1]
    headers = np.ndarray(len(joined) - HEADER.size + 1, f"V{HEADER.size}", joined, 0, 1)[starts].view(HEADERS)
    sizes = headers["size"].astype(np.int64)
    gap_sizes = lengths - HEADER.size - sizes * kind.itemsize
    fields = np.column_stack([np.full(len(sizes), HEADER.size), sizes * kind.itemsize, gap_sizes])
    field_of = np.repeat(np.tile(np.arange(3, dtype=_BYTE), len(sizes)), fields.ravel())
    values, gaps = joined[field_of == 1].view(kind), joined[field_of == 2]

    sums, indptr, gap_starts = np.zeros(len(gaps) + 1, _INDEX), offsets_of(sizes), offsets_of(gap_sizes)
    sums[1:] = gaps
    np.cumsum(sums, dtype=_INDEX, out=sums)
    bases, escapes = sums[gap_starts], np.flatnonzero(gaps == _ESCAPE)
    if (gap_starts - np.searchsorted(escapes, gap_starts) != indptr).any() or (np.diff(bases).view("u4") >= dim).any():
        raise ValueError("the gaps do not fit the values")
    indices = np.delete(sums[1:], escapes) if len(escapes) else sums[1:]
    indices -= np.repeat(bases[:-1], sizes)
    return headers, Scaled(SparseRows(indptr, indices, values), headers["exponent"])
