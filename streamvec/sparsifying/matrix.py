"""Dense rows, one for each word, that need not fit in memory. They are visited a batch at a time."""

import secrets
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import starmap
from pathlib import Path
from typing import NamedTuple, TypeVar

import numpy as np

from streamvec.corpus.vocabulary import Vocabulary, Words
from streamvec.system.arrays import Array, ArrayFile, spans
from streamvec.workers.pool import ParallelMap

T = TypeVar("T")
RowMap = Callable[[Array], Array]  # from a batch of rows to a vector for each, such as one of its parts

_SPAN = 128  # neighbouring words in a sample
_RELIABLE_COUNT = 300


class DenseRows(NamedTuple):
    """The rows of consecutive words, of which the first has the rank `start`."""

    values: Array
    start: int
    vocabulary: Vocabulary

    def words(self) -> Words:
        """Their spellings and counts."""
        return self.vocabulary.read(self.start, self.start + len(self.values))

    def reliability(self, half_at: int = _RELIABLE_COUNT) -> Array:
        """count / (count + half_at) as a column. It is near 1 for a word that has been seen often enough."""
        counts = self.vocabulary.counts.read(self.start, self.start + len(self.values))
        return (counts / (counts + half_at)).astype(np.float32)[:, None]


VectorsOf = Callable[[DenseRows], Array]  # as a `RowMap`, but it may depend on the words too


@dataclass(frozen=True)
class DenseMatrix:
    """`read(start, stop)` gives the rows of those ranks. `parallel_map` may hand the batches to workers."""

    read: Callable[[int, int], Array]
    vocabulary: Vocabulary
    batches: list[tuple[int, int]]
    scratch: Path  # a folder that the workers can read, for as long as what is fitted to the matrix is in use
    parallel_map: ParallelMap = starmap
    workers: int = 1

    @property
    def words(self) -> int:
        return sum(stop - start for start, stop in self.batches)

    def scan(self, function: Callable[[DenseRows], T]) -> Iterator[T]:
        """The function's result for each batch, in order."""
        return self.parallel_map(partial(_visit, function, self.read, self.vocabulary), self.batches)

    def total(self, function: VectorsOf) -> Array:
        """The sum of the function's results. Each worker adds up its own share, so that few large arrays travel."""
        shares = (self.batches[n :: self.workers] for n in range(self.workers))
        calls = ((replace(self, batches=share, parallel_map=starmap), function) for share in shares if share)
        return np.asarray(sum(self.parallel_map(_total, calls)))

    def mean(self, vectors_of: RowMap) -> Array:
        return self.total(partial(_summed, vectors_of)) / self.words

    def share(self, values: Array) -> Callable[[], Array]:
        """A function that gives these values from a mapped file, so that they need not travel with every task."""
        path = self._new_file()
        np.save(path, values)
        return partial(np.load, path, "r")

    def first(self, words: int) -> "DenseMatrix":
        """The most frequent words alone."""
        return replace(self, batches=[(start, min(stop, words)) for start, stop in self.batches if start < words])

    def mapped(self, function: RowMap) -> "DenseMatrix":
        """The function of these rows, which is computed whenever they are read."""
        return replace(self, read=partial(_read_through, function, self.read))

    def computed(self, function: VectorsOf) -> "DenseMatrix":
        """The function of these rows, which is computed once and kept in a scratch file."""
        width = _visit(function, self.read, self.vocabulary, 0, 1).shape[1]
        file = ArrayFile(self._new_file(), "<f4").resize(self.batches[-1][1] * width)
        list(self.scan(partial(_write, function, file)))
        return replace(self, read=partial(_read_file, file, width))

    def sample(self, words: int) -> "DenseMatrix":
        """About so many words from all over the ranks, or all words if there are under twice as many."""
        if self.words < 2 * words:
            return self
        count, longest = words // _SPAN, self.batches[0][1]
        starts = ((2 * n + 1) * self.words // (2 * count) - _SPAN // 2 for n in range(count))
        return replace(self, batches=[batch for start in starts for batch in spans(start + _SPAN, longest, start)])

    def _new_file(self) -> Path:
        return self.scratch / f"{secrets.token_hex(8)}.npy"


def _visit(
    function: Callable[[DenseRows], T], read: Callable[[int, int], Array], vocabulary: Vocabulary, start: int, stop: int
) -> T:
    return function(DenseRows(read(start, stop), start, vocabulary))


def _total(matrix: DenseMatrix, function: VectorsOf) -> Array | int:
    return sum(matrix.scan(function))


def _summed(vectors_of: RowMap, rows: DenseRows) -> Array:
    return vectors_of(rows.values).sum(axis=0)


def _read_through(function: RowMap, read: Callable[[int, int], Array], start: int, stop: int) -> Array:
    return function(read(start, stop))


def _write(function: VectorsOf, file: ArrayFile, rows: DenseRows) -> None:
    vectors = function(rows)
    file.write(rows.start * vectors.shape[1], vectors.ravel())


def _read_file(file: ArrayFile, width: int, start: int, stop: int) -> Array:
    return file.read(start * width, stop * width).reshape(-1, width)
