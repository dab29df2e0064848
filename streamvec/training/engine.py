"""The round loop: plan, gather, train, finish, scatter. When every row is hot, gather and scatter are empty."""

import math
import time
from collections.abc import Callable, Iterator
from functools import partial
from operator import call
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
from streamvec.training.cold import Cold, ColdInMemory, ColdOnDisk
from streamvec.training.job import Job
from streamvec.training.meter import Meter
from streamvec.training.order import key
from streamvec.training.rounds import Round, plan_round
from streamvec.training.rows import DivergedError, Rows
from streamvec.training.text import Text
from streamvec.training.working_set import WorkingSet
from streamvec.workers.pool import Pool

_Task = Callable[[], Any]
_CHECKPOINT_SECONDS = 600
_CHECKPOINT_SPACING = 25  # times the last one's duration, so that by default they take under 4% of the run


class Engine:
    def __init__(self, job: Job, run: Run, text: Text, pool: Pool, progress: Listener) -> None:
        self.job, self.run, self.text, self.pool, self.progress = job, run, text, pool, progress
        self.recipe, plan = job.recipe, job.plan
        self.working = WorkingSet.allocate(plan, job.recipe, pool.shared)
        pool.run(self.working.prepare_hot, [(job.recipe, job.frequencies)])
        self.rows = Rows(self.working.rows[: plan.hot], self._cold_rows(), job.recipe.dim)
        samples = min(job.recipe.sampled_rows, plan.words)
        self.sampled = ((np.arange(samples) + 0.5) * plan.words / samples).astype(np.uint32)
        self.position, self.state, self.seconds = Position(), self.working.state, 0.0

    def _cold_rows(self) -> Cold | None:
        plan = self.job.plan
        shape = plan.words - plan.hot, self.recipe.width
        if not plan.spare:
            return None
        if plan.cold_in_memory:
            return ColdInMemory(self.pool.shared.allocate(shape, "f4"))
        return ColdOnDisk.create(self.job.working_folder, *shape)

    def load(self, checkpoint: Checkpoint | None) -> None:
        if checkpoint is None:
            self._each_band(self.rows.initialize, self.recipe, self.text.seed)
            random = np.random.default_rng(key(self.text.seed, "state"))
            self.pool.run(self.recipe.initialize_state, [(self.state, self.job.frequencies, random)])
        else:
            self._each_band(self.rows.restore, checkpoint.rows())
            self.position, self.seconds = checkpoint.manifest.position, checkpoint.manifest.seconds
            for name, values in checkpoint.state().items():
                self.state[name][:] = values
        with self.run.metrics_path.open("ab") as metrics:
            metrics.truncate(min(metrics.tell(), checkpoint.manifest.metrics_bytes if checkpoint else 0))

    def train(self, deadline: Deadline) -> None:
        meter = Meter(self.run, self.pool.pids, self.progress, self.position, self.seconds)
        every = self.run.manifest.resources.checkpoint_every
        due = time.monotonic() + (every or _CHECKPOINT_SECONDS)
        with deferred_signals() as signals:
            upcoming = self._plan(self.position)
            while round := upcoming:
                # The next round is planned early, so that the disk fetches its rows while this one trains.
                upcoming = self._plan(round.end)
                working = self._gather(round)
                loss, predictions = self._train(round, working, upcoming)
                sparsity = self._finish(round, working)
                self._scatter(working)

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

    def _requests(self, round: Round) -> Iterator[_Task]:
        yield partial(self.text.shards.request_blocks, round.blocks)
        if self.rows.cold:
            shares = np.array_split(round.cold - self.working.hot, self.pool.size)
            yield from (partial(self.rows.cold.request, share) for share in shares)

    def _gather(self, round: Round) -> WorkingSet:
        if self.rows.cold is None:
            return self.working
        return self.working.gather(round, self.rows.cold, self.recipe, self.job.frequencies, self.pool)

    def _train(self, round: Round, working: WorkingSet, upcoming: Round | None) -> tuple[float, int]:
        """Return the summed loss and the number of predictions."""
        epoch, share_done = round.start.epoch, self.run.manifest.share_done
        self.recipe.prepare(working.space, self.job.frequencies, share_done(round.start), self.pool.map)
        tasks: list[_Task] = []
        for first, last in round.slices(self.pool.size):
            progress = share_done(Position(epoch, round.start.block + (first + last) // 2))
            tasks.append(partial(working.train, self.recipe, self.text, epoch, round.blocks[first:last], progress))
        # Late, so that a machine short of memory still holds the pages when they are needed.
        middle = len(tasks) // 2
        tasks[middle:middle] = self._requests(upcoming) if upcoming else ()
        loss, predictions = map(sum, zip(*filter(None, self.pool.map(call, zip(tasks))), strict=True))
        coin_tossing = (1 + self.recipe.negatives) * math.log(2) * max(predictions, 100)  # a few may all be hard
        if not loss <= 2 * coin_tossing:
            raise DivergedError
        return loss, predictions

    def _finish(self, round: Round, working: WorkingSet) -> float | None:
        """Return the sparsity, if it was measured."""
        self.recipe.finish(working.space, self.pool.map)
        if not round.adjusts:
            return None
        sample, progress = working.slots_of(self.sampled), self.run.manifest.share_done(round.end)
        return self.recipe.adjust(working.space, sample, progress, self.pool.map)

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
        batches = self._scan(self.recipe.exporter(self.state, self._scan))
        write_snapshot(
            series.path(epoch), epoch, (self.rows.shape[0], self.recipe.dim), batches, self.recipe.extras(self.state)
        )
        if keep := self.run.manifest.resources.keep_snapshots:
            series.keep_last(keep)

    def _scan(self, function: Callable[[Array], Any]) -> Iterator[Any]:
        return self.pool.map(self.rows.apply, ((*band, function) for band in self.rows.bands()))

    def _each_band(self, task: Callable[..., None], *arguments: object) -> None:
        self.pool.run(task, ((*band, *arguments) for band in self.rows.bands()))
