"""The round loop of one machine."""

import math
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from itertools import starmap
from pathlib import Path

import numpy as np

from streamvec.config.units import MIB
from streamvec.events import Listener
from streamvec.models.rule import RoundContext
from streamvec.system.arrays import Array, placeholder, spans
from streamvec.system.workers.local import LocalPool, open_pool
from streamvec.system.workers.pool import ParallelMap, Pending
from streamvec.training.loop.exporting import dense_matrix, draft_vectors
from streamvec.training.loop.prefetching import Prefetcher, ReadyRound
from streamvec.training.loop.rounds import Assignment, CorpusSampler
from streamvec.training.loop.supervisor import Interrupts, Recorder, RoundStats
from streamvec.training.loop.working_set import WorkingSet
from streamvec.training.paging.cold import ColdInMemory, ColdOnDisk, ColdRows
from streamvec.training.paging.table import DivergedError, ParameterTable, RowSource, batch_rows
from streamvec.training.planning.job import Job
from streamvec.training.run.checkpoints import Position

# A round, each of its slices' loss and predictions, and its share of zeros if it adjusts alongside the last slices.
_StartedRound = tuple[ReadyRound, list[Pending[tuple[float, int]]], Pending[float] | None]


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
        self._journal_rows = job.plan.journal_rows

    @property
    def table(self) -> ParameterTable:
        return ParameterTable(self.working.rows[: self.job.plan.hot], self.cold, self.rule)

    def load(self, saved: tuple[RowSource, dict[str, Array]] | None) -> None:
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

    def train(self, start: Position, interrupts: Interrupts, record: Recorder) -> Iterator[Position]:
        position, rotation = start, self.job.rotation
        while position != self.job.settings.end:
            assignment = Assignment(self.job.next_stop(position))
            for position in self.train_assignment(position, assignment, interrupts.pause, record):  # noqa: B020
                if position == rotation:
                    self._rotate(position)
                yield position

    def _rotate(self, position: Position) -> None:
        """End the dense start. The rows are working copies, so a kill halfway only goes back to a checkpoint."""
        table, tasks = self.table, spans(self.table.words, 16 * batch_rows(self.rule))
        with dense_matrix(self.job, table, self.pool, self.job.output / "working") as matrix:
            (rotation := self.rule.rotation(matrix)).seed(self.state)
            self.pool.map_all(table.transform, ((*span, rotation.rows) for span in tasks))
        self.working.reset_copies()
        sample = table.take(self.job.sampled_words)
        self.rule.adjust(self.state, sample, np.arange(len(sample)), self._context(position, starmap))

    def train_assignment(
        self, start: Position, assignment: Assignment, pause: Callable[[], bool], record: Recorder
    ) -> Iterator[Position]:
        """Yield after each epoch and whenever `pause` is true, with all training ended and every row in the table."""
        position = start
        while position != assignment.end:
            position, pauses = self._train_rounds(position, assignment, pause, record)
            if pauses:
                yield position

    def _train_rounds(
        self, start: Position, assignment: Assignment, pause: Callable[[], bool], record: Recorder
    ) -> tuple[Position, bool]:
        """Train on the rounds of one `Prefetcher`. Return where they ended, and whether that is a place to yield."""
        job = replace(self.job, plan=self.job.plan.with_journal(self._journal_rows))
        prefetcher = Prefetcher(
            job, self.text, start, assignment, self.working, self.cold, self.pool, self.threads, pause
        )
        started, used = deque[_StartedRound](), 0
        for ready in prefetcher.rounds():
            is_last = ready.round.end.block == 0 or ready.round.end == assignment.end
            # With no barrier, the next round starts while this one ends, and no worker waits for another.
            barrier = is_last or self.rule.needs.barrier or self.cold is not None
            started.append(self._start(ready, barrier))
            pauses, used = is_last or pause(), used + len(ready.round.cold)
            while len(started) > (0 if barrier or pauses else 1):
                record(self._end(started.popleft()))
            if pauses:
                break
        prefetcher.finish()
        # What is planned beyond a checkpoint is wasted, so plan only twice as much as was trained before this one.
        self._journal_rows = 2 * used if pauses and not is_last else self.job.plan.journal_rows
        return ready.round.end, pauses

    def _start(self, ready: ReadyRound, barrier: bool) -> _StartedRound:
        round, working, _ = ready
        fraction_done, losses = self.job.settings.fraction_done, []
        self.rule.begin_round(working.space, self._context(round.start, self.pool.map))
        train = partial(working.train, self.rule, self.text, round.start.epoch)
        for first, last in round.slices(self.pool.size, taper=barrier):
            blocks, middle = round.blocks[first:last], fraction_done(round.position((first + last) // 2))
            losses.append(self.pool.queue(train, blocks, middle))
        alongside = round.adjusts and not self.rule.needs.barrier
        return ready, losses, self.pool.queue(self._adjustment(ready, starmap)) if alongside else None

    def _context(self, position: Position, parallel_map: ParallelMap) -> RoundContext:
        return RoundContext(self.job.frequencies, self.job.settings.fraction_done(position), parallel_map)

    def _adjustment(self, ready: ReadyRound, parallel_map: ParallelMap) -> Callable[[], float]:
        sample, now = ready.working.slots_of(self.job.sampled_words), self._context(ready.round.end, parallel_map)
        return partial(self.rule.adjust, self.state, ready.working.rows, sample, now)

    def _end(self, started: _StartedRound) -> RoundStats:
        (round, working, fetched), losses, adjusted = started
        loss, predictions = map(sum, zip(*(each.result() for each in losses), strict=True))
        by_chance = (1 + self.rule.sampling.negatives) * math.log(2) * max(predictions, 100)  # a few may all be hard
        if not loss <= 2 * by_chance:
            raise DivergedError
        self.rule.end_round(working.space, self._context(round.start, self.pool.map))
        sparsity = None
        if round.adjusts:
            sparsity = adjusted.result() if adjusted else self._adjustment(started[0], self.pool.map)()
        return RoundStats(round.end, loss, predictions, fetched, sparsity)


@contextmanager
def open_local_trainer(job: Job, progress: Listener, folder: Path | None = None) -> Iterator[LocalTrainer]:
    """A cluster's replica names a `folder` for its cold rows. Its workers are threads, since Dask's cannot fork."""
    plan = job.plan
    cold = (plan.words - plan.hot) * job.rule.layout.row_bytes * plan.cold_in_memory
    shared_bytes = WorkingSet.allocate(job, placeholder).nbytes + cold + 4 * job.frequencies.subsampled_words + MIB
    with (
        open_pool(plan.workers, job.rule.needs.kernels, progress, shared_bytes, threaded=bool(folder)) as pool,
        ThreadPoolExecutor(2) as threads,
    ):
        yield LocalTrainer(job, pool, threads, folder or job.working_folder)
