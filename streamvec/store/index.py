"""Reading a store by rank and by dimension, one band of ranks at a time."""

from collections.abc import Iterable, Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from streamvec.arrays import Array
from streamvec.store.file import BAND_KEY, INDEX_KEY, LENGTHS, OFFSETS, SCALES, TEXT, StoreFile
from streamvec.store.records import VALUE


class Band(NamedTuple):
    file: StoreFile
    number: int
    start: int
    stop: int

    def _blob(self, part: int) -> bytes:
        return self.file.get(self.file.bands, BAND_KEY.pack(self.number, part)) or b""

    def words(self, ranks: Iterable[int]) -> list[str]:
        text, offsets = self._blob(TEXT), np.frombuffer(self._blob(OFFSETS), "<u4")
        return [text[offsets[rank - self.start] : offsets[rank - self.start + 1]].decode() for rank in ranks]

    def _postings(self, dim: int) -> tuple[Array, Array]:
        blob = self.file.get(self.file.index, INDEX_KEY.pack(self.number, dim)) or b""
        size = len(blob) // (2 + VALUE.itemsize)
        return np.frombuffer(blob, "<u2", size), np.frombuffer(blob, VALUE, size, 2 * size)

    def column(self, dim: int) -> Array:
        """Every word's value in one dimension."""
        owners, values = self._postings(dim)
        column = np.zeros(self.stop - self.start, np.float32)
        column[owners] = values
        return column * np.frombuffer(self._blob(SCALES), "<f4")

    def cosines(self, unit: Array) -> Array:
        """With a vector of length 1. Only the dimensions in which it is not zero are read."""
        dots = np.zeros(self.stop - self.start, np.float32)
        for dim in np.flatnonzero(unit).tolist():
            owners, values = self._postings(dim)
            np.add.at(dots, owners, np.multiply(values, unit[dim], dtype=np.float32))
        lengths = np.frombuffer(self._blob(LENGTHS), "<f4")
        return np.clip(dots / np.maximum(lengths, 1), -1, 1)  # a scaled row that is not empty holds a 1


def bands(file: StoreFile, among: int) -> Iterator[Band]:
    """Those that hold the `among` most frequent words."""
    places = enumerate(pairwise(file.manifest.bands))
    return (Band(file, number, start, stop) for number, (start, stop) in places if start < among)


def best(file: StoreFile, scores: Iterable[Array], k: int, among: int) -> list[tuple[str, float]]:
    """The k words that score highest, given each band's scores. The more frequent word wins a tie."""
    ranks, values = np.empty(0, np.int64), np.empty(0, np.float32)
    for band, row in zip(bands(file, among), scores, strict=True):
        row = row[: among - band.start]
        leaders = np.flatnonzero(row >= np.partition(row, -k)[-k]) if 0 < k < len(row) else np.arange(len(row))
        ranks, values = np.append(ranks, band.start + leaders), np.append(values, row[leaders])
        order = np.argsort(-values, kind="stable")[:k]
        ranks, values = ranks[order], values[order]
    words: dict[int, str] = {}
    for band in bands(file, among):
        if inside := ranks[(band.start <= ranks) & (ranks < band.stop)].tolist():
            words.update(zip(inside, band.words(inside), strict=True))
    return [(words[rank], value) for rank, value in zip(ranks.tolist(), values.tolist(), strict=True)]
