"""Moving cold rows in long runs, since a disk takes about as long over one row as over dozens in a row.

Many rounds are planned ahead, so the round that will next need each row is known. Rows that leave memory are appended
to a journal in the order of those rounds. A round then reads one run from each earlier write, and not a row at a time.
One pass over the table starts the journal, and another brings the table up to date. No value changes on the way.
"""

from collections.abc import Callable, Sequence
from concurrent.futures import Executor
from dataclasses import replace

import numpy as np

from streamvec.system.arrays import Array, spans
from streamvec.training.paging.cold import ColdOnDisk, padded_rows

BYTES_PER_WORD, BYTES_PER_USE = 6, 8  # of memory, for each cold word and for each of a planned round's words
MOST_ROUNDS = 1024  # With more, the runs would be short.
BUFFER_BYTES = 2 << 20  # for each of two threads
_NOWHERE = np.iinfo(np.uint32).max


class Journal:
    """It stands in for the table in `Staging`, which must call `scatter` once for each round, in their order."""

    def __init__(self, table: ColdOnDisk, rounds: Sequence[Array], hot: int, area: Array, threads: Executor) -> None:
        """`rounds` are the words that each needs. The staging `area` must be free now, and during `write_back`."""
        self._table, self._area, self._threads = table, area, threads
        self._file = replace(table, path=table.path.with_name("journal"))
        self._file.path.touch()
        self._buffered = max(BUFFER_BYTES // area.strides[0], 1)
        self._file_rows = np.full(table.words, _NOWHERE, np.uint32)  # where each word was last written
        self._unwritten: list[tuple[Array, Array]] = []  # last first: each round's words, and their next rounds
        self._hot, self._end, upcoming = hot, table.words, np.full(table.words, len(rounds), np.uint16)
        for number, words in reversed(list(enumerate(rounds))):
            self._unwritten.append((words, upcoming[words - hot]))
            upcoming[words - hot] = number

        def copy_out(start: int, rows: Array) -> None:
            places = np.flatnonzero(upcoming[start : start + len(rows)] < len(rounds))
            table.gather(np.arange(start, start + len(rows)), rows, np.arange(len(rows)))
            self._write(start, start + places, rows, places, upcoming[start + places])

        self._pass_over_table(copy_out)

    def gather(self, ids: Array, rows: Array, places: Array) -> None:
        """Read the rows of the words `ids` into rows[places]."""
        order, buffer = np.argsort(self._file_rows[ids]), padded_rows(self._buffered, self._table.layout)
        for start, stop in spans(len(ids), self._buffered):
            self._file.gather(self._file_rows[ids[order[start:stop]]], buffer, np.arange(stop - start))
            rows[places[order[start:stop]]] = buffer[: stop - start]

    def scatter(self, ids: Array, rows: Array, places: Array) -> None:
        """Append rows[places] as the rows of the words `ids`, which are of the earliest round not yet written."""
        words, next_rounds = self._unwritten.pop()
        self._write(self._end, ids, rows, places, next_rounds[np.searchsorted(words, ids + self._hot)])
        self._end += len(ids)

    def write_back(self) -> None:
        """Copy to the table every row that has been appended."""

        def copy_back(start: int, rows: Array) -> None:
            ids, every = np.arange(start, start + len(rows)), np.arange(len(rows))
            latest = self._file_rows[start : start + len(rows)]
            if len(moved := np.flatnonzero((self._table.words <= latest) & (latest != _NOWHERE))):
                if len(moved) < len(rows):
                    self._table.gather(ids, rows, every)
                self.gather(ids[moved], rows, moved)
                self._table.scatter(ids, rows, every)

        self._pass_over_table(copy_back)

    def _write(self, first: int, ids: Array, rows: Array, places: Array, next_rounds: Array) -> None:
        order, buffer = np.argsort(next_rounds, kind="stable"), padded_rows(self._buffered, self._table.layout)
        self._file_rows[ids[order]] = np.arange(first, first + len(ids))
        for start, stop in spans(len(ids), self._buffered):
            rows.take(places[order[start:stop]], 0, buffer[: stop - start], "clip")
            self._file.scatter(np.arange(first + start, first + stop), buffer, np.arange(stop - start))

    def _pass_over_table(self, visit: Callable[[int, Array], None]) -> None:
        """Two threads visit the table's rows, each with half of the staging area for as many as that holds."""

        def visit_half(half: int) -> None:
            for start in range(half * size, self._table.words, 2 * size):
                visit(start, self._area[half * size :][: min(size, self._table.words - start)])

        size = len(self._area) // 2
        list(self._threads.map(visit_half, range(2)))
