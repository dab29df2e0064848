"""The tasks of a cluster's workers. Any of them may run twice, even at once.

Each reads only what no longer changes. Those that give the same bytes every time write in place. The others publish
once, and whoever comes second adopts the first's result.
"""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from itertools import starmap
from pathlib import Path

import msgspec
import numpy as np

from streamvec import kernels
from streamvec.events import default_listener
from streamvec.models.layout import RunState
from streamvec.models.rule import Moment
from streamvec.sparsifying.matrix import RowMap
from streamvec.system.arrays import Array
from streamvec.system.atomic import publishing_once
from streamvec.training.budget import Budget
from streamvec.training.cluster.base import ROW_BITS, STATE_FILE, Base, Deltas, Quantizer, read_state, write_state
from streamvec.training.exporting import draft_vectors, matrix_in
from streamvec.training.job import Job
from streamvec.training.metrics import RoundStats
from streamvec.training.request import STEPS, with_steps_times
from streamvec.training.rounds import Assignment, CachedShards
from streamvec.training.run.checkpoints import Position
from streamvec.training.run.rows import Rows
from streamvec.training.trainer import open_local_trainer
from streamvec.workers.local import open_pool
from streamvec.workers.pool import Pool
from streamvec.workers.remote import WorkerLimits

_STATS = "stats.json"


def fill_chunk(job: Job, read: Callable[[int, int], Array], base: Base, start: int, stop: int) -> None:
    base.write_chunk(start, starmap(read, job.batches(stop, start)))


def _fitted(job: Job, limits: WorkerLimits) -> Job:
    """The job with a memory plan for the worker that runs it."""
    budget = Budget(job.rule, job.frequencies, job.settings.corpus.blocks, limits.memory)
    return replace(job, plan=budget.plan(None, job.hot, job.hot, limits.threads))


@contextmanager
def _threads(job: Job, limits: WorkerLimits) -> Iterator[Pool]:
    with open_pool(_fitted(job, limits).plan.workers, (), default_listener, threaded=True) as pool:
        yield pool


def among_replicas(job: Job) -> Job:
    """Merges average much of the replicas' moves, so default steps are larger. A warm start keeps to its parent's."""
    if job.config.parent or set(STEPS) & set(job.config.given):
        return job
    return job.with_settings(config=with_steps_times(job.config, job.rule.REPLICA_STEP))


def train_replica(limits: WorkerLimits, job: Job, base: Base, start: Position, assignment: Assignment) -> RoundStats:
    """Train on this replica's blocks as one machine would, and publish its deltas and its state."""

    def needless() -> bool:
        return result.exists() or base.given_up.exists() or not base.folder.exists()

    def deltas_of(start: int, stop: int) -> tuple[Array, Array]:
        return deltas.between(rounded.read(start, stop), Rows((trainer.rows,)).read(start, stop))

    result, stats, job = base.result(assignment.replica), list[RoundStats](), _fitted(job, limits)
    if assignment.replicas > 1:
        job = among_replicas(job)
    rounded = base.rounded.keeping() if keeps_rounded_rows(job, limits.memory) else base.rounded
    if not needless():
        with open_local_trainer(job, default_listener, threaded=True) as trainer:
            if job.scratch_folder:
                cached = CachedShards.in_folder(job.corpus.shards, job.scratch_folder)
                trainer.text = replace(trainer.text, shards=cached)
            trainer.load(rounded, read_state(base.folder), is_new=False)
            if trainer.train_rounds(start, assignment, needless, stats.append) == assignment.end:
                with publishing_once(result) as draft:
                    draft.mkdir()
                    deltas = Deltas(draft, job.rule.layout)
                    deltas.write(trainer.pool.map(deltas_of, job.batches(job.hot)))
                    write_state(draft, trainer.state.arrays())
                    (draft / _STATS).write_bytes(msgspec.json.encode(RoundStats.total(stats)))
    return msgspec.json.decode((result / _STATS).read_bytes(), type=RoundStats)


def keeps_rounded_rows(job: Job, budget: int) -> bool:
    """Whether a replica has room for the rows that it began with. Otherwise it reads them again to find its deltas."""
    return job.plan.memory + job.hot * Quantizer(job.rule.layout, ROW_BITS).record_bytes <= budget


def merged_rows(job: Job, base: Base, replicas: int, start: int, stop: int) -> Array:
    """One batch of the next base's rows. `kernels/merging.py` has the formula."""
    layout, rows = job.rule.layout, base.rows.read(start, stop)
    sums, squares = np.zeros_like(rows), np.zeros((len(rows), len(layout.merge_bounds) - 1), np.float32)
    for replica in range(replicas):
        moved, deltas = Deltas(base.result(replica), layout).read(start // job.batch_rows)
        kernels.merging.accumulate(sums, squares, layout.merge_bounds, moved, deltas)
    kernels.merging.apply(rows, sums, squares, layout.merge_bounds, replicas)
    return rows


def merge_states(job: Job, base: Base, replicas: int, merged: Base, start: Position, end: Position) -> float:
    """Write the next base's state, after an interval from `start` to `end`. Return its rows' share of zeros."""
    state = job.new_state()
    with ExitStack() as files:  # which read one array at a time
        state.merge([files.enter_context(np.load(base.result(replica) / STATE_FILE)) for replica in range(replicas)])
    return write_adjusted(job, state, merged, start, end)


def write_adjusted(job: Job, state: RunState, base: Base, start: Position, end: Position) -> float:
    """Write a base's state, once the stage that trains from `start` has adjusted it to the rows."""
    stage, _ = job.stage_at(start)
    now = Moment(job.hot_frequencies, job.settings.fraction_done(end), starmap)
    sparsity = stage.adjust(state.model, base.rows.take(job.sampled_words), now)
    write_state(base.folder, state.arrays())
    return sparsity


def begin_stage(limits: WorkerLimits, job: Job, base: Base, position: Position) -> tuple[RunState, RowMap | None]:
    """The state and the change of rows, such as a rotation, that all replicas go on from."""
    state, (stage, _) = job.new_state().load(read_state(base.folder)), job.stage_at(position)
    with _threads(job, limits) as pool:
        matrix = matrix_in(base.folder, pool, job, replace(base.rows, trained=state.trained))
        return state, stage.begin(state.model, matrix)


def write_snapshot(limits: WorkerLimits, job: Job, rows: Rows, state: RunState, epoch: int, folder: Path) -> None:
    with _threads(job, limits) as pool, publishing_once(folder) as draft:
        draft_vectors(pool, job, rows, state, epoch, draft)()
