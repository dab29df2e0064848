"""The round loop: plan, gather, train, finish, scatter. When every row is hot, gather and scatter have nothing to do."""

import math
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import numpy as np

from streamvec.arrays import Array
from streamvec.atomic import sync
from streamvec.errors import TimeLimitReached
from streamvec.events import Listener, Notice
from streamvec.run.checkpoints import Checkpoint, Position, write_checkpoint
from streamvec.run.run import Run
from streamvec.run.snapshots import write_snapshot
from streamvec.run.tables import Table
from streamvec.stopping import Deadline, deferred_signals
from streamvec.store.records import SparseRows
from streamvec.training.job import Job
from streamvec.training.meter import Meter
from streamvec.training.rounds import Round, plan_round
from streamvec.training.rows import DivergedError, Rows
from streamvec.training.text import Text
from streamvec.training.working_set import WorkingSet
from streamvec.workers.pool import Pool

_CHECKPOINT_SECONDS = 600
_CHECKPOINT_SPACING = 25  # times the last one's duration, so that by default they take under 4% of the run


class Engine:
    def __init__(self, job: Job, run: Run, text: Text, pool: Pool, progress: Listener) -> None:
        self.job, self.run, self.text, self.pool, self.progress = job, run, text, pool, progress
        self.recipe, plan = job.recipe, job.plan
        self.working = WorkingSet(*(pool.shared.allocate(*array) for array in WorkingSet.layout(plan, job.recipe)))
        pool.run(self.working.prepare_hot, [(job.recipe, job.frequencies)])
        cold = (
            Table.create(job.working_folder, (plan.words - plan.hot, job.recipe.width), "<f4") if plan.spare else None
        )
        self.rows = Rows(self.working.rows[: plan.hot], cold)
        samples = min(job.recipe.sampled_rows, plan.words)
        self.sampled = ((np.arange(samples) + 0.5) * plan.words / samples).astype(np.uint32)
        self.position, self.state, self.seconds = Position(), job.recipe.initial_state(), 0.0

    def load(self, checkpoint: Checkpoint | None) -> None:
        if checkpoint is None:
            self._each_band(self.rows.initialize, self.recipe, self.text.seed)
        else:
            self._each_band(self.rows.restore, checkpoint.rows())
            self.position, self.seconds = checkpoint.manifest.position, checkpoint.manifest.seconds
            self.state = checkpoint.state()
        with self.run.metrics_path.open("ab") as metrics:
            metrics.truncate(min(metrics.tell(), checkpoint.manifest.metrics_bytes if checkpoint else 0))

    def train(self, deadline: Deadline) -> None:
        meter = Meter(self.run, self.pool.pids, self.progress, self.position, self.seconds)
        every = self.run.manifest.resources.checkpoint_every
        due = time.monotonic() + (every or _CHECKPOINT_SECONDS)
        with deferred_signals() as signals:
            for round in self._rounds():
                meter.record(round.end, *self._train_round(round))
                self.position = round.end
                if self.position.block == 0:
                    self.snapshot()
                finished = self.position.epoch == self.run.manifest.schedule.epochs
                stopping = not finished and (bool(signals) or deadline.left <= 0)
                if finished or stopping or time.monotonic() >= due:
                    began = time.monotonic()
                    self.checkpoint(meter.seconds)
                    took = time.monotonic() - began
                    due = time.monotonic() + (every or max(_CHECKPOINT_SECONDS, _CHECKPOINT_SPACING * took))
                if stopping:
                    saved = f"Saved a checkpoint at {self.run.progress:.1%}. Continue with --resume."
                    if not signals:
                        raise TimeLimitReached(f"Stopped at the time limit. {saved}")
                    self.progress(Notice(saved))
                    break

    def _rounds(self) -> Iterator[Round]:
        """Each round is planned one early, so that the disk fetches its rows while the one before trains."""
        plan = partial(plan_round, text=self.text, plan=self.job.plan, sampled=self.sampled, pool=self.pool)
        epochs = self.run.manifest.schedule.epochs
        upcoming = plan(self.position) if self.position.epoch < epochs else None
        with ThreadPoolExecutor(1) as background:
            while round := upcoming:
                upcoming = plan(round.end) if round.end.epoch < epochs else None
                if self.rows.cold:
                    self.filled = self.working.gather(
                        round, self.rows.cold, self.recipe, self.job.frequencies, self.pool
                    )
                else:
                    self.filled = self.working
                request = background.submit(self._request, upcoming)
                yield round
                request.result()

    def _request(self, round: Round | None) -> None:
        if round:
            self.text.shards.request_blocks(round.blocks)
            if self.rows.cold:
                self.rows.cold.request(round.cold - self.working.hot)

    def _train_round(self, round: Round) -> tuple[float, int, float]:
        """Return the summed loss, the number of positions, and the sparsity."""
        share_done, epoch = self.run.manifest.share_done, round.start.epoch
        jobs = (
            (self.recipe, self.state, self.text, epoch, round.blocks[first:last], progress)
            for first, last in round.slices(self.pool.size)
            for progress in [share_done(Position(epoch, round.start.block + (first + last) // 2))]
        )
        loss, positions = map(sum, zip(*self.pool.map(self.filled.train, jobs), strict=True))
        guessing = (1 + self.recipe.negatives) * math.log(2)
        if not loss <= 2 * guessing * positions:
            raise DivergedError
        sample = self.filled.rows[self.filled.slots_of(self.sampled)]
        self.state, sparsity = self.recipe.finish(sample, self.state, share_done(round.end))
        if self.rows.cold:
            self.filled.scatter(self.rows.cold, self.pool)
        return loss, positions, sparsity

    def checkpoint(self, seconds: float) -> None:
        def fill(table: Table) -> dict[Any, str]:
            return dict(self.pool.map(self.rows.save_chunk, ((*chunk, table) for chunk in table.chunks())))

        sync(self.run.metrics_path)
        metrics_bytes = self.run.metrics_path.stat().st_size
        write_checkpoint(self.run.checkpoints, self.rows.shape, fill, self.state, self.position, seconds, metrics_bytes)

    def snapshot(self) -> None:
        epoch, series = self.position.epoch, self.run.snapshots
        batches = self._scan(partial(_sparse_vectors, self.recipe.exporter(self.state, self._scan)))
        write_snapshot(series.path(epoch), epoch, (self.rows.shape[0], self.recipe.dim), batches)
        if keep := self.run.manifest.resources.keep_snapshots:
            series.keep_last(keep)

    def _scan(self, function: Callable[[Array], Any]) -> Iterator[Any]:
        return self.pool.map(self.rows.apply, ((*band, function) for band in self.rows.bands()))

    def _each_band(self, task: Callable[..., None], *arguments: object) -> None:
        self.pool.run(task, ((*band, *arguments) for band in self.rows.bands()))


def _sparse_vectors(exporter: Callable[[Array], Array], rows: Array) -> SparseRows:
    return SparseRows.from_dense(exporter(rows))
