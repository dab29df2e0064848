"""A word's record: its rank and its vector, packed. docs/formats.md gives the layout.

Reading a record that does not fit the layout raises ValueError or struct.error.
"""

import struct
from collections.abc import Iterator
from itertools import pairwise
from typing import Any, Literal, NamedTuple

import numpy as np
import xxhash

from streamvec.errors import require
from streamvec.store.vectors import SparseRows, SparseVector
from streamvec.system.arrays import Array, offsets_of

Precision = Literal[8, 16, 32]
HEADER = struct.Struct("<Ib")
HEADERS = np.dtype([("rank", "<u4"), ("exponent", "i1")])
VALUES: dict[int, np.dtype[Any]] = {8: np.dtype("i1"), 16: np.dtype("<f2"), 32: np.dtype("<f4")}
_LONGEST_GAP = 255
_LONGEST_KEY = 511  # LMDB's limit
_BYTE, _INDEX, _FLOAT = np.dtype(np.uint8), np.dtype(np.int32), np.dtype(np.float32)


def require_precision(precision: Precision) -> Precision:
    require(type(precision) is int and precision in VALUES, f"--precision must be 8, 16 or 32, not {precision!r}.")
    return precision


def key_of(word: bytes) -> bytes:
    """A word's LMDB key: the word, or if it is empty or too long, the byte 255 (which no UTF-8 has) and its digest."""
    return word if 0 < len(word) <= _LONGEST_KEY else b"\xff" + xxhash.xxh3_128_digest(word)


class Scaled(NamedTuple):
    """Vectors, each stored as row * 2**exponent. Ordinary floats get the exponent 0, which speeds up a lookup."""

    rows: SparseRows
    exponents: Array

    @classmethod
    def of(cls, rows: SparseRows, precision: Precision) -> "Scaled":
        """Scale the rows and round them to `precision` bits, dropping the values that round to zero."""
        fractions, exponents = np.frexp(rows.largest())
        if precision == 16:  # a value may round up to a power of 2, and a copy must find the same exponent
            exponents += fractions.astype(np.float16) == 1
        exponents = exponents - 7 if precision == 8 else np.where((exponents > -4) & (exponents < 16), 0, exponents)
        exponents = exponents.clip(-127, 127).astype(np.int8)
        # Beyond this, a value would round up to infinity.
        values = rows.values.clip(-3.4e38, 3.4e38) if precision == 16 else rows.values
        values = np.ldexp(values, rows.per_value(-exponents))
        values = (np.rint(values).clip(-127, 127) if precision == 8 else values).astype(VALUES[precision])
        return cls(rows._replace(values=values).filtered(values != 0), exponents)

    @classmethod
    def stack(cls, parts: "list[Scaled]") -> "Scaled":
        rows, exponents = zip(*parts, strict=True)
        return cls(SparseRows.stack(list(rows)), np.concatenate(exponents))

    def unscaled(self) -> SparseRows:
        values = widened(self.rows.values, 1.0)
        return self.rows._replace(
            values=np.ldexp(values, self.rows.per_value(self.exponents)) if self.exponents.any() else values
        )


def widened(values: Array, factor: float) -> Array:
    """`values * factor` as float32, for a factor of at most 1. Shifting float16 bits is faster than NumPy's cast."""
    if values.itemsize != 2:
        return values * np.float32(factor)
    bits = values.view("<i2").astype(np.int32)
    bits <<= 13
    bits &= ~0x70000000  # the copies of the sign
    floats = bits.view(np.float32)
    floats *= factor * 2.0**112  # the difference between the two types' exponent biases
    return floats


