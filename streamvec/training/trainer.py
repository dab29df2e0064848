"""The round loop of one machine."""

import math
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from itertools import starmap
from pathlib import Path
from typing import NamedTuple

from streamvec.config.units import MIB
from streamvec.events import Listener
from streamvec.models.layout import RunState
from streamvec.models.rule import Moment, Stage
from streamvec.system.arrays import Array, placeholder, spans, widened
from streamvec.training.exporting import dense_matrix, draft_vectors
from streamvec.training.interrupts import Interrupts
from streamvec.training.job import Job
from streamvec.training.metrics import Recorder, RoundStats
from streamvec.training.rounds import Assignment, CorpusSampler, Round
from streamvec.training.run.checkpoints import Position
from streamvec.training.run.rows import DivergedError, InMemory, Mapped, Part, Rows, Source
from streamvec.training.working_set import WorkingSet
from streamvec.workers.local import LocalPool, open_pool
from streamvec.workers.pool import ParallelMap, Pending

_TASK_BATCHES = 8  # of rows, in a task that only copies or converts them


class _StartedRound(NamedTuple):
    round: Round
    losses: list[Pending[tuple[float, int]]]  # each slice's, with its number of predictions
    sparsity: Pending[float]  # from the stage's adjustment


class LocalTrainer:
    """It holds the hot words' rows and the state, and trains them on a pool of workers that share its memory."""

    rows_are_stable = False

    def __init__(self, job: Job, pool: LocalPool) -> None:
        self.job, self.pool = job, pool
        self.working = WorkingSet.allocate(job, pool.shared.allocate)
        self.state, self.text = self.working.state, CorpusSampler.of(job)
        keep = pool.shared.allocate(self.text.keep.shape, "f4")  # so that it does not travel with every task
        keep[:] = self.text.keep
        self.text = replace(self.text, keep=keep)

    @property
    def rows(self) -> Part:
        return Part(InMemory(self.working.rows), self.job.hot)

    def load(self, rows: Source | None, state: dict[str, Array] | None, is_new: bool) -> None:
        prepared = self.pool.submit(self.working.prepare, self.job)
        self.state.load(self.pool.submit(self.job.first_state).result() if state is None else state)
        prepared.result()
        self._fill(partial(self.job.first_rows, rows, is_new))

    def _fill(self, read: Callable[[int, int], Array]) -> None:
        """Set every row to what `read` gives for it."""
        tasks = spans(self.job.hot, _TASK_BATCHES * self.job.batch_rows)
        self.pool.map_all(partial(_write_rows, self.job, read, self.working.rows), tasks)
        self.working.reset_copies()

    def release(self) -> None:
        self.pool.shared.release()

    def draft_snapshot(self, rows: Rows, state: RunState, epoch: int, folder: Path) -> Callable[[], None]:
        return draft_vectors(self.pool, self.job, rows, state, epoch, folder)

    def train(self, start: Position, interrupts: Interrupts, record: Recorder) -> Iterator[Position]:
        position = start
        while position != self.job.settings.end:
            _, end = self.job.stage_at(position)
            position = self.train_rounds(position, Assignment(end), interrupts.pause, record)
            if self.job.begins_stage(position):
                self._begin_stage(position)
            yield position

    def _begin_stage(self, position: Position) -> None:
        """The rows are working copies, so a kill halfway through changing them only goes back to a checkpoint."""
        stage, _ = self.job.stage_at(position)
        with dense_matrix(self.pool, self.job, Rows((self.rows,), self.state.trained)) as matrix:
            change = stage.begin(self.state.model, matrix)
            if change:
                self._fill(Mapped(self.rows.source, change).read)
        self._adjustment(stage, position, self.pool.map)()

    def train_rounds(
        self, start: Position, assignment: Assignment, pause: Callable[[], bool], record: Recorder
    ) -> Position:
        """Train to the end of the epoch or of the assignment, or until `pause` is true. Return where that was."""
        stage, _ = self.job.stage_at(start)
        position, started = start, deque[_StartedRound]()
        while True:
            round = Round.at(position, assignment, self.job)
            position = round.end
            is_last = position.block == 0 or position == assignment.end
            self.text.shards.request_blocks(round.blocks)
            if stage.synchronized:
                with stage.round(self.working.space, self._moment(round.start, self.pool.map)):
                    loss = self._summed(self._start(stage, round, taper=True))
                record(RoundStats(position, *loss, self._adjustment(stage, position, self.pool.map)()))
            else:  # the next round starts while this one ends, so that no worker waits for another
                losses = self._start(stage, round, taper=is_last)
                started.append(_StartedRound(round, losses, self.pool.queue(self._adjustment(stage, position))))
            is_last = is_last or pause()
            while len(started) > (0 if is_last else 1):
                ended = started.popleft()
                record(RoundStats(ended.round.end, *self._summed(ended.losses), ended.sparsity.result()))
            if is_last:
                return position

    def _start(self, stage: Stage, round: Round, taper: bool) -> list[Pending[tuple[float, int]]]:
        train, fraction_done = partial(self.working.train, stage, self.text), self.job.settings.fraction_done
        slices = round.slices(self.pool.size, taper)
        return [self.pool.queue(train, middle.epoch, blocks, fraction_done(middle)) for blocks, middle in slices]

    def _summed(self, losses: list[Pending[tuple[float, int]]]) -> tuple[float, int]:
        """The loss and the predictions of a round, once all its slices have ended."""
        results = [each.result() for each in losses]
        loss, predictions = sum(each[0] for each in results), sum(each[1] for each in results)
        by_chance = (1 + self.working.negatives) * math.log(2) * max(predictions, 100)  # a few may all be hard
        if not loss <= 2 * by_chance:
            raise DivergedError
        return loss, predictions

    def _moment(self, position: Position, parallel_map: ParallelMap) -> Moment:
        return Moment(self.job.hot_frequencies, self.job.settings.fraction_done(position), parallel_map)

    def _adjustment(self, stage: Stage, position: Position, parallel_map: ParallelMap = starmap) -> Callable[[], float]:
        return partial(_adjust, stage, self.working, self.job.sampled_words, self._moment(position, parallel_map))


def _write_rows(job: Job, read: Callable[[int, int], Array], rows: Array, start: int, stop: int) -> None:
    for first, last in job.batches(stop, start):
        rows[first:last] = job.rule.layout.narrowed(read(first, last))


def _adjust(stage: Stage, working: WorkingSet, words: Array, now: Moment) -> float:
    return stage.adjust(working.state.model, widened(working.rows[words]), now)


@contextmanager
def open_local_trainer(job: Job, progress: Listener, threaded: bool = False) -> Iterator[LocalTrainer]:
    """The workers of a cluster's replica are threads, since Dask's cannot fork."""
    shared_bytes = WorkingSet.allocate(job, placeholder).nbytes + 4 * job.hot_frequencies.subsampled_words + MIB
    with open_pool(job.plan.workers, job.kernels, progress, shared_bytes, threaded) as pool:
        yield LocalTrainer(job, pool)
