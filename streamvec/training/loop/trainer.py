"""The round loop of one machine: take a round from the prefetcher, train on it, and end it."""

import math
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from itertools import starmap
from pathlib import Path
from typing import NamedTuple

from streamvec.corpus.vocabulary import Vocabulary
from streamvec.events import Listener
from streamvec.files.arrays import placeholder
from streamvec.models.rule import State
from streamvec.options.units import MIB
from streamvec.run.checkpoints import WARM_START_FOLDER, Position, WarmStart
from streamvec.run.snapshots import draft_snapshot
from streamvec.sparsifying.matrix import DenseMatrix
from streamvec.training.loop.metrics import RoundStats
from streamvec.training.loop.prefetching import Prefetcher, ReadyRound
from streamvec.training.loop.rounds import Assignment, CorpusSampler
from streamvec.training.loop.supervisor import Interrupts, Saved
from streamvec.training.loop.working_set import WorkingSet
from streamvec.training.paging.cold import ColdInMemory, ColdOnDisk, ColdRows
from streamvec.training.paging.table import DivergedError, ParameterTable
from streamvec.training.planning.job import Job
from streamvec.training.warm_start.copying import with_inherited
from streamvec.workers.local import LocalPool, open_pool
from streamvec.workers.pool import ParallelMap, Pending, Pool


class _StartedRound(NamedTuple):
    ready: ReadyRound
    losses: list[Pending[tuple[float, int]]]  # each slice's sum, and its number of predictions
    sparsity: Pending[float] | None  # where the rule adjusts itself alongside the last slices


