"""Where the rows of the cold words wait between their rounds. Row 0 is the first cold word's, and `ids` ascend."""

import mmap
import os
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from streamvec import direct, system
from streamvec.arrays import Array, aligned, read_into, spans, write_from
from streamvec.atomic import opened

PAGE_ROWS = 8  # so many rows are whole pages, which workers can write side by side without waiting for each other
_REQUESTED = 2048  # rows at once, through the page cache
_COPIED = 128  # rows at once, in memory


def padded_width(width: int) -> int:
    """The floats of a row on disk, which are whole sectors. `gather` and `scatter` take such rows, aligned likewise."""
    return width + -width % (direct.SECTOR // 4)


def padded_rows(count: int, width: int) -> Array:
    return aligned(count, padded_width(width), boundary=mmap.PAGESIZE)  # or a long write may be five times as slow


@dataclass(frozen=True)
class ColdOnDisk:
    path: Path
    shape: tuple[int, int]
    is_direct: bool

    @classmethod
    def create(cls, folder: Path, words: int, width: int) -> "ColdOnDisk":
        folder.mkdir(parents=True)
        with (path := folder / "rows").open("wb") as file:
            file.truncate(words * 4 * padded_width(width))
        return cls(path, (words, width), direct.works_on(path))

    @property
    def width(self) -> int:
        return self.shape[1]

    def read(self, start: int, stop: int) -> Array:
        rows = padded_rows(stop - start, self.width)
        with self._opened() as descriptor:
            read_into(descriptor, rows, start * rows.strides[0], self.path)
        return rows[:, : self.width]

    def write(self, start: int, values: Array) -> None:
        rows = padded_rows(len(values), self.width)
        rows[:, : self.width] = values
        with self._opened() as descriptor:
            write_from(descriptor, rows, start * rows.strides[0])

    def take(self, ids: Array) -> Array:
        """In any order."""
        rows, order = padded_rows(len(ids), self.width), np.argsort(ids)
        self.gather(ids[order], rows, order)
        return rows[:, : self.width]

    def gather(self, ids: Array, rows: Array, places: Array) -> None:
        """rows[places] = table[ids]"""
        self._transfer(direct.READ, ids, rows, places)

    def scatter(self, ids: Array, rows: Array, places: Array) -> None:
        """table[ids] = rows[places]"""
        self._transfer(direct.WRITE, ids, rows, places)

    def _opened(self) -> AbstractContextManager[int]:
        return opened(self.path, os.O_RDWR | (os.O_DIRECT if self.is_direct else 0))

    def _transfer(self, operation: int, ids: Array, rows: Array, places: Array) -> None:
        size = 4 * padded_width(self.width)
        with self._opened() as descriptor:
            if self.is_direct and direct.has_queue():
                direct.transfer(operation, descriptor, ids.astype(np.int64) * size, rows, places)
                return
            for start, stop in spans(len(ids), _REQUESTED):
                offsets = (ids[start:stop].astype(np.int64) * size).tolist()
                # To write a part of a page, too, the system must first read it.
                system.request_reads(descriptor, ((offset, size) for offset in offsets))
                for offset, place in zip(offsets, places[start:stop].tolist(), strict=True):
                    if operation == direct.READ:
                        read_into(descriptor, rows[place], offset, self.path)
                    else:
                        write_from(descriptor, rows[place], offset)


@dataclass(frozen=True)
class ColdInMemory:
    """For a model that limits its hot words although the budget holds them all."""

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


Cold = ColdOnDisk | ColdInMemory
