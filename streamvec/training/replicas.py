"""The tasks of a cluster's workers. Any of them may run twice, even at once.

Each reads only what no longer changes. Those that give the same bytes every time write in place. The others publish
once, and whoever comes second adopts the first's result.
"""

import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import starmap
from pathlib import Path

import msgspec
import numpy as np

from streamvec import kernels
from streamvec.arrays import Array
from streamvec.atomic import publishing_once, sync
from streamvec.events import ignore
from streamvec.models.base import State
from streamvec.run.checkpoints import Position
from streamvec.run.tables import Table
from streamvec.training.deltas import Deltas
from streamvec.training.engine import open_engine
from streamvec.training.job import Job
from streamvec.training.meter import Report
from streamvec.training.rounds import Share
from streamvec.training.rows import Rows, band_rows
from streamvec.training.vectors import draft_vectors
from streamvec.workers.local import open_pool
from streamvec.workers.terms import Allowance

_STATE, _REPORT = "state.npz", "report.json"


@dataclass(frozen=True)
class Base:
    """What all replicas start a stretch from. Their results go into its folder."""

    folder: Path
    table: Table
    dim: int

    @property
    def rows(self) -> Rows:
        return Rows.of(self.table, self.dim)

    @property
    def given_up(self) -> Path:
        """The sign for replicas to stop, since Dask cannot interrupt a task."""
        return self.folder / "given-up"

    def result(self, replica: int) -> Path:
        return self.folder / f"replica-{replica}"


def read_state(folder: Path) -> State:
    with np.load(folder / _STATE) as arrays:
        return dict(arrays)


def write_state(folder: Path, state: State) -> None:
    with publishing_once(folder / _STATE) as draft:
        np.savez(draft, **state)  # type: ignore[arg-type]


def initialize_rows(start: int, stop: int, job: Job, base: Base) -> None:
    for band in base.rows.bands(start, stop):
        base.rows.initialize(*band, job.recipe, job.seed)
    sync(base.table.file(start))


def initialize_state(job: Job, base: Base) -> None:
    job.initialize_state(state := job.blank_state())
    write_state(base.folder, state)


def train_replica(allowance: Allowance, job: Job, base: Base, start: Position, share: Share) -> Report:
    def needless() -> bool:
        return result.exists() or base.given_up.exists() or not base.folder.exists()

    result, reports = base.result(share.replica), list[Report]()
    if not needless():
        job.working_folder.mkdir(parents=True, exist_ok=True)
        with (
            tempfile.TemporaryDirectory(dir=job.working_folder) as scratch,
            open_engine(job.fitted(*allowance), Path(scratch, "cold"), ignore, threaded=True) as engine,
        ):
            engine.load((base.table, read_state(base.folder)))
            if next(engine.train_share(start, share, needless, reports.append)) == share.end:
                with publishing_once(result) as draft:
                    draft.mkdir()
                    Deltas(draft).write(engine.rows, base.table, engine.pool)
                    write_state(draft, engine.state)
                    (draft / _REPORT).write_bytes(msgspec.json.encode(Report.total(reports)))
    return msgspec.json.decode((result / _REPORT).read_bytes(), type=Report)


def merge_rows(start: int, stop: int, parts: Sequence[int], base: Base, replicas: int, merged: Base) -> None:
    bounds, rows = np.array(parts, np.int64), base.rows
    for first, last in rows.bands(start, stop):
        band = rows.read(first, last)
        sums, squares = np.zeros_like(band), np.zeros((len(band), len(parts) - 1), np.float32)
        for replica in range(replicas):
            deltas = Deltas(base.result(replica)).read(first // band_rows(band.shape[1], base.dim), band.shape[1])
            kernels.deltas.accumulate(sums, squares, bounds, *deltas)
        kernels.deltas.apply(band, sums, squares, bounds)
        merged.table.write(first, band)
    sync(merged.table.file(start))


def merge_states(job: Job, base: Base, replicas: int, merged: Base, end: Position) -> float:
    """Their mean, adjusted to the merged rows. Return the sparsity."""
    state, sums = read_state(base.folder), dict[str, Array]()
    for replica in range(replicas):
        for name, values in read_state(base.result(replica)).items():
            sums[name] = sums.get(name, 0) + values.astype(np.float64)
    for name, values in state.items():
        values[:] = sums[name] / replicas
    job.recipe.mend(state, job.frequencies)
    sample = merged.table.take(job.sampled_words)
    sparsity = job.recipe.adjust(state, sample, np.arange(len(sample)), job.settings.share_done(end), starmap)
    write_state(merged.folder, state)
    return sparsity


def write_snapshot(allowance: Allowance, job: Job, base: Base, epoch: int, folder: Path) -> None:
    threads = job.fitted(*allowance).plan.workers
    with open_pool(threads, (), ignore, threaded=True) as pool, publishing_once(folder) as draft:
        draft_vectors(job, base.rows, read_state(base.folder), pool, epoch, draft)()