def pack_vectors(rows: SparseRows, length: int) -> Iterator[bytes]:
    """Each vector as its values and the gaps between their places, or if that is no shorter as all `length` values.

    A gap takes one byte, so a longer one is bridged by values of 0.
    """
    indices, item = rows.indices.astype(np.int64), rows.values.itemsize
    gaps = np.diff(indices, prepend=0)
    firsts = rows.indptr[:-1][np.diff(rows.indptr) > 0]
    gaps[firsts] = indices[firsts]
    bridges = np.maximum(gaps - 1, 0) // _LONGEST_GAP
    ends = offsets_of(bridges + 1)
    values = np.zeros(ends[-1], rows.values.dtype)
    coded = np.full(ends[-1], _LONGEST_GAP, np.uint8)
    values[ends[1:] - 1] = rows.values
    coded[ends[1:] - 1] = gaps - bridges * _LONGEST_GAP
    value_bytes, gap_bytes = values.tobytes(), coded.tobytes()
    for start, stop in pairwise(ends[rows.indptr].tolist()):
        if (stop - start) * (item + 1) < length * item:
            yield value_bytes[item * start : item * stop] + gap_bytes[start:stop]
        else:
            whole = np.zeros(length, values.dtype)
            whole[np.cumsum(coded[start:stop])] = values[start:stop]
            yield whole.tobytes()


def pack_vector(places: Array, values: Array, length: int) -> bytes:
    return next(pack_vectors(SparseRows(np.array([0, len(values)]), places, values), length))


def pack(first_rank: int, scaled: Scaled, dim: int) -> Iterator[bytes]:
    vectors = zip(scaled.exponents.tolist(), pack_vectors(scaled.rows, dim), strict=True)
    return (HEADER.pack(rank, exponent) + vector for rank, (exponent, vector) in enumerate(vectors, first_rank))


def unpack(record: bytes, dim: int, kind: np.dtype[Any]) -> SparseVector:
    exponent, length = HEADER.unpack_from(record)[1], len(record) - HEADER.size
    size = dim if length == dim * kind.itemsize else length // (kind.itemsize + 1)
    values = np.frombuffer(record, kind, size, HEADER.size).astype(_FLOAT)
    first_gap = HEADER.size + size * kind.itemsize
    if exponent:
        values *= 2.0**exponent
    if size == dim:
        return SparseVector(np.flatnonzero(values).astype(np.int32), values[values != 0], dim)
    indices = np.add.accumulate(np.frombuffer(record, _BYTE, size, first_gap).astype(_INDEX), 0, _INDEX)
    if size and not 0 <= indices.item(-1) < dim:
        raise ValueError("the gaps lead past the last dimension")
    if record.find(_LONGEST_GAP, first_gap) >= 0:
        indices, values = indices[values != 0], values[values != 0]
    return SparseVector(indices, values, dim)


def unpack_many(records: list[bytes], dim: int, kind: np.dtype[Any]) -> tuple[Array, Scaled]:
    """Unpack many records into their headers and vectors, with array operations."""
    whole = HEADER.size + dim * kind.itemsize
    if whole in map(len, records):
        every_gap = b"\0".ljust(dim, b"\1")
        records = [record + every_gap if len(record) == whole else record for record in records]
    joined = np.frombuffer(b"".join(records), _BYTE)
    lengths = np.fromiter(map(len, records), np.int64, len(records))
    sizes, rests = np.divmod(lengths - HEADER.size, kind.itemsize + 1)
    if sizes.min() < 0 or rests.any():
        raise ValueError("a record has no header, or not a gap for each value")
    fields = np.column_stack([np.full(len(sizes), HEADER.size), sizes * kind.itemsize, sizes])
    field_of = np.repeat(np.tile(np.arange(3, dtype=_BYTE), len(sizes)), fields.ravel())
    headers, values = joined[field_of == 0].view(HEADERS), joined[field_of == 1].view(kind)

    sums, indptr = np.zeros(len(values) + 1, _INDEX), offsets_of(sizes)
    sums[1:] = joined[field_of == 2]
    bases = np.cumsum(sums, dtype=_INDEX, out=sums)[indptr]
    if (np.diff(bases).view("u4") >= dim).any():
        raise ValueError("the gaps lead past the last dimension")
    rows = SparseRows(indptr, sums[1:] - np.repeat(bases[:-1], sizes), values)
    kept = values.view(f"u{kind.itemsize}")
    return headers, Scaled(rows if kept.all() else rows.filtered(kept != 0), headers["exponent"])
