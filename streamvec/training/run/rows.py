"""A run's rows as float32, wherever each part of them lies: in memory, in a checkpoint, or in the run's start."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from streamvec.errors import StreamvecError
from streamvec.sparsifying.matrix import RowMap
from streamvec.system.arrays import Array, ArrayFile, widened


class DivergedError(StreamvecError):
    """The loss has blown up, or a row is no longer finite."""


class Source(Protocol):
    def read(self, start: int, stop: int) -> Array: ...

    def take(self, ids: Array) -> Array: ...


@dataclass(frozen=True)
class InMemory:
    rows: Array

    def read(self, start: int, stop: int) -> Array:
        return self.rows[start:stop]

    def take(self, ids: Array) -> Array:
        return self.rows[ids]


@dataclass(frozen=True)
class Mapped:
    """The function of a source's rows, which it may change in place."""

    source: Source
    function: RowMap

    def read(self, start: int, stop: int) -> Array:
        return self.function(checked(self.source.read(start, stop)))

    def take(self, ids: Array) -> Array:
        return self.function(checked(self.source.take(ids)))


class Part(NamedTuple):
    """So many `words` of a source, from its row `first` on."""

    source: Source
    words: int
    first: int = 0


@dataclass(frozen=True)
class Rows:
    """The parts follow one another. `take` is by row, and `read` by rank, which differs only with an `order`."""

    parts: tuple[Part, ...]
    trained: Array | None = None  # for each of the first rows. One that is not reads as zeros.
    order: ArrayFile | None = None  # the row of each rank

    @property
    def words(self) -> int:
        return sum(part.words for part in self.parts)

    def read(self, start: int, stop: int) -> Array:
        if self.order:
            return self.take(self.order.read(start, stop))
        found = [
            checked(source.read(max(start, begin) + shift, min(stop, end) + shift))
            for source, begin, end, shift in self._spans()
            if begin < stop and start < end
        ]
        return self._masked(found[0] if len(found) == 1 else np.concatenate(found), np.arange(start, stop))

    def take(self, ids: Array) -> Array:
        ids, places, found = ids.astype(np.int64), [], []
        for source, begin, end, shift in self._spans():
            places.append(np.flatnonzero((begin <= ids) & (ids < end)))
            found.append(checked(source.take(ids[places[-1]] + shift)))
        return self._masked(np.concatenate(found)[np.argsort(np.concatenate(places))], ids)

    def _spans(self) -> Iterator[tuple[Source, int, int, int]]:
        """Each part's source, its first row and its end, and what turns a row's number into that in the source."""
        begin = 0
        for source, words, first in self.parts:
            yield source, begin, begin + words, first - begin
            begin += words

    def _masked(self, rows: Array, ids: Array) -> Array:
        if self.trained is not None:
            rows[(ids < len(self.trained)) & (self.trained.take(ids, mode="clip") == 0)] = 0
        return rows


def checked(rows: Array) -> Array:
    """A copy as float32. Whatever leaves for a file comes through here, so that no NaN reaches one."""
    values, limit = widened(rows), 2**16 if rows.dtype == np.float16 else np.inf
    if not -limit < values.min(initial=0) <= values.max(initial=0) < limit:
        raise DivergedError
    return values
