"""Querying a store."""

import struct
from collections.abc import Iterator, Mapping, Sequence
from numbers import Real
from pathlib import Path
from typing import Self

import numpy as np

from streamvec.arrays import Array
from streamvec.atomic import StrPath
from streamvec.errors import StreamvecError, UnknownWordError, require, require_whole
from streamvec.store import index, records
from streamvec.store.file import StoreFile, open_file
from streamvec.store.records import SparseVector

Term = str | SparseVector | Array
Query = Term | Sequence[Term]


class Store(Mapping[str, SparseVector]):
    """A read-only mapping from words to their vectors, most frequent word first.

    A word is tried as it is given, and then as the store's tokenizer would write it: "King" finds "king".
    """

    def __init__(self, path: StrPath) -> None:
        self.path = Path(path)
        self._open: StoreFile | None = open_file(self.path)
        self.manifest = self._open.manifest

    def close(self) -> None:
        self._open = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __fspath__(self) -> str:
        return str(self.path)

    def __repr__(self) -> str:
        return f"Store({str(self.path)!r}, words={len(self)}, dim={self.dim})"

    @property
    def _file(self) -> StoreFile:
        if self._open is None:
            raise StreamvecError(f"The store {self.path} is closed.")
        return self._open

    @property
    def dim(self) -> int:
        return self.manifest.dim

    def __len__(self) -> int:
        return self.manifest.words

    def __iter__(self) -> Iterator[str]:
        for band in index.bands(self._file, len(self)):
            yield from band.words(range(band.start, band.stop))

    def __getitem__(self, word: str) -> SparseVector:
        try:
            return records.unpack(self._find(word)[1], self.dim)
        except (ValueError, struct.error) as error:
            raise self._file.damaged() from error

    def _record(self, word: str) -> bytes | None:
        key = word.encode(errors="surrogatepass")
        return self._file.get(self._file.records, key) if 0 < len(key) < 512 else None  # LMDB's limits

    def _find(self, word: str) -> tuple[str, bytes]:
        if isinstance(word, str):
            if record := self._record(word):
                return word, record
            if (tokenizer := self.manifest.tokenizer) and (record := self._record(form := tokenizer.normalize(word))):
                return form, record
        raise UnknownWordError(word)

    def match(self, word: str) -> str:
        """The store's spelling of a word."""
        return self._find(word)[0]

    def rank(self, word: str) -> int:
        """0 for the most frequent word."""
        return int(records.HEADER.unpack_from(self._find(word)[1])[0])

    def count(self, word: str) -> int:
        """How often the word occurs in the corpus."""
        return int(records.HEADER.unpack_from(self._find(word)[1])[1])

    def similar(
        self, query: Query, k: int = 10, *, negative: Query = (), among: int | None = None
    ) -> list[tuple[str, float]]:
        """The k words with the highest cosine to a word, a vector, or the sum of several at unit length.

        The query's own words are left out. `among` limits the answers to that many most frequent words.
        """
        among = self._limits(k, among)
        added, subtracted = _terms(query), _terms(negative)
        require(bool(added or subtracted), "The query is empty. Give a word or a vector.")
        direction = sum(map(self._unit, added)) - sum(map(self._unit, subtracted))
        unit = self._unit(np.asarray(direction))
        asked = {self.match(term) for term in added + subtracted if isinstance(term, str)}
        cosines = (band.cosines(unit) for band in index.bands(self._file, among))
        return [pair for pair in index.best(self._file, cosines, k + len(asked), among) if pair[0] not in asked][:k]

    def top_words(self, dim: int, k: int = 10, *, among: int | None = 30_000) -> list[tuple[str, float]]:
        """The k words with the largest positive values in a dimension, among the most frequent words."""
        among = self._limits(k, among)
        require_whole("A dimension", dim, 0, self.dim - 1)
        columns = (band.column(dim) for band in index.bands(self._file, among))
        return [(word, value) for word, value in index.best(self._file, columns, k, among) if value > 0]

    def _limits(self, k: int, among: int | None) -> int:
        require_whole("-k", k, 0)
        require_whole("--among", among := len(self) if among is None else among)
        return among

    def _unit(self, term: Term) -> Array:
        vector = np.asarray(self[term] if isinstance(term, str) else term, np.float64)
        require(vector.shape == (self.dim,), f"A query vector needs {self.dim} values, not the shape {vector.shape}.")
        require(bool(np.isfinite(vector).all()), "A query vector must hold finite values only.")
        return vector / (np.linalg.norm(vector) or 1)


def _terms(query: Query) -> list[Term]:
    if isinstance(query, str | SparseVector | np.ndarray):
        return [query]
    if (terms := list(query)) and all(isinstance(term, Real) for term in terms):
        return [np.array(terms)]
    for term in terms:
        require(isinstance(term, str | SparseVector | np.ndarray), f"A query holds words and arrays, not {term!r:.60}.")
    return terms


def open(path: StrPath) -> Store:
    """Open a store for queries. It is mapped, not loaded, so this is quick at any size."""
    return Store(path)
