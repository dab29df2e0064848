"""Where the rows of the cold words wait between their rounds, and how they reach the spare slots.

Row 0 is the first cold word's, and `ids` ascend. Rows pass through a staging area, which trades contents with the slots
between rounds. A row that two rounds in succession need does not go back to its table between them.
"""

import mmap
import os
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

import numpy as np

from streamvec.models.layout import RowLayout
from streamvec.system import machine
from streamvec.system.arrays import Array, aligned, read_into, spans, write_from
from streamvec.system.atomic import opened
from streamvec.system.workers.pool import Pool
from streamvec.training.paging import direct

PAGE_ROWS = 8  # so many rows are whole pages, which workers can write side by side without waiting for each other
_REQUESTED = 2048  # runs of rows at once, through the page cache
_COPIED = 128  # rows at once, in memory
_BATCH_BYTES = 1 << 18  # that are traded at once
_NO_WORDS = np.empty(0, np.uint32)  # before the first round, which a round that has no cold words is not


def padded_width(layout: RowLayout) -> int:
    """The width of a row on disk, which fills whole sectors. `gather` and `scatter` take such rows."""
    return layout.width + -layout.width % (direct.SECTOR // layout.dtype.itemsize)


def padded_rows(count: int, layout: RowLayout) -> Array:
    """Zeros that start on a page, without which a long write may be five times as slow."""
    return aligned(count, padded_width(layout), boundary=mmap.PAGESIZE, dtype=layout.dtype)


@dataclass(frozen=True)
class ColdOnDisk:
    path: Path
    words: int
    layout: RowLayout
    is_direct: bool

    @classmethod
    def create(cls, folder: Path, words: int, layout: RowLayout) -> "ColdOnDisk":
        folder.mkdir(parents=True)
        with (path := folder / "rows").open("wb") as file:
            file.truncate(words * padded_width(layout) * layout.dtype.itemsize)
        return cls(path, words, layout, direct.works_on(path))

    @property
    def shape(self) -> tuple[int, int]:
        return self.words, self.layout.width

    def read(self, start: int, stop: int) -> Array:
        rows = padded_rows(stop - start, self.layout)
        with self._opened() as descriptor:
            read_into(descriptor, rows, start * rows.strides[0], self.path)
        return rows[:, : self.layout.width]

    def write(self, start: int, values: Array) -> None:
        rows = padded_rows(len(values), self.layout)
        rows[:, : self.layout.width] = values
        with self._opened() as descriptor:
            write_from(descriptor, rows, start * rows.strides[0])

    def take(self, ids: Array) -> Array:
        """The rows of these words, which may come in any order."""
        rows, order = padded_rows(len(ids), self.layout), np.argsort(ids)
        self.gather(ids[order], rows, order)
        return rows[:, : self.layout.width]

    def gather(self, ids: Array, rows: Array, places: Array) -> None:
        """Read the rows of the words `ids` into rows[places]."""
        self._transfer(direct.READ, ids, rows, places)

    def scatter(self, ids: Array, rows: Array, places: Array) -> None:
        """Write rows[places] as the rows of the words `ids`."""
        self._transfer(direct.WRITE, ids, rows, places)

    def _opened(self) -> AbstractContextManager[int]:
        return opened(self.path, os.O_RDWR | (os.O_DIRECT if self.is_direct else 0))

    def _transfer(self, operation: int, ids: Array, rows: Array, places: Array) -> None:
        """Rows that follow one another both in the file and in memory go as one request."""
        ids, places, size = ids.astype(np.int64), places.astype(np.int64), rows.strides[0]
        firsts = np.flatnonzero((np.diff(ids, prepend=-2) != 1) | (np.diff(places, prepend=-2) != 1))
        runs = np.column_stack([ids[firsts] * size, places[firsts], np.diff(firsts, append=len(ids))])
        with self._opened() as descriptor:
            if self.is_direct and direct.has_queue():
                direct.transfer(operation, descriptor, runs[:, 0], rows, runs[:, 1], runs[:, 2])
                return
            for start, stop in spans(len(runs), _REQUESTED):
                batch = runs[start:stop].tolist()
                # To write a part of a page, too, the system must first read it.
                machine.request_reads(descriptor, ((offset, count * size) for offset, _, count in batch))
                for offset, place, count in batch:
                    if operation == direct.READ:
                        read_into(descriptor, rows[place : place + count], offset, self.path)
                    else:
                        write_from(descriptor, rows[place : place + count], offset)


@dataclass(frozen=True)
class ColdInMemory:
    """The same calls as `ColdOnDisk`, for a rule that limits its hot words although the budget holds them all."""

    rows: Array

    @property
    def shape(self) -> tuple[int, ...]:
        return self.rows.shape

    def read(self, start: int, stop: int) -> Array:
        return self.rows[start:stop]

    def write(self, start: int, rows: Array) -> None:
        self.rows[start : start + len(rows)] = rows

    def take(self, ids: Array) -> Array:
        return self.rows[ids]

    def gather(self, ids: Array, rows: Array, places: Array) -> None:
        for start, stop in spans(len(ids), _COPIED):
            rows[places[start:stop], : self.rows.shape[1]] = self.rows[ids[start:stop]]

    def scatter(self, ids: Array, rows: Array, places: Array) -> None:
        for start, stop in spans(len(ids), _COPIED):
            self.rows[ids[start:stop]] = rows[places[start:stop], : self.rows.shape[1]]


ColdRows = ColdOnDisk | ColdInMemory


class RowSource(Protocol):
    def gather(self, ids: Array, rows: Array, places: Array) -> None: ...

    def scatter(self, ids: Array, rows: Array, places: Array) -> None: ...


class Staging:
    """Each round calls `load`, `trade` and `unload`, in that order. Only `trade` needs training to have stopped."""

    def __init__(self, table: RowSource, hot: int, slots: Array, area: Array, layout: RowLayout) -> None:
        """The `slots` follow the rows of the `hot` words, and the `area` has a padded row for each."""
        self._table, self._hot, self._slots, self._area = table, hot, slots, area
        self._width, self._batch = layout.width, max(_BATCH_BYTES // layout.row_bytes, 1)
        self._held = self._leaving = _NO_WORDS  # the words in the slots, and those traded out

    def load(self, words: Array) -> int:
        """Read the next round's rows into the staging area, but for those in the slots. Return how many that took."""
        places = self._not_held(words)
        self._table.gather(words[places] - self._hot, self._area, places)
        return len(places)

    def trade(self, words: Array, pool: Pool) -> None:
        """Swap the contents of the slots and the staging area, so that the slots hold the rows of `words`."""
        staged = self._area[:, : self._width]
        _, old, new = np.intersect1d(self._held, words, assume_unique=True, return_indices=True)
        for start, stop in spans(len(old), self._batch):
            staged[new[start:stop]] = self._slots[old[start:stop]]
        used = max(len(self._held), len(words))
        shares = (np.array_split(rows[:used], pool.size) for rows in (self._slots, staged))
        pool.map_all(_swap, ((*pair, self._batch) for pair in zip(*shares, strict=True)))
        self._held, self._leaving = words, self._held

    def unload(self) -> None:
        """Write back the rows that the last `trade` took out of the slots."""
        if self._leaving is not _NO_WORDS:
            places = self._not_held(self._leaving)
            self._table.scatter(self._leaving[places] - self._hot, self._area, places)

    def _not_held(self, words: Array) -> Array:
        return np.flatnonzero(np.isin(words, self._held, assume_unique=True, invert=True, kind="sort"))


def _swap(first: Array, second: Array, batch: int) -> None:
    for start, stop in spans(len(first), batch):
        first[start:stop], second[start:stop] = second[start:stop], first[start:stop].copy()
