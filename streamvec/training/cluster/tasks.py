"""The tasks of a cluster's workers. Any of them may run twice, even at once.

Each reads only what no longer changes. Those that give the same bytes every time write in place. The others publish
once, and whoever comes second adopts the first's result.
"""

import tempfile
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, replace
from itertools import starmap
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from streamvec import kernels
from streamvec.events import ignore
from streamvec.files.arrays import Array, ArrayFile
from streamvec.files.atomic import publishing_once, sync
from streamvec.models.rule import Rotation, RoundContext, Rule
from streamvec.run.checkpoints import Position
from streamvec.run.tables import Table
from streamvec.training.loop.exporting import draft_vectors, matrix_in
from streamvec.training.loop.rounds import Assignment
from streamvec.training.loop.supervisor import RoundStats
from streamvec.training.loop.trainer import open_local_trainer
from streamvec.training.paging.table import ParameterTable, batch_rows
from streamvec.training.planning.budget import plan_memory
from streamvec.training.planning.job import Job
from streamvec.workers.local import open_pool
from streamvec.workers.pool import Pool
from streamvec.workers.remote import WorkerLimits

_STATE, _STATS = "state.npz", "stats.json"


@dataclass(frozen=True)
class Base:
    """The rows and the state that all replicas start a sync interval from. Their results go into its folder."""

    folder: Path
    rows: Table
    rule: Rule[Any]

    @property
    def table(self) -> ParameterTable:
        return ParameterTable.on_disk(self.rows, self.rule)

    @property
    def given_up(self) -> Path:
        """The sign for replicas to stop, since Dask cannot interrupt a task."""
        return self.folder / "given-up"

    def result(self, replica: int) -> Path:
        return self.folder / f"replica-{replica}"


def read_state(folder: Path) -> dict[str, Array]:
    with np.load(folder / _STATE) as arrays:
        return dict(arrays)


def write_state(folder: Path, arrays: dict[str, Array]) -> None:
    with publishing_once(folder / _STATE) as draft:
        np.savez(draft, **arrays)  # type: ignore[arg-type]


def initialize_rows(start: int, stop: int, job: Job, base: Base) -> None:
    for batch in base.table.batches(start, stop):
        base.table.initialize(*batch, job.seed)
    sync(base.rows.file(start))


def initialize_state(job: Job, base: Base) -> None:
    job.initialize_state(state := job.new_state())
    write_state(base.folder, state.arrays())


def _fitted(job: Job, limits: WorkerLimits) -> Job:
    """The job with a memory plan for the worker that runs it. A sync interval is too short for a journal."""
    sizes = job.settings.corpus.blocks, None, limits.memory, limits.threads
    return replace(job, plan=plan_memory(job.rule, job.frequencies, *sizes, journaled=False))


def train_replica(limits: WorkerLimits, job: Job, base: Base, start: Position, assignment: Assignment) -> RoundStats:
    """Train on this replica's blocks as one machine would, and publish its deltas and its state."""

    def needless() -> bool:
        return result.exists() or base.given_up.exists() or not base.folder.exists()

    result, stats = base.result(assignment.replica), list[RoundStats]()
    if not needless():
        job.working_folder.mkdir(parents=True, exist_ok=True)
        with (
            tempfile.TemporaryDirectory(dir=job.working_folder) as scratch,
            open_local_trainer(_fitted(job, limits), ignore, Path(scratch, "cold")) as trainer,
        ):
            trainer.load((base.rows, read_state(base.folder)))
            if next(trainer.train_assignment(start, assignment, needless, stats.append)) == assignment.end:
                with publishing_once(result) as draft:
                    draft.mkdir()
                    _write_deltas(draft, trainer.table, base.rows, trainer.pool)
                    write_state(draft, trainer.state.arrays())
                    (draft / _STATS).write_bytes(msgspec.json.encode(RoundStats.total(stats)))
    return msgspec.json.decode((result / _STATS).read_bytes(), type=RoundStats)


def _delta_files(folder: Path) -> list[ArrayFile]:
    """Where each batch starts among the rows that moved, their places in their batches, and how far they moved."""
    return [
        ArrayFile(folder / f"{name}.npy", dtype)
        for name, dtype in (("starts", "<i8"), ("places", "<u4"), ("deltas", "<u2"))
    ]


def _write_deltas(folder: Path, table: ParameterTable, base: Table, pool: Pool) -> None:
    def difference(start: int, stop: int) -> tuple[Array, Array]:
        return kernels.merging.difference(np.ascontiguousarray(table.read_finite(start, stop)), base.read(start, stop))

    (starts, places, values), sizes = _delta_files(folder), [0]
    for moved, deltas in pool.map(difference, table.batches()):
        places.append(moved)
        values.append(deltas.ravel())
        sizes.append(len(moved))
    starts.append(np.cumsum(sizes))


def merge_rows(start: int, stop: int, base: Base, replicas: int, merged: Base) -> None:
    """Write one chunk of the next base. `kernels/merging.py` has the formula."""
    bounds, width = base.rule.layout.merge_bounds, base.rule.layout.width
    for first, last in base.table.batches(start, stop):
        rows, batch = base.rows.read(first, last), first // batch_rows(base.rule)
        sums, squares = np.zeros_like(rows), np.zeros((len(rows), len(bounds) - 1), np.float32)
        for starts, places, values in map(_delta_files, map(base.result, range(replicas))):
            a, b = starts.read(batch, batch + 2).tolist()
            deltas = values.read(a * width, b * width).reshape(-1, width)
            kernels.merging.accumulate(sums, squares, bounds, places.read(a, b), deltas)
        kernels.merging.apply(rows, sums, squares, bounds)
        merged.rows.write(first, rows)
    sync(merged.rows.file(start))


def fit_rotation(limits: WorkerLimits, job: Job, merged: Base) -> Rotation:
    """The one rotation that all replicas go on from."""
    with open_pool(_fitted(job, limits).plan.workers, (), ignore, threaded=True) as pool:
        return job.rule.rotation(matrix_in(merged.folder, job, merged.table, pool))


def rotate_rows(start: int, stop: int, merged: Base, function: Callable[[Array], Array], rotated: Base) -> None:
    merged.table.transform(start, stop, function, rotated.table)
    sync(rotated.rows.file(start))


def merge_states(job: Job, base: Base, replicas: int, merged: Base, end: Position, rotation: Rotation | None) -> float:
    """Write the next base's state, adjusted to its rows. Return their share of zeros."""
    with ExitStack() as files:  # which read one array at a time
        theirs = [files.enter_context(np.load(base.result(replica) / _STATE)) for replica in range(replicas)]
        (state := job.new_state()).merge(theirs)
    job.rule.after_merge(state, job.frequencies)
    if rotation:
        rotation.seed(state)
    sample, now = (
        merged.rows.take(job.sampled_words),
        RoundContext(job.frequencies, job.settings.fraction_done(end), starmap),
    )
    sparsity = job.rule.adjust(state, sample, np.arange(len(sample)), now)
    write_state(merged.folder, state.arrays())
    return sparsity


def write_snapshot(limits: WorkerLimits, job: Job, base: Base, epoch: int, folder: Path) -> None:
    state = job.new_state().load(read_state(base.folder))
    with (
        open_pool(_fitted(job, limits).plan.workers, (), ignore, threaded=True) as pool,
        publishing_once(folder) as draft,
    ):
        draft_vectors(job, base.table, state, pool, epoch, draft)()
