"""All the rows of a run, hot and cold, and the tasks that stream over them between rounds."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

import numpy as np

from streamvec.arrays import Array, spans
from streamvec.atomic import sync
from streamvec.errors import StreamvecError
from streamvec.manifest import checksum
from streamvec.models.base import Recipe
from streamvec.run.tables import Table
from streamvec.training.cold import PAGE_ROWS, Cold
from streamvec.training.order import key

T = TypeVar("T")
_BAND_VALUES = 1 << 19
_SAMPLES, _SAMPLED_ROWS = 64, 256


class DivergedError(StreamvecError):
    """The loss has blown up, or a row is no longer finite."""


def band_rows(width: int, dim: int) -> int:
    return max(_BAND_VALUES // max(width, 2 * dim) // PAGE_ROWS, 1) * PAGE_ROWS


@dataclass(frozen=True)
class Rows:
    hot: Array
    cold: Cold | Table | None
    dim: int  # of the exported vectors

    @staticmethod
    def of(table: Table, dim: int) -> "Rows":
        return Rows(np.empty((0, table.shape[1]), np.float32), table, dim)

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.hot) + (self.cold.shape[0] if self.cold else 0), self.hot.shape[1]

    def bands(self, start: int = 0, stop: int | None = None) -> Iterator[tuple[int, int]]:
        return spans(self.shape[0] if stop is None else stop, band_rows(self.shape[1], self.dim), start)

    def sample(self) -> Iterator[tuple[int, int]]:
        """Short bands at even distances, or all rows if there are few."""
        for start, stop in spans(self.shape[0], max(-(-self.shape[0] // _SAMPLES), _SAMPLED_ROWS)):
            yield from self.bands(start, min(start + _SAMPLED_ROWS, stop))

    def read(self, start: int, stop: int) -> Array:
        if self.cold is None or stop <= len(self.hot):
            return self.hot[start:stop]
        cold = self.cold.read(max(start - len(self.hot), 0), stop - len(self.hot))
        return np.concatenate([self.hot[start:], cold]) if start < len(self.hot) else cold

    def take(self, ids: Array) -> Array:
        rows, hot = np.empty((len(ids), self.hot.shape[1]), np.float32), ids < len(self.hot)
        rows[hot] = self.hot[ids[hot]]
        if self.cold:
            rows[~hot] = self.cold.take(ids[~hot] - len(self.hot))
        return rows

    def write(self, start: int, values: Array) -> None:
        hot = self.hot[start : start + len(values)]
        hot[:] = values[: len(hot)]
        if self.cold and len(hot) < len(values):
            self.cold.write(start + len(hot) - len(self.hot), values[len(hot) :])

    def initialize(self, start: int, stop: int, recipe: Recipe, seed: int) -> None:
        self.write(start, recipe.initial_rows(stop - start, np.random.default_rng(key(seed, "rows", start))))

    def restore(self, start: int, stop: int, saved: Table) -> None:
        self.write(start, saved.read(start, stop))

    def apply(self, start: int, stop: int, function: Callable[[Array], T]) -> T:
        """Whatever leaves the working set goes through here, so that no NaN reaches a file."""
        band = self.read(start, stop)
        if not np.isfinite(band).all():
            raise DivergedError
        return function(band)

    def save_chunk(self, start: int, stop: int, table: Table) -> tuple[Path, str]:
        """Write one chunk of a checkpoint durably, and return its file and checksum."""
        for first, last in self.bands(start, stop):
            table.write(first, self.apply(first, last, np.asarray))
        file = table.file(start)
        value = checksum(file)
        sync(file)
        return file, value
