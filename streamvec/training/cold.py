"""Where the rows of the cold words wait between their rounds. Row 0 is the first cold word's, and `ids` ascend."""

import mmap
import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from streamvec import system
from streamvec.arrays import Array, read_into, spans, write_from
from streamvec.atomic import opened
from streamvec.run.tables import Table

_REQUEST_ROWS = 2048


def disk_row_bytes(row_bytes: int) -> int:
    """Whole pages, unless that more than doubles a row.

    To write a part of a page, the system must first read the rest. A padded row also touches fewer pages.
    """
    padded = -(-row_bytes // mmap.PAGESIZE) * mmap.PAGESIZE
    return padded if padded <= 2 * row_bytes else row_bytes


@dataclass(frozen=True)
class ColdOnDisk:
    table: Table
    width: int  # without the padding

    @classmethod
    def create(cls, folder: Path, words: int, width: int) -> "ColdOnDisk":
        return cls(Table.create(folder, (words, disk_row_bytes(4 * width) // 4), "<f4"), width)

    @property
    def words(self) -> int:
        return self.table.shape[0]

    def read(self, start: int, stop: int) -> Array:
        return self.table.read(start, stop)[:, : self.width]

    def write(self, start: int, rows: Array) -> None:
        self.table.write(start, np.pad(rows, [(0, 0), (0, self.table.shape[1] - self.width)]))

    def request(self, ids: Array) -> None:
        """Start the disk on these rows, without waiting for it."""
        for _ in self._batches(ids, request=True):
            pass

    def gather(self, ids: Array, out: Array) -> None:
        for file, descriptor, offsets, first in self._batches(ids, request=True):
            for offset, row in zip(offsets, out[first:], strict=False):
                read_into(descriptor, row, offset, file)

    def scatter(self, ids: Array, rows: Array) -> None:
        padded = np.zeros(self.table.shape[1], np.float32)
        for _, descriptor, offsets, first in self._batches(ids, request=padded.nbytes % mmap.PAGESIZE > 0):
            for offset, row in zip(offsets, rows[first:], strict=False):
                padded[: self.width] = row
                write_from(descriptor, padded, offset)

    def _batches(self, ids: Array, request: bool) -> Iterator[tuple[Path, int, list[int], int]]:
        """Each batch's file, its offsets there, and its place in `ids`."""
        size = self.table.row_bytes
        for start, stop in self.table.chunks():
            first, last = np.searchsorted(ids, [start, stop]).tolist()
            if first < last:
                with opened(file := self.table.file(start), os.O_RDWR) as descriptor:
                    for low, high in spans(last, _REQUEST_ROWS, first):
                        offsets = ((ids[low:high].astype(np.int64) - start) * size).tolist()
                        if request:
                            system.request_reads(descriptor, ((offset, size) for offset in offsets))
                        yield file, descriptor, offsets, low


@dataclass(frozen=True)
class ColdInMemory:
    """For a model that limits its hot words although the budget holds them all."""

    rows: Array

    @property
    def words(self) -> int:
        return len(self.rows)

    def read(self, start: int, stop: int) -> Array:
        return self.rows[start:stop]

    def write(self, start: int, rows: Array) -> None:
        self.rows[start : start + len(rows)] = rows

    def request(self, ids: Array) -> None:
        """They are here already."""

    def gather(self, ids: Array, out: Array) -> None:
        np.take(self.rows, ids, axis=0, out=out, mode="clip")  # the default mode would buffer `out`

    def scatter(self, ids: Array, rows: Array) -> None:
        self.rows[ids] = rows


Cold = ColdOnDisk | ColdInMemory
