"""The tasks of a cluster's workers. Any of them may run twice, even at once.

Each reads only what no longer changes. Those that give the same bytes every time write in place. The others publish
once, and whoever comes second adopts the first's result.
"""

import tempfile
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import replace
from itertools import starmap
from pathlib import Path

import msgspec
import numpy as np

from streamvec import kernels
from streamvec.events import default_listener
from streamvec.models.rule import Rotation, RoundContext
from streamvec.system.arrays import Array
from streamvec.system.atomic import publishing_once
from streamvec.system.workers.local import open_pool
from streamvec.system.workers.remote import WorkerLimits
from streamvec.training.cluster.base import ROW_BITS, STATE_FILE, Base, Deltas, Quantizer, read_state, write_state
from streamvec.training.loop.exporting import draft_vectors, matrix_in
from streamvec.training.loop.rounds import Assignment
from streamvec.training.loop.supervisor import RoundStats
from streamvec.training.loop.trainer import open_local_trainer
from streamvec.training.paging.table import batch_rows
from streamvec.training.planning.budget import plan_memory
from streamvec.training.planning.job import Job
from streamvec.training.run.checkpoints import Position

_STATS = "stats.json"


def initialize_rows(start: int, stop: int, job: Job, base: Base) -> None:
    base.write_chunk(start, (base.table.initial_rows(*batch, job.seed) for batch in base.table.batches(start, stop)))


def round_rows(start: int, stop: int, base: Base) -> None:
    """Complete a base whose rows are a checkpoint's."""
    base.write_chunk(start, starmap(base.rows.read, base.table.batches(start, stop)), only_rounded=True)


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

    def deltas_of(start: int, stop: int) -> tuple[Array, Array]:
        return deltas.between(rounded.read(start, stop), trainer.table.read_finite(start, stop))

    result, stats, job = base.result(assignment.replica), list[RoundStats](), _fitted(job, limits)
    if assignment.replicas > 1:
        job = replace(job, rule=job.rule.among_replicas())
    rounded = base.rounded.keeping() if keeps_rounded_rows(job, limits.memory) else base.rounded
    if not needless():
        job.working_folder.mkdir(parents=True, exist_ok=True)
        with (
            tempfile.TemporaryDirectory(dir=job.working_folder) as scratch,
            open_local_trainer(job, default_listener, Path(scratch, "cold")) as trainer,
        ):
            trainer.load((rounded, read_state(base.folder)))
            if next(trainer.train_assignment(start, assignment, needless, stats.append)) == assignment.end:
                with publishing_once(result) as draft:
                    draft.mkdir()
                    (deltas := Deltas(draft, job.rule.layout)).write(
                        trainer.pool.map(deltas_of, trainer.table.batches())
                    )
                    write_state(draft, trainer.state.arrays())
                    (draft / _STATS).write_bytes(msgspec.json.encode(RoundStats.total(stats)))
    return msgspec.json.decode((result / _STATS).read_bytes(), type=RoundStats)


def keeps_rounded_rows(job: Job, budget: int) -> bool:
    """Whether a replica has room for the rows that it began with. Otherwise it reads them again to find its deltas."""
    return job.plan.memory + job.plan.words * Quantizer(job.rule.layout, ROW_BITS).record_bytes <= budget


def merge_rows(start: int, stop: int, base: Base, replicas: int, merged: Base) -> None:
    """Write one chunk of the next base. `kernels/merging.py` has the formula."""

    def merge_batch(first: int, last: int) -> Array:
        rows = base.rows.read(first, last)
        sums, squares = np.zeros_like(rows), np.zeros((len(rows), len(bounds) - 1), np.float32)
        for deltas in results:
            kernels.merging.accumulate(sums, squares, bounds, *deltas.read(first // batch_rows(base.rule)))
        kernels.merging.apply(rows, sums, squares, bounds, replicas)
        return rows

    bounds = base.rule.layout.merge_bounds
    results = [Deltas(base.result(replica), base.rule.layout) for replica in range(replicas)]
    merged.write_chunk(start, starmap(merge_batch, base.table.batches(start, stop)))


def fit_rotation(limits: WorkerLimits, job: Job, merged: Base) -> Rotation:
    """The one rotation that all replicas go on from."""
    with open_pool(_fitted(job, limits).plan.workers, (), default_listener, threaded=True) as pool:
        return job.rule.rotation(matrix_in(merged.folder, job, merged.table, pool))


def rotate_rows(start: int, stop: int, merged: Base, function: Callable[[Array], Array], rotated: Base) -> None:
    batches = starmap(merged.table.read_finite, merged.table.batches(start, stop))
    rotated.write_chunk(start, map(function, batches))


def merge_states(job: Job, base: Base, replicas: int, merged: Base, end: Position, rotation: Rotation | None) -> float:
    """Write the next base's state, adjusted to its rows. Return their share of zeros."""
    with ExitStack() as files:  # which read one array at a time
        theirs = [files.enter_context(np.load(base.result(replica) / STATE_FILE)) for replica in range(replicas)]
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
        open_pool(_fitted(job, limits).plan.workers, (), default_listener, threaded=True) as pool,
        publishing_once(folder) as draft,
    ):
        draft_vectors(job, base.table, state, pool, epoch, draft)()
