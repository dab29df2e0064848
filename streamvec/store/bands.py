"""Reading a store by rank and by dimension, one band of ranks at a time."""

from collections.abc import Iterable, Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from streamvec.files.arrays import Array, spans
from streamvec.store import index, records
from streamvec.store.file import BAND_KEY, DAMAGE, OFFSETS, TEXT, StoreFile
from streamvec.store.records import Scaled
from streamvec.store.vectors import Batch, SparseRows, batch_words

COMMON = 30_000  # words that may name a dimension: rarer ones have noisy values, and mean little to a reader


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
            yield words, *records.unpack_many(found, dim, self.file.value_type)

    def columns(self) -> index.Columns:
        """The band's columns, from the index or else by decoding it all, which is cached for the COMMON words."""
        file, size = self.file, self.stop - self.start
        if file.manifest.indexed:
            return index.Columns(lambda key: file.view(b"index", key), self.number, size, file.value_type)
        if not (blobs := file.index_cache.get(self.number, {})):
            rows, exponents = zip(*(scaled for _, _, scaled in self.scaled_batches()), strict=True)
            blobs = dict(index.blobs(self.number, Scaled(SparseRows.stack(list(rows)), np.concatenate(exponents))))
            if self.start < COMMON:
                file.index_cache[self.number] = blobs
        return index.Columns(lambda key: blobs.get(key, b""), self.number, size, file.value_type)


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
