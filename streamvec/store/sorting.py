"""Sorting more records than memory holds."""

import heapq
from collections.abc import Iterable, Iterator
from typing import IO

import msgspec

from streamvec.files.arrays import spans

Pair = tuple[bytes, bytes]
_PAGE_BYTES = 8192  # of each run, in memory during the merge


class ExternalSorter:
    def __init__(self, scratch: IO[bytes]) -> None:
        self._scratch = scratch
        self._runs: list[tuple[int, int]] = []

    def add_run(self, pairs: Iterable[Pair]) -> None:
        run = sorted(pairs)
        page = _PAGE_BYTES * len(run) // sum(len(key) + len(value) for key, value in run) + 1
        start = self._scratch.tell()
        for span in spans(len(run), page):
            packed = msgspec.msgpack.encode(run[slice(*span)])
            self._scratch.write(len(packed).to_bytes(4) + packed)
        self._runs.append((start, self._scratch.tell()))

    def __iter__(self) -> Iterator[Pair]:
        return iter(heapq.merge(*(self._read(*run) for run in self._runs)))

    def _read(self, start: int, stop: int) -> Iterator[Pair]:
        while start < stop:
            self._scratch.seek(start)
            size = int.from_bytes(self._scratch.read(4))
            yield from msgspec.msgpack.decode(self._scratch.read(size), type=list[Pair])
            start += 4 + size
