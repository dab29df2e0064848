"""Sorting more records than memory holds."""

import heapq
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import IO

import msgspec

from streamvec.arrays import spans

Pair = tuple[bytes, bytes]
_PAGE = 128  # pairs of each run that are in memory during the merge


class ExternalSorter:
    def __init__(self, scratch: IO[bytes]) -> None:
        self._scratch = scratch
        self._runs: list[list[tuple[int, int]]] = []

    def add_run(self, pairs: Iterable[Pair]) -> None:
        run = sorted(pairs)
        self._runs.append([self._write(run[start:stop]) for start, stop in spans(len(run), _PAGE)])

    def __iter__(self) -> Iterator[Pair]:
        return iter(heapq.merge(*(chain.from_iterable(map(self._read, pages)) for pages in self._runs)))

    def _write(self, page: list[Pair]) -> tuple[int, int]:
        return self._scratch.tell(), self._scratch.write(msgspec.msgpack.encode(page))

    def _read(self, page: tuple[int, int]) -> list[Pair]:
        self._scratch.seek(page[0])
        return msgspec.msgpack.decode(self._scratch.read(page[1]), type=list[Pair])
