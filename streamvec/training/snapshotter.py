"""From the rows to a snapshot. The workers compute it, and a thread publishes it while training goes on."""

from collections.abc import Callable, Iterator
from concurrent.futures import Executor, Future
from dataclasses import dataclass
from functools import partial
from typing import Any

from streamvec.arrays import Array
from streamvec.models.base import Recipe, State
from streamvec.run.run import Run
from streamvec.run.snapshots import draft_snapshot
from streamvec.training.rows import Rows
from streamvec.workers.pool import Pool


@dataclass
class Snapshotter:
    run: Run
    recipe: Recipe
    rows: Rows
    state: State
    pool: Pool
    threads: Executor
    _publishing: Future[None] | None = None

    def take(self, epoch: int) -> None:
        self.wait()
        fitted_to = self.rows.bands if epoch == self.run.manifest.schedule.epochs else self.rows.sample
        batches = self._scan(self.rows.bands, self.recipe.exporter(self.state, partial(self._scan, fitted_to)))
        extras = {name: values.copy() for name, values in self.recipe.extras(self.state).items()}
        shape = self.rows.shape[0], self.recipe.dim
        finish = draft_snapshot(self.run.snapshots.path(epoch), epoch, shape, batches, extras)
        self._publishing = self.threads.submit(self._publish, finish)

    def wait(self) -> None:
        if self._publishing:
            self._publishing.result()

    def check(self) -> None:
        """Raise if publishing has failed."""
        if self._publishing and self._publishing.done():
            self.wait()

    def _publish(self, finish: Callable[[], None]) -> None:
        finish()
        if keep := self.run.manifest.resources.keep_snapshots:
            self.run.snapshots.keep_last(keep)

    def _scan(self, bands: Callable[[], Iterator[tuple[int, int]]], function: Callable[[Array], Any]) -> Iterator[Any]:
        return self.pool.map(self.rows.apply, ((*band, function) for band in bands()), queued=True)