class LocalTrainer:
    """It holds a job's rows and state, and trains them on a pool of workers that share its memory."""

    table_is_stable = False

    def __init__(self, job: Job, pool: LocalPool, threads: Executor, folder: Path) -> None:
        """The `threads` move rows and plan, and `folder` is for the cold rows."""
        self.job, self.rule, self.pool, self.threads, self.folder = job, job.rule, pool, threads, folder
        self.text = CorpusSampler.of(job, pool.shared.allocate)
        self.working = WorkingSet.allocate(job, pool.shared.allocate)
        self.state = self.working.state
        self.cold: ColdRows | None = None

    @property
    def table(self) -> ParameterTable:
        return ParameterTable(self.working.rows[: self.job.plan.hot], self.cold, self.rule)

    def load(self, saved: Saved | None) -> None:
        plan, layout = self.job.plan, self.rule.layout
        self.pool.map_all(self.working.prepare_hot, [(self.job,)])
        if plan.spare and plan.cold_in_memory:
            self.cold = ColdInMemory(self.pool.shared.allocate((plan.words - plan.hot, layout.width), layout.dtype))
        elif plan.spare:
            self.cold = ColdOnDisk.create(self.folder, plan.words - plan.hot, layout)
        if saved is None:
            self.pool.map_all(self.table.initialize, ((*batch, self.job.seed) for batch in self.table.batches()))
            self.pool.map_all(self.job.initialize_state, [(self.state,)])
        else:
            self.pool.map_all(self.table.restore, ((*batch, saved[0]) for batch in self.table.batches()))
            self.state.load(saved[1])
        self.working.reset_copies()

    def draft_snapshot(self, epoch: int, folder: Path) -> Callable[[], None]:
        return draft_vectors(self.job, self.table, self.state, self.pool, epoch, folder)

    def train(
        self, start: Position, interrupts: Interrupts, record: Callable[[RoundStats], None]
    ) -> Iterator[Position]:
        return self.train_assignment(start, Assignment(self.job.settings.end), interrupts.pause, record)

    def train_assignment(
        self, start: Position, assignment: Assignment, pause: Callable[[], bool], record: Callable[[RoundStats], None]
    ) -> Iterator[Position]:
        """Yield after each epoch and whenever `pause` is true, with all training ended and every row in the table."""
        prefetcher = Prefetcher(self.job, self.text, assignment, self.working, self.cold, self.pool, self.threads)
        started = deque[_StartedRound]()
        for ready in prefetcher.rounds(start):
            is_last = ready.round.end.block == 0 or ready.round.end == assignment.end
            # With no barrier, the next round starts while this one ends, and no worker waits for another.
            barrier = is_last or self.rule.needs.barrier or self.cold is not None
            started.append(self._start(ready, barrier))
            yields = is_last or pause()
            while len(started) > (0 if barrier or yields else 1):
                record(self._end(started.popleft()))
            if yields:
                prefetcher.flush()
                yield ready.round.end

    def _start(self, ready: ReadyRound, barrier: bool) -> _StartedRound:
        round, working, _ = ready
        fraction_done, losses = self.job.settings.fraction_done, []
        self.rule.begin_round(working.space, self.job.frequencies, fraction_done(round.start), self.pool.map)
        for first, last in round.slices(self.pool.size, taper=barrier):
            blocks, middle = round.blocks[first:last], fraction_done(round.position((first + last) // 2))
            losses.append(self.pool.queue(working.train, self.rule, self.text, round.start.epoch, blocks, middle))
        alongside = round.adjusts and not self.rule.needs.barrier
        return _StartedRound(ready, losses, self.pool.queue(self._adjustment(ready), starmap) if alongside else None)

    def _adjustment(self, ready: ReadyRound) -> Callable[[ParallelMap], float]:
        sample, fraction_done = ready.working.slots_of(self.job.sampled_words), self.job.settings.fraction_done
        return partial(self.rule.adjust, self.state, ready.working.rows, sample, fraction_done(ready.round.end))

    def _end(self, started: _StartedRound) -> RoundStats:
        (round, working, fetched), losses, adjusted = started
        loss, predictions = map(sum, zip(*(each.result() for each in losses), strict=True))
        by_chance = (1 + self.rule.sampling.negatives) * math.log(2) * max(predictions, 100)  # a few may all be hard
        if not loss <= 2 * by_chance:
            raise DivergedError
        self.rule.end_round(working.space, self.pool.map)
        sparsity = None
        if round.adjusts:
            sparsity = adjusted.result() if adjusted else self._adjustment(started.ready)(self.pool.map)
        return RoundStats(round.end, loss, predictions, fetched, sparsity)


@contextmanager
def open_local_trainer(job: Job, folder: Path, progress: Listener, threaded: bool = False) -> Iterator[LocalTrainer]:
    plan = job.plan
    cold = (plan.words - plan.hot) * job.rule.layout.row_bytes * plan.cold_in_memory
    shared_bytes = WorkingSet.allocate(job, placeholder).nbytes + cold + 4 * job.frequencies.subsampled_words + MIB
    with (
        open_pool(plan.workers, job.rule.needs.kernels, progress, shared_bytes, threaded) as pool,
        ThreadPoolExecutor(2) as threads,
    ):
        yield LocalTrainer(job, pool, threads, folder)


def draft_vectors(
    job: Job, table: ParameterTable, state: State, pool: Pool, epoch: int, folder: Path
) -> Callable[[], None]:
    """Export the rows to a snapshot, and return the function that completes it. Only the last is fitted to all rows."""
    start, epochs = (
        WarmStart(job.output / WARM_START_FOLDER) if job.settings.parent else None,
        job.settings.schedule.epochs,
    )
    table, vocabulary = with_inherited(table, start, state, epoch / epochs), Vocabulary(job.output / "vocabulary")
    matrix = DenseMatrix(table.read_finite, vocabulary, list(table.batches()), partial(pool.map, queued=True))
    exporter = job.rule.exporter(state, matrix if epoch == epochs else matrix.sample())
    arrays = {name: values.copy() for name, values in job.rule.snapshot_arrays(state).items()}
    return draft_snapshot(folder, epoch, (table.words, job.rule.dim), matrix.scan(exporter), arrays)
