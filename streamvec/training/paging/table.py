"""All the rows of a run, hot and cold, and the tasks that stream over them between rounds."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from streamvec.errors import StreamvecError
from streamvec.models.rule import Rule
from streamvec.system.arrays import Array, spans
from streamvec.system.atomic import sync
from streamvec.system.manifest import checksum
from streamvec.training.paging.cold import PAGE_ROWS, ColdRows
from streamvec.training.randomness import key
from streamvec.training.run.tables import Table

_BATCH_VALUES = 1 << 19


class DivergedError(StreamvecError):
    """The loss has blown up, or a row is no longer finite."""


class RowSource(Protocol):
    def read(self, start: int, stop: int) -> Array: ...


def batch_rows(rule: Rule[Any]) -> int:
    """How many rows a task takes at once, so that they and their exported vectors need little memory."""
    return max(_BATCH_VALUES // max(rule.layout.width, 2 * rule.dim) // PAGE_ROWS, 1) * PAGE_ROWS


@dataclass(frozen=True)
class ParameterTable:
    """The `hot` rows come first. The `cold` ones may also be those of a checkpoint."""

    hot: Array
    cold: ColdRows | Table | None
    rule: Rule[Any]

    @staticmethod
    def on_disk(table: Table, rule: Rule[Any]) -> "ParameterTable":
        return ParameterTable(rule.layout.zeros(0), table, rule)

    @property
    def words(self) -> int:
        return len(self.hot) + (self.cold.shape[0] if self.cold else 0)

    def batches(self, start: int = 0, stop: int | None = None) -> Iterator[tuple[int, int]]:
        return spans(self.words if stop is None else stop, batch_rows(self.rule), start)

    def read(self, start: int, stop: int) -> Array:
        if self.cold is None or stop <= len(self.hot):
            return self.hot[start:stop]
        cold = self.cold.read(max(start - len(self.hot), 0), stop - len(self.hot))
        return np.concatenate([self.hot[start:], cold]) if start < len(self.hot) else cold

    def take(self, ids: Array) -> Array:
        rows, hot = self.rule.layout.zeros(len(ids)), ids < len(self.hot)
        rows[hot] = self.hot[ids[hot]]
        if self.cold:
            rows[~hot] = self.cold.take(ids[~hot] - len(self.hot))
        return rows

    def write(self, start: int, values: Array) -> None:
        hot = self.hot[start : start + len(values)]
        hot[:] = values[: len(hot)]
        if self.cold and len(hot) < len(values):
            self.cold.write(start + len(hot) - len(self.hot), values[len(hot) :])

    def initial_rows(self, start: int, stop: int, seed: int) -> Array:
        return self.rule.initial_rows(stop - start, np.random.default_rng(key(seed, "rows", start)))

    def initialize(self, start: int, stop: int, seed: int) -> None:
        self.write(start, self.initial_rows(start, stop, seed))

    def transform(self, start: int, stop: int, function: Callable[[Array], Array]) -> None:
        """Replace these rows by the function of them."""
        for first, last in self.batches(start, stop):
            self.write(first, function(self.read_finite(first, last)))

    def restore(self, start: int, stop: int, saved: RowSource) -> None:
        self.write(start, saved.read(start, stop))

    def read_finite(self, start: int, stop: int) -> Array:
        """Whatever leaves for a file is read through here, so that no NaN reaches one."""
        if not np.isfinite(rows := self.read(start, stop)).all():
            raise DivergedError
        return rows

    def save_chunk(self, start: int, stop: int, table: Table) -> tuple[Path, str]:
        """Write one chunk of a checkpoint durably, and return its file and checksum."""
        for first, last in self.batches(start, stop):
            table.write(first, self.read_finite(first, last))
        file = table.file(start)
        value = checksum(file)
        sync(file)
        return file, value
