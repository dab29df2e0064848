"""The round loop: plan, gather, train, finish, scatter. When every row is hot, gather and scatter are empty."""

import math
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from streamvec.arrays import Array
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
        with deferred_signals() as signals, ThreadPoolExecutor(1) as background:
            upcoming = self._plan(self.position)
            while round := upcoming:
                # The next round is planned early, so that the disk fetches its rows while this one trains.
                upcoming = self._plan(round.end)
                working = self._gather(round)
                request = background.submit(self._request, upcoming)
                loss, predictions = self._train(round, working)
                sparsity = self._finish(round, working)
                self._scatter(working)
                request.result()

                self.position = round.end
                meter.record(self.position, loss, predictions, len(round.cold), sparsity)
                if self.position.block == 0:
                    self.snapshot()
                if not upcoming or signals or deadline.left <= 0 or time.monotonic() >= due:
                    took = self._checkpoint(meter)
                    due = time.monotonic() + (every or max(_CHECKPOINT_SECONDS, _CHECKPOINT_SPACING * took))
                    if upcoming and (signals or deadline.left <= 0):
                        saved = f"Saved a checkpoint at {self.run.progress:.1%}. Continue with --resume."
                        if not signals:
                            raise TimeLimitReached(f"Stopped at the time limit. {saved}")
                        self.progress(Notice(saved))
                        break

    def _plan(self, start: Position) -> Round | None:
        if start.epoch == self.run.manifest.schedule.epochs:
            return None
        return plan_round(start, self.text, self.job.plan, self.sampled, self.pool)

    def _request(self, round: Round | None) -> None:
        if round:
            self.text.shards.request_blocks(round.blocks)
            if self.rows.cold:
                self.rows.cold.request(round.cold - self.working.hot)

    def _gather(self, round: Round) -> WorkingSet:
        if self.rows.cold is None:
            return self.working
        return self.working.gather(round, self.rows.cold, self.recipe, self.job.frequencies, self.pool)

    def _train(self, round: Round, working: WorkingSet) -> tuple[float, int]:
        """Return the summed loss and the number of predictions."""
        epoch, jobs = round.start.epoch, []
        for first, last in round.slices(self.pool.size):
            progress = self.run.manifest.share_done(Position(epoch, round.start.block + (first + last) // 2))
            jobs.append((self.recipe, self.state, self.text, epoch, round.blocks[first:last], progress))
        loss, predictions = map(sum, zip(*self.pool.map(working.train, jobs), strict=True))
        coin_tossing = (1 + self.recipe.negatives) * math.log(2) * max(predictions, 100)  # a few may all be hard
        if not loss <= 2 * coin_tossing:
            raise DivergedError
        return loss, predictions

    def _finish(self, round: Round, working: WorkingSet) -> float:
        sample = working.rows[working.slots_of(self.sampled)]
        self.state, sparsity = self.recipe.finish(sample, self.state, self.run.manifest.share_done(round.end))
        return sparsity

    def _scatter(self, working: WorkingSet) -> None:
        if self.rows.cold:
            working.scatter(self.rows.cold, self.pool)

    def _checkpoint(self, meter: Meter) -> float:
        """Return the seconds that it took."""

        def fill(table: Table) -> dict[Path, str]:
            return dict(self.pool.map(self.rows.save_chunk, ((*chunk, table) for chunk in table.chunks())))

        began = meter.seconds
        write_checkpoint(self.run.checkpoints, self.rows.shape, fill, self.state, self.position, began, meter.sync())
        meter.write_line(checkpoint_seconds=(took := meter.seconds - began))
        return took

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
