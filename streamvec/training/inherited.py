"""The rows of a run that continues another, with those of the words that it does not train."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from streamvec.arrays import Array, ArrayFile
from streamvec.models.base import Recipe, State
from streamvec.run.start import Start
from streamvec.run.tables import Table
from streamvec.training.rows import Rows


@dataclass(frozen=True)
class WithInherited(Rows):
    """The rows of a run's whole vocabulary. `take` is by row, and `read` by rank."""

    inherited: Table
    order: ArrayFile
    grown: Callable[[Array], Array]  # inherited rows to the size that they would have reached in training

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.order), self.hot.shape[1]

    def read(self, start: int, stop: int) -> Array:
        return self.take(self.order.read(start, stop))

    def take(self, ids: Array) -> Array:
        trained, rows = super().shape[0], np.empty((len(ids), self.shape[1]), np.float32)
        rows[ids < trained] = super().take(ids[ids < trained])
        rows[ids >= trained] = self.grown(self.inherited.take(ids[ids >= trained] - trained))
        return rows


def with_inherited(rows: Rows, start: Start | None, recipe: Recipe, state: State, progress: float) -> Rows:
    if start is None:
        return rows
    grown = partial(recipe.rescaled, recipe.growth(start.state(), state, progress))
    return WithInherited(rows.hot, rows.cold, rows.dim, start.inherited(), start.order, grown)
