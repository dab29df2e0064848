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
from streamvec.store.vectors import SparseRows
from streamvec.system.arrays import Array, spans
from streamvec.system.workers.pool import ParallelMap

T = TypeVar("T")

_SAMPLED_SPANS, _SAMPLED_WORDS = 64, 256  # in each
_RELIABLE_COUNT = 300


class DenseRows(NamedTuple):
    """The rows of consecutive words, of which the first has the rank `start`."""

    values: Array
    start: int
    vocabulary: Vocabulary

    def words(self) -> Words:
        """Their spellings and counts."""
        return self.vocabulary.read(self.start, self.start + len(self.values))

    def reliability(self) -> Array:
        """count / (count + 300), which is near 1 for a word that has been seen often enough."""
        counts = self.vocabulary.counts.read(self.start, self.start + len(self.values))
        return (counts / (counts + _RELIABLE_COUNT)).astype(np.float32)


Exporter = Callable[[DenseRows], SparseRows]  # from a batch of rows to the vectors that users get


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

    def total(self, function: Callable[[DenseRows], Array]) -> Array:
        """The sum of the function's results. Each worker adds up its own share, so that few large arrays travel."""
        shares = (
            replace(self, batches=self.batches[n :: self.workers], parallel_map=starmap) for n in range(self.workers)
        )
        return np.asarray(sum(self.parallel_map(_total, ((share, function) for share in shares))))

    def share(self, values: Array) -> Callable[[], Array]:
        """A function that gives these values from a mapped file, so that they need not travel with every task."""
        np.save(path := self.scratch / f"{secrets.token_hex(8)}.npy", values)
        return partial(np.load, path, "r")

    def first(self, words: int) -> "DenseMatrix":
        """The most frequent words alone."""
        return replace(self, batches=[(start, min(stop, words)) for start, stop in self.batches if start < words])

    def mapped(self, function: Callable[[Array], Array]) -> "DenseMatrix":
        """The function of these rows, which is computed whenever they are read."""
        return replace(self, read=partial(_read_through, function, self.read))

    def sample(self) -> "DenseMatrix":
        """About 16,000 words from all over the ranks, or all words if there are few."""
        words, longest = self.batches[-1][1], self.batches[0][1]
        starts = range(0, words, max(-(-words // _SAMPLED_SPANS), _SAMPLED_WORDS))
        return replace(self, batches=[b for at in starts for b in spans(min(at + _SAMPLED_WORDS, words), longest, at)])


def _visit(
    function: Callable[[DenseRows], T], read: Callable[[int, int], Array], vocabulary: Vocabulary, start: int, stop: int
) -> T:
    return function(DenseRows(read(start, stop), start, vocabulary))


def _total(matrix: DenseMatrix, function: Callable[[DenseRows], Array]) -> Array | int:
    return sum(matrix.scan(function))


def _read_through(
    function: Callable[[Array], Array], read: Callable[[int, int], Array], start: int, stop: int
) -> Array:
    return function(read(start, stop))
