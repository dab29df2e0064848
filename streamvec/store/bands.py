"""A band of ranks at a time: its words, counts and inverted index, and reading a store by rank and by dimension.

The index lists, for each dimension, the band's words that use it and their values.
"""

import struct
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from streamvec.store import records
from streamvec.store.file import DAMAGE, StoreFile
from streamvec.store.records import Scaled, widened
from streamvec.store.vectors import MAX_DIM, Batch, batch_words
from streamvec.system.arrays import Array, offsets_of, spans

_KEY = struct.Struct(">IH")  # band, and a dimension or else:
_WORDS = MAX_DIM  # each word's inverse length, and then each word's exponent
BAND_KEY = struct.Struct(">IB")  # band, and one of:
TEXT, LENGTHS, COUNTS = range(3)
COMMON = 30_000  # words that may name a dimension: rarer ones have noisy values, and mean little to a reader


def word_blobs(band: int, words: list[bytes], counts: Array) -> list[tuple[bytes, bytes]]:
    """The keys and values of a band's words and counts, in order. Words in a row that have one count share it."""
    lengths = np.array([len(word) for word in words])
    firsts = np.flatnonzero(np.append(True, counts[1:] != counts[:-1]))
    blobs = {
        TEXT: b"".join(words),
        LENGTHS: lengths.astype("u1" if lengths.max() < 256 else "<u4").tobytes(),
        COUNTS: counts[firsts].astype("<u8").tobytes() + firsts.astype("<u2").tobytes(),
    }
    return [(BAND_KEY.pack(band, part), blob) for part, blob in blobs.items()]


def index_blobs(band: int, scaled: Scaled, dim: int) -> Iterator[tuple[bytes, bytes]]:
    """The keys and values of a band's part of the index, in order."""
    rows, count = scaled.rows, len(scaled.exponents)
    owners = rows.per_value(np.arange(count, dtype="<u2"))
    dims = rows.indices.astype(np.uint16, copy=False)
    order = np.argsort(dims, kind="stable")
    squares = np.zeros(count)
    for number, (start, stop) in enumerate(pairwise(offsets_of(np.bincount(dims, minlength=dim)).tolist())):
        values, users = rows.values[order[start:stop]], owners[order[start:stop]]
        squares[users] += np.square(values, dtype=np.float64)
        yield _KEY.pack(band, number), records.pack_vector(users, values, count)
    inverse_lengths = np.divide(1, np.sqrt(squares), out=np.zeros(count, "<f4"), where=squares > 0)
    yield _KEY.pack(band, _WORDS), inverse_lengths.tobytes() + scaled.exponents.tobytes()


class Columns(NamedTuple):
    read: Callable[[bytes], bytes | memoryview]
    band: int
    size: int
    value_type: np.dtype[Any]

    def _postings(self, dim: int) -> tuple[Array | slice, Array]:
        """The places of the words that have a value in a dimension, and those values."""
        blob, item = self.read(_KEY.pack(self.band, dim)), self.value_type.itemsize
        if len(blob) == self.size * item:
            return slice(None), np.frombuffer(blob, self.value_type)
        count = len(blob) // (item + 1)
        gaps = np.frombuffer(blob, "u1", count, item * count).astype(np.intp)
        return np.add.accumulate(gaps), np.frombuffer(blob, self.value_type, count)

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
            if isinstance(owners, slice):
                dots += widened(values, weight)
            else:
                np.add.at(dots, owners, widened(values, weight))
        dots *= np.frombuffer(self.read(_KEY.pack(self.band, _WORDS)), "<f4", self.size)
        return dots.clip(-1, 1, out=dots)


