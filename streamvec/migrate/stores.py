"""Stores of format 1, which version 0.1 wrote, read as if they had today's tables, which docs/formats.md describes.

Such a store has no CRCs, no keys with empty values, no counts in `bands`, and no `tokens` or `names`. In place of the
words' lengths it has their uint32 offsets, and the end. A dimension's index is n values and n uint16 places. A record
is a uint32 rank, a uint64 count, an int8 exponent, a uint16 n, n values, and gap bytes: after each byte but 255, their
running sum is the next dimension.
"""

import struct
from collections.abc import Callable, Iterator
from functools import lru_cache
from typing import Any, Protocol, TypeVar
from zlib import crc32

import msgspec
import numpy as np
from numpy.typing import NDArray

_OLD_HEADER = struct.Struct("<IQbH")  # of a record: rank, count, exponent and the number of values
_NEW_HEADER = struct.Struct("<Ib")  # rank and exponent
_LENGTHS, _COUNTS = 1, 2  # the last byte of a key in `bands`
_WORDS = b"\xff\xff"  # the last bytes of the key in `index` that is not a dimension's
_LONGEST_GAP = 255
_CACHED_VALUES = 256
Manifest = TypeVar("Manifest", bound=Any)  # a store's, whose class lies in a higher layer


class Tables(Protocol):
    """The values in a store's tables, each with its checksum."""

    def record(self, key: bytes, /) -> bytes | None: ...

    def view(self, table: bytes, key: bytes, /) -> bytes | memoryview: ...


def upgraded_store(
    manifest: Manifest, tables: Tables, records: Iterator[bytes], verify_file: Callable[[], None]
) -> tuple[Manifest, Tables]:
    """A store's manifest and tables as the latest format has them. `records` yields all values of that table."""
    if manifest.format_version > 1:
        return manifest, tables
    verify_file()  # since the values of format 1 have no checksums of their own
    counts = np.zeros(manifest.words, "<u8")
    for record in records:
        rank, count, _, _ = _OLD_HEADER.unpack_from(record)
        counts[rank] = count
    return msgspec.structs.replace(manifest, tokens=int(counts.sum())), _Format1(manifest, tables, counts)


class _Format1:
    """The tables of format 1, which convert each value as it is read."""

    def __init__(self, manifest: Any, old: Tables, counts: NDArray[np.uint64]) -> None:
        self._manifest = manifest
        self._old = old
        self._counts = counts
        self._value_size = manifest.precision // 8
        self._converted = lru_cache(_CACHED_VALUES)(self._convert)

    def record(self, key: bytes) -> bytes | None:
        old = self._old.record(key)
        return old and _with_checksum(key, converted_record(old, self._manifest.dim, self._value_size))

    def view(self, table: bytes, key: bytes) -> bytes:
        return self._converted(table, key)

    def _convert(self, table: bytes, key: bytes) -> bytes:
        value = bytes(self._old.view(table, key))
        if table == b"bands" and key[-1] == _LENGTHS:
            value = np.diff(np.frombuffer(value, "<u4")).astype("<u4").tobytes()
        elif table == b"bands" and key[-1] == _COUNTS:
            counts = self._counts_of_band(key)
            value = counts.tobytes() + np.arange(len(counts), dtype="<u2").tobytes()
        elif table == b"index" and not key.endswith(_WORDS):
            size = len(value) // (self._value_size + 2)
            values = np.frombuffer(value, f"<u{self._value_size}", size)
            places = np.frombuffer(value, "<u2", size, values.nbytes)
            value = _packed(places, values, len(self._counts_of_band(key)))
        return _with_checksum(key, value)

    def _counts_of_band(self, key: bytes) -> NDArray[np.uint64]:
        band = int.from_bytes(key[:4])
        start, stop = self._manifest.bands[band : band + 2]
        return self._counts[start:stop]


def converted_record(old: bytes, dim: int, value_size: int) -> bytes:
    """The record for one of format 1, which held the count, and whose gap of 255 went with no value."""
    rank, _, exponent, size = _OLD_HEADER.unpack_from(old)
    vector = old[_OLD_HEADER.size :]
    if size == dim:
        vector = vector[: dim * value_size]
    elif len(vector) != size * (value_size + 1) or len(vector) == dim * value_size:
        gaps = np.frombuffer(vector, np.uint8, offset=size * value_size)
        places = np.cumsum(gaps)[gaps != _LONGEST_GAP]
        vector = _packed(places, np.frombuffer(vector, f"<u{value_size}", size), dim)
    return _NEW_HEADER.pack(rank, exponent) + vector


def _packed(places: NDArray[Any], values: NDArray[Any], length: int) -> bytes:
    """The values and the gaps between their places, or if that is no shorter, all `length` values."""
    gaps: NDArray[Any] = np.diff(places.astype(np.int32), prepend=0)
    long = np.flatnonzero(gaps > _LONGEST_GAP)
    bridges = (gaps[long] - 1) // _LONGEST_GAP  # values of 0, which cut a long gap into ones that fit a byte
    if (len(values) + bridges.sum()) * (values.itemsize + 1) >= length * values.itemsize:
        whole = np.zeros(length, values.dtype)
        whole[places] = values
        return whole.tobytes()
    if len(long):
        gaps[long] -= bridges * _LONGEST_GAP
        before = np.repeat(long, bridges)
        values = np.insert(values, before, 0)
        gaps = np.insert(gaps, before, _LONGEST_GAP)
    return values.tobytes() + gaps.astype(np.uint8).tobytes()


def _with_checksum(key: bytes, value: bytes) -> bytes:
    return value + crc32(value, crc32(key)).to_bytes(4, "little")
