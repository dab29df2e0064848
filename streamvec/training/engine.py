"""The round loop: take a round from the supply, train on it, finish it, and now and then save."""

import math
import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import Executor
from functools import partial
from itertools import starmap
from pathlib import Path
from typing import NamedTuple

import numpy as np

from streamvec.errors import TimeLimitReached
from streamvec.events import Listener, Notice
from streamvec.models.base import Map
from streamvec.run.checkpoints import Checkpoint, Position, write_checkpoint
from streamvec.run.run import Run
from streamvec.run.tables import Table
from streamvec.stopping import Deadline, deferred_signals
from streamvec.training.cold import Cold, ColdInMemory, ColdOnDisk
from streamvec.training.job import Job
from streamvec.training.meter import Meter
from streamvec.training.order import key
from streamvec.training.rounds import Round
from streamvec.training.rows import DivergedError, Rows
from streamvec.training.snapshotter import Snapshotter
from streamvec.training.staging import Staging
from streamvec.training.supply import Ready, Supply
from streamvec.training.text import Text
from streamvec.training.working_set import WorkingSet
from streamvec.workers.pool import Pending, Pool

_CHECKPOINT_SECONDS = 600
_CHECKPOINT_SPACING = 25  # times the last one's duration, so that by default they take under 4% of the run


class _Running(NamedTuple):
    ready: Ready
    losses: list[Pending[tuple[float, int]]]  # each slice's sum, and its number of predictions
    sparsity: Pending[float] | None  # where the model adjusts itself alongside the last slices


class Engine:
    def __init__(self, job: Job, run: Run, text: Text, pool: Pool, threads: Executor, progress: Listener) -> None:
        """The `threads` do what need not hold the workers up."""
        self.job, self.run, self.text, self.progress = job, run, text, progress
        self.pool, self.threads = pool, threads
        self.recipe, plan = job.recipe, job.plan
        self.working = WorkingSet.allocate(plan, job.recipe, pool.shared)
        pool.run(self.working.prepare_hot, [(job.recipe, job.frequencies)])
        self.rows = Rows(self.working.rows[: plan.hot], self._cold_rows(), job.recipe.dim)
        self.position, self.state, self.seconds = Position(), self.working.state, 0.0
        self.snapshotter = Snapshotter(run, job.recipe, self.rows, self.state, pool, threads)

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
        self.pool.run(self.working.reset_copy, ((worker,) for worker in range(self.job.plan.workers)))
        with self.run.metrics_path.open("ab") as metrics:
            metrics.truncate(min(metrics.tell(), checkpoint.manifest.metrics_bytes if checkpoint else 0))

    def train(self, deadline: Deadline) -> None:
        meter = Meter(self.run, self.pool, self.threads, self.progress, self.position, self.seconds)
        every = self.run.manifest.resources.checkpoint_every
        due = time.monotonic() + (every or _CHECKPOINT_SECONDS)
        staging = Staging(self.working, self.rows.cold) if self.rows.cold else None
        supply = Supply(self.job, self.text, self.working, staging, self.pool, self.threads)
        running = deque[_Running]()
        with deferred_signals() as signals:
            for ready in supply.rounds(self.position):
                running.append(self._start(ready))
                round = ready.round
                ends = round.end.epoch == self.run.manifest.schedule.epochs
                stops = bool(signals) or deadline.left <= 0
                saves = ends or stops or time.monotonic() >= due
                while len(running) > (0 if saves or self._pauses_after(round) else 1):
                    self._complete(running.popleft(), meter)

                self.snapshotter.check()
                if saves or round.end.block == 0:
                    supply.flush()
                if round.end.block == 0:
                    self.snapshotter.take(round.end.epoch)
                if saves:
                    took = self._checkpoint(meter)
                    due = time.monotonic() + (every or max(_CHECKPOINT_SECONDS, _CHECKPOINT_SPACING * took))
                if stops and not ends:
                    saved = f"Saved a checkpoint at {self.run.progress:.1%}. Continue with --resume."
                    if not signals:
                        raise TimeLimitReached(f"Stopped at the time limit. {saved}")
                    self.progress(Notice(saved))
                    break

    def _pauses_after(self, round: Round) -> bool:
        """Otherwise the next round starts while this one ends, and no worker waits for another."""
        return self.recipe.PAUSES or self.rows.cold is not None or round.end.block == 0

    def _start(self, ready: Ready) -> _Running:
        round, working, _ = ready
        epoch, share_done, losses = round.start.epoch, self.run.manifest.share_done, []
        self.recipe.prepare(working.space, self.job.frequencies, share_done(round.start), self.pool.map)
        for first, last in round.slices(self.pool.size, taper=self._pauses_after(round)):
            progress = share_done(Position(epoch, round.start.block + (first + last) // 2))
            job = self.recipe, self.text, epoch, round.blocks[first:last], progress
            losses.append(self.pool.queue(working.train, *job))
        alongside = round.adjusts and not self.recipe.PAUSES
        return _Running(ready, losses, self.pool.queue(self._adjustment(ready), starmap) if alongside else None)

    def _adjustment(self, ready: Ready) -> Callable[[Map], float]:
        sample, progress = ready.working.slots_of(self.job.sampled_words), self.run.manifest.share_done(ready.round.end)
        return partial(self.recipe.adjust, ready.working.space, sample, progress)

    def _complete(self, running: _Running, meter: Meter) -> None:
        (round, working, fetched), losses, adjusted = running
        loss, predictions = map(sum, zip(*(each.result() for each in losses), strict=True))
        coin_tossing = (1 + self.recipe.negatives) * math.log(2) * max(predictions, 100)  # a few may all be hard
        if not loss <= 2 * coin_tossing:
            raise DivergedError
        self.recipe.finish(working.space, self.pool.map)
        sparsity = None
        if round.adjusts:
            sparsity = adjusted.result() if adjusted else self._adjustment(running.ready)(self.pool.map)
        self.position = round.end
        meter.record(self.position, loss, predictions, fetched, sparsity)

    def _checkpoint(self, meter: Meter) -> float:
        """Return the seconds that it took."""

        def fill(table: Table) -> dict[Path, str]:
            files = dict(self.pool.map(self.rows.save_chunk, ((*chunk, table) for chunk in table.chunks())))
            self.snapshotter.wait()  # a run that resumes from here would not write it again
            return files

        began = meter.seconds
        write_checkpoint(self.run.checkpoints, self.rows.shape, fill, self.state, self.position, began, meter.sync())
        meter.write_line(checkpoint_seconds=(took := meter.seconds - began))
        return took

    def _each_band(self, task: Callable[..., None], *arguments: object) -> None:
        self.pool.run(task, ((*band, *arguments) for band in self.rows.bands()))