class Band(NamedTuple):
    file: StoreFile
    number: int
    start: int
    stop: int

    def _view(self, part: int) -> bytes | memoryview:
        return self.file.view(b"bands", BAND_KEY.pack(self.number, part))

    def _bounds(self) -> Array:
        """Where each word starts in the band's text, and where the last ends."""
        lengths, size = self._view(LENGTHS), self.stop - self.start
        return offsets_of(np.frombuffer(lengths, "u1" if len(lengths) == size else "<u4"))

    def words_of_length(self, length: int) -> Array:
        """The words of so many bytes, as NumPy strings. Those are a byte longer, since none can have the size 0."""
        bounds = self._bounds()
        starts = bounds[:-1][np.diff(bounds) == length]
        words = np.zeros((len(starts), length + 1), np.uint8)
        words[:, :length] = np.frombuffer(self._view(TEXT), np.uint8)[starts[:, None] + np.arange(length)]
        return words.view(f"S{length + 1}").ravel()

    def words(self, places: Array | slice = slice(None)) -> list[bytes]:
        """The words at these positions in the band, as UTF-8. By default, all of them."""
        text, bounds = self._view(TEXT), self._bounds()
        starts, stops = bounds[:-1][places].tolist(), bounds[1:][places].tolist()
        source = bytes(text) if len(starts) > 1000 else text  # which is quicker to slice
        return [bytes(source[start:stop]) for start, stop in zip(starts, stops, strict=True)]

    def counts(self, places: Array) -> Array:
        blob = self._view(COUNTS)
        runs = len(blob) // 10
        firsts = np.frombuffer(blob, "<u2", runs, 8 * runs)
        return np.frombuffer(blob, "<u8", runs)[np.searchsorted(firsts, places, "right") - 1]

    def scaled_batches(self) -> Iterator[tuple[list[bytes], Array, Scaled]]:
        """The band's words, their positions in it and their vectors, a batch at a time."""
        file, dim, words = self.file, self.file.manifest.dim, self.words()
        for start, stop in spans(len(words), batch_words(dim)):
            found = [file.record(word) or b"" for word in words[start:stop]]
            yield words[start:stop], np.arange(start, stop), records.unpack_many(found, dim, file.value_type)[1]

    def columns(self) -> Columns:
        """The band's columns, from the index or else by decoding it all, which is cached for the COMMON words."""
        file, size = self.file, self.stop - self.start
        if file.manifest.indexed:
            return Columns(partial(file.view, b"index"), self.number, size, file.value_type)
        blobs = file.index_cache.get(self.number, {})
        if not blobs:
            scaled = Scaled.stack([scaled for _, _, scaled in self.scaled_batches()])
            blobs = dict(index_blobs(self.number, scaled, file.manifest.dim))
            if self.start < COMMON:
                file.index_cache[self.number] = blobs
        return Columns(blobs.__getitem__, self.number, size, file.value_type)


def bands(file: StoreFile, among: int) -> Iterator[Band]:
    """The bands that hold the `among` most frequent words."""
    places = enumerate(pairwise(file.manifest.bands))
    return (Band(file, number, start, stop) for number, (start, stop) in places if start < among)


def find_record(file: StoreFile, word: str) -> bytes | None:
    """A word's record, or None if the store lacks the word.

    LMDB's own pointers have no checksums, and a damaged one can hide a record. So the bands must lack the word too.
    """
    encoded = word.encode("utf-8", "surrogatepass")
    record = file.record(encoded)
    if record is None and _is_listed(file, encoded):
        raise file.damaged()
    return record


def _is_listed(file: StoreFile, word: bytes) -> bool:
    listed = file.words_by_length.get(len(word))
    if listed is None:
        listed = np.concatenate([band.words_of_length(len(word)) for band in bands(file, file.manifest.words)])
        listed.sort()
        file.words_by_length[len(word)] = listed
    place = listed.searchsorted(word + b"\0")
    return listed[place : place + 1].tobytes() == word + b"\0"


def read_batches(file: StoreFile) -> Iterator[Batch]:
    """Yield every word with its count and vector, in batches by rank."""
    try:
        for band in bands(file, file.manifest.words):
            for words, places, scaled in band.scaled_batches():
                with file.reading():
                    rows = scaled.unscaled()
                yield Batch(words, band.counts(places), rows)
    except DAMAGE as error:
        raise file.damaged() from error


def best(file: StoreFile, scores: Iterable[Array], k: int, among: int) -> list[tuple[str, float]]:
    """The k words that score highest, given each band's scores. The more frequent word wins a tie."""
    ranks, values = np.empty(0, np.int64), np.empty(0, np.float32)
    for band, row in zip(bands(file, among), scores, strict=True):
        row = row[: among - band.start]
        if 0 < k == len(values):
            leaders = np.flatnonzero(row > values[-1])
        elif 0 < k < len(row):  # the best k of all score at least as the best k of a sample do
            sample = row[: 512 * k]
            least = np.partition(sample, -k)[-k]
            leaders = np.flatnonzero(row >= least)
            leaders = leaders[(leaders < len(sample)) | (row[leaders] > least)]
        else:
            leaders = np.arange(len(row))
        ranks, values = np.append(ranks, band.start + leaders), np.append(values, row[leaders])
        order = np.argsort(-values, kind="stable")[:k]
        ranks, values = ranks[order], values[order]
    return list(zip(words_at(file, ranks), values.tolist(), strict=True))


def _by_band(file: StoreFile, ranks: Array) -> Iterator[tuple[Band, Array]]:
    """Each band that holds some of the ranks, with their positions in `ranks`."""
    for band in bands(file, int(ranks.max(initial=-1)) + 1):
        inside = np.flatnonzero((band.start <= ranks) & (ranks < band.stop))
        if len(inside):
            yield band, inside


def words_at(file: StoreFile, ranks: Array) -> list[str]:
    words: dict[int, bytes] = {}
    for band, inside in _by_band(file, ranks):
        words.update(zip(inside.tolist(), band.words(ranks[inside] - band.start), strict=True))
    return [words[place].decode() for place in range(len(ranks))]


def counts_at(file: StoreFile, ranks: Array) -> Array:
    """The counts of the words of these ranks. A rank beyond the last, as a guess has, gives 0."""
    counts = np.zeros(len(ranks), np.uint64)
    with file.reading():
        for band, inside in _by_band(file, ranks):
            counts[inside] = band.counts(ranks[inside] - band.start)
    return counts
