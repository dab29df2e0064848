"""The inverted index of one band: for each dimension, the words that use it and their values."""

import struct
from collections.abc import Callable, Iterator
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from streamvec.files.arrays import Array, offsets_of
from streamvec.options.models import MAX_DIM
from streamvec.store.records import Scaled, widened

_KEY = struct.Struct(">IH")  # band, and a dimension or else:
_WORDS = MAX_DIM  # each word's inverse length, and then each word's exponent


def blobs(band: int, scaled: Scaled) -> Iterator[tuple[bytes, bytes]]:
    """The keys and values of a band's part of the index, in order."""
    rows, count = scaled.rows, len(scaled.exponents)
    owners, dims = rows.per_value(np.arange(count, dtype="<u2")), rows.indices.astype(np.uint16, copy=False)
    order, squares = np.argsort(dims, kind="stable"), np.zeros(count)
    for dim, (start, stop) in enumerate(pairwise(offsets_of(np.bincount(dims)).tolist())):
        if start < stop:
            values, users = rows.values[order[start:stop]], owners[order[start:stop]]
            squares[users] += np.square(values, dtype=np.float64)
            yield _KEY.pack(band, dim), values.tobytes() + users.tobytes()
    inverse_lengths = np.divide(1, np.sqrt(squares), out=np.zeros(count, "<f4"), where=squares > 0)
    yield _KEY.pack(band, _WORDS), inverse_lengths.tobytes() + scaled.exponents.tobytes()


class Columns(NamedTuple):
    read: Callable[[bytes], bytes | memoryview]
    band: int
    size: int
    value_type: np.dtype[Any]

    def _postings(self, dim: int) -> tuple[Array, Array]:
        blob, item = self.read(_KEY.pack(self.band, dim)), self.value_type.itemsize
        count = len(blob) // (item + 2)
        return np.frombuffer(blob, "<u2", count, item * count), np.frombuffer(blob, self.value_type, count)

    def column(self, dim: int) -> Array:
        """Every word's value in one dimension."""
        owners, values = self._postings(dim)
        exponents = np.frombuffer(self.read(_KEY.pack(self.band, _WORDS)), np.int8, self.size, 4 * self.size)
        column = np.zeros(self.size, np.float32)
        column[owners] = np.ldexp(widened(values, 1.0), exponents[owners])
        return column

    def cosines(self, unit: Array) -> Array:
        """Every word's cosine with a vector of length 1. Only the dimensions in which that is not zero are read."""
        dots, dims = np.zeros(self.size, np.float32), np.flatnonzero(unit)
        for dim, weight in zip(dims.tolist(), unit[dims].tolist(), strict=True):
            owners, values = self._postings(dim)
            np.add.at(dots, owners.astype(np.intp), widened(values, weight))
        dots *= np.frombuffer(self.read(_KEY.pack(self.band, _WORDS)), "<f4", self.size)
        return dots.clip(-1, 1, out=dots)
