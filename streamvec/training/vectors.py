"""From the rows to a snapshot of their vectors."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

from streamvec.arrays import Array
from streamvec.models.base import State
from streamvec.run.snapshots import draft_snapshot
from streamvec.run.start import START, Start
from streamvec.training.inherited import with_inherited
from streamvec.training.job import Job
from streamvec.training.rows import Rows
from streamvec.workers.pool import Pool


def draft_vectors(job: Job, rows: Rows, state: State, pool: Pool, epoch: int, folder: Path) -> Callable[[], None]:
    """Return the function that publishes them. Only the last epoch's are fitted to every row."""

    def scan(bands: Callable[[], Iterator[tuple[int, int]]], function: Callable[[Array], Any]) -> Iterator[Any]:
        return pool.map(rows.apply, ((*band, function) for band in bands()), queued=True)

    start = Start(job.output / START) if job.settings.parent else None
    rows = with_inherited(rows, start, job.recipe, state, epoch / job.settings.schedule.epochs)
    fitted_to = rows.bands if epoch == job.settings.schedule.epochs else rows.sample
    batches = scan(rows.bands, job.recipe.exporter(state, partial(scan, fitted_to)))
    extras = {name: values.copy() for name, values in job.recipe.extras(state).items()}
    return draft_snapshot(folder, epoch, (rows.shape[0], job.recipe.dim), batches, extras)
