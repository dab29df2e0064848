"""A band of ranks at a time: its inverted index, and reading a store by rank and by dimension.

The index lists, for each dimension, the band's words that use it and their values.
"""

import struct
from collections.abc import Callable, Iterable, Iterator
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from streamvec.files.arrays import Array, offsets_of, spans
from streamvec.options.models import MAX_DIM
from streamvec.store import records
from streamvec.store.file import DAMAGE, StoreFile
from streamvec.store.records import Scaled, widened
from streamvec.store.vectors import Batch, SparseRows, batch_words

_KEY = struct.Struct(">IH")  # band, and a dimension or else:
_WORDS = MAX_DIM  # each word's inverse length, and then each word's exponent
BAND_KEY = struct.Struct(">IB")  # band, and one of:
TEXT, OFFSETS = range(2)
COMMON = 30_000  # words that may name a dimension: rarer ones have noisy values, and mean little to a reader


def index_blobs(band: int, scaled: Scaled) -> Iterator[tuple[bytes, bytes]]:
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


class Band(NamedTuple):
    file: StoreFile
    number: int
    start: int
    stop: int

    def words(self, places: Array | slice = slice(None)) -> list[bytes]:
        """The words at these positions in the band, as UTF-8. By default, all of them."""
        text, offsets = (self.file.view(b"bands", BAND_KEY.pack(self.number, part)) for part in (TEXT, OFFSETS))
        bounds = np.frombuffer(offsets, "<u4", self.stop - self.start + 1)
        starts, stops = bounds[:-1][places].tolist(), bounds[1:][places].tolist()
        source = bytes(text) if len(starts) > 1000 else text  # which is quicker to slice
        return [bytes(source[start:stop]) for start, stop in zip(starts, stops, strict=True)]

    def scaled_batches(self) -> Iterator[tuple[list[bytes], Array, Scaled]]:
        get, dim = self.file.records.get, self.file.manifest.dim
        for span in spans(self.stop - self.start, batch_words(dim)):
            words = self.words(slice(*span))
            found = [get(records.key_of(word), b"") for word in words]
            headers, scaled = records.unpack_many(found, dim, self.file.value_type)
            yield words, headers["count"], scaled

    def columns(self) -> Columns:
        """The band's columns, from the index or else by decoding it all, which is cached for the COMMON words."""
        file, size = self.file, self.stop - self.start
        if file.manifest.indexed:
            return Columns(lambda key: file.view(b"index", key), self.number, size, file.value_type)
        if not (blobs := file.index_cache.get(self.number, {})):
            rows, exponents = zip(*(scaled for _, _, scaled in self.scaled_batches()), strict=True)
            blobs = dict(index_blobs(self.number, Scaled(SparseRows.stack(list(rows)), np.concatenate(exponents))))
            if self.start < COMMON:
                file.index_cache[self.number] = blobs
        return Columns(lambda key: blobs.get(key, b""), self.number, size, file.value_type)


def bands(file: StoreFile, among: int) -> Iterator[Band]:
    """The bands that hold the `among` most frequent words."""
    places = enumerate(pairwise(file.manifest.bands))
    return (Band(file, number, start, stop) for number, (start, stop) in places if start < among)


def read_batches(file: StoreFile) -> Iterator[Batch]:
    """Yield every word with its count and vector, in batches by rank."""
    try:
        for band in bands(file, file.manifest.words):
            for words, counts, scaled in band.scaled_batches():
                with file.reading():
                    rows = scaled.unscaled()
                yield Batch(words, counts, rows)
    except DAMAGE as error:
        raise file.damaged() from error


def best(file: StoreFile, scores: Iterable[Array], k: int, among: int) -> list[tuple[str, float]]:
    """The k words that score highest, given each band's scores. The more frequent word wins a tie."""
    ranks, values = np.empty(0, np.int64), np.empty(0, np.float32)
    for band, row in zip(bands(file, among), scores, strict=True):
        row = row[: among - band.start]
        if 0 < k == len(values):
            leaders = np.flatnonzero(row > values[-1])
        else:
            leaders = np.flatnonzero(row >= np.partition(row, -k)[-k]) if 0 < k < len(row) else np.arange(len(row))
        ranks, values = np.append(ranks, band.start + leaders), np.append(values, row[leaders])
        order = np.argsort(-values, kind="stable")[:k]
        ranks, values = ranks[order], values[order]
    return list(zip(words_at(file, ranks), values.tolist(), strict=True))


def words_at(file: StoreFile, ranks: Array) -> list[str]:
    words: dict[int, bytes] = {}
    for band in bands(file, int(ranks.max(initial=-1)) + 1):
        if len(inside := ranks[(band.start <= ranks) & (ranks < band.stop)]):
            words.update(zip(inside.tolist(), band.words(inside - band.start), strict=True))
    return [words[rank].decode() for rank in ranks.tolist()]
