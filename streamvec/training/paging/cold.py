"""Where the rows of the cold words wait between their rounds. Row 0 is the first cold word's, and `ids` ascend."""

import mmap
import os
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from streamvec.files.arrays import Array, aligned, read_into, spans, write_from
from streamvec.files.atomic import opened
from streamvec.models.layout import RowLayout
from streamvec.system import machine
from streamvec.training.paging import direct

PAGE_ROWS = 8  # so many rows are whole pages, which workers can write side by side without waiting for each other
_REQUESTED = 2048  # rows at once, through the page cache
_COPIED = 128  # rows at once, in memory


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
        size = rows.strides[0]
        with self._opened() as descriptor:
            if self.is_direct and direct.has_queue():
                direct.transfer(operation, descriptor, ids.astype(np.int64) * size, rows, places)
                return
            for start, stop in spans(len(ids), _REQUESTED):
                offsets = (ids[start:stop].astype(np.int64) * size).tolist()
                # To write a part of a page, too, the system must first read it.
                machine.request_reads(descriptor, ((offset, size) for offset in offsets))
                for offset, place in zip(offsets, places[start:stop].tolist(), strict=True):
                    if operation == direct.READ:
                        read_into(descriptor, rows[place], offset, self.path)
                    else:
                        write_from(descriptor, rows[place], offset)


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
