"""The round loop of one machine: take a round from the supply, train on it, and finish it."""

import math
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from itertools import starmap
from pathlib import Path
from typing import ClassVar, NamedTuple

from streamvec.arrays import layout_bytes
from streamvec.events import Listener
from streamvec.models.base import Map, State
from streamvec.run.checkpoints import Position
from streamvec.run.tables import Table
from streamvec.training.cold import Cold, ColdInMemory, ColdOnDisk
from streamvec.training.director import Cues
from streamvec.training.job import Job
from streamvec.training.meter import Report
from streamvec.training.rounds import Share
from streamvec.training.rows import DivergedError, Rows
from streamvec.training.staging import Staging
from streamvec.training.supply import Ready, Supply
from streamvec.training.text import Text
from streamvec.training.vectors import draft_vectors
from streamvec.training.working_set import WorkingSet
from streamvec.units import MIB
from streamvec.workers.local import LocalPool, open_pool
from streamvec.workers.pool import Pending


class _Running(NamedTuple):
    ready: Ready
    losses: list[Pending[tuple[float, int]]]  # each slice's sum, and its number of predictions
    sparsity: Pending[float] | None  # where the model adjusts itself alongside the last slices


class Engine:
    REMOTE: ClassVar[bool] = False

    def __init__(self, job: Job, pool: LocalPool, threads: Executor, folder: Path) -> None:
        """The `threads` move rows and plan, and `folder` is for the cold rows."""
        self.job, self.recipe, self.pool, self.threads, self.folder = job, job.recipe, pool, threads, folder
        self.text = Text.prepare(job.corpus.shards, job.frequencies, job.recipe, job.seed, pool.shared.allocate)
        self.working = WorkingSet.allocate(job.plan, job.recipe, pool.shared)
        self.state = self.working.state
        self.cold: Cold | None = None

    @property
    def rows(self) -> Rows:
        return Rows(self.working.rows[: self.job.plan.hot], self.cold, self.recipe.dim)

    def load(self, saved: tuple[Table, State] | None) -> None:
        self.pool.run(self.working.prepare_hot, [(self.job,)])
        self.cold = self._cold_rows()
        if saved is None:
            self.pool.run(self.rows.initialize, ((*band, self.recipe, self.job.seed) for band in self.rows.bands()))
            self.pool.run(self.job.initialize_state, [(self.state,)])
        else:
            table, state = saved
            self.pool.run(self.rows.restore, ((*band, table) for band in self.rows.bands()))
            for name, values in state.items():
                self.state[name][:] = values
        self.pool.run(self.working.reset_copy, ((worker,) for worker in range(self.job.plan.workers)))

    def _cold_rows(self) -> Cold | None:
        plan = self.job.plan
        shape = plan.words - plan.hot, self.recipe.width
        if not plan.spare:
            return None
        if plan.cold_in_memory:
            return ColdInMemory(self.pool.shared.allocate(shape, "f4"))
        return ColdOnDisk.create(self.folder, *shape)

    def draft_snapshot(self, epoch: int, folder: Path) -> Callable[[], None]:
        return draft_vectors(self.job, self.rows, self.state, self.pool, epoch, folder)

    def train(self, start: Position, cues: Cues, record: Callable[[Report], None]) -> Iterator[Position]:
        return self.train_share(start, Share(self.job.settings.end), cues.pause, record)

    def train_share(
        self, start: Position, share: Share, pause: Callable[[], bool], record: Callable[[Report], None]
    ) -> Iterator[Position]:
        staging = Staging(self.working, self.cold) if self.cold else None
        supply = Supply(self.job, self.text, share, self.working, staging, self.pool, self.threads)
        running = deque[_Running]()
        for ready in supply.rounds(start):
            ends = ready.round.end.block == 0 or ready.round.end == share.end
            # Otherwise the next round starts while this one ends, and no worker waits for another.
            meets = ends or self.recipe.PAUSES or self.cold is not None
            running.append(self._start(ready, meets))
            settles = ends or pause()
            while len(running) > (0 if meets or settles else 1):
                record(self._complete(running.popleft()))
            if settles:
                supply.flush()
                yield ready.round.end

    def _start(self, ready: Ready, taper: bool) -> _Running:
        round, working, _ = ready
        share_done, losses = self.job.settings.share_done, []
        self.recipe.prepare(working.space, self.job.frequencies, share_done(round.start), self.pool.map)
        for first, last in round.slices(self.pool.size, taper):
            job = self.recipe, self.text, round.start.epoch, round.blocks[first:last]
            losses.append(self.pool.queue(working.train, *job, share_done(round.position((first + last) // 2))))
        alongside = round.adjusts and not self.recipe.PAUSES
        return _Running(ready, losses, self.pool.queue(self._adjustment(ready), starmap) if alongside else None)

    def _adjustment(self, ready: Ready) -> Callable[[Map], float]:
        sample, progress = ready.working.slots_of(self.job.sampled_words), self.job.settings.share_done(ready.round.end)
        return partial(self.recipe.adjust, self.state, ready.working.rows, sample, progress)

    def _complete(self, running: _Running) -> Report:
        (round, working, fetched), losses, adjusted = running
        loss, predictions = map(sum, zip(*(each.result() for each in losses), strict=True))
        coin_tossing = (1 + self.recipe.negatives) * math.log(2) * max(predictions, 100)  # a few may all be hard
        if not loss <= 2 * coin_tossing:
            raise DivergedError
        self.recipe.finish(working.space, self.pool.map)
        sparsity = None
        if round.adjusts:
            sparsity = adjusted.result() if adjusted else self._adjustment(running.ready)(self.pool.map)
        return Report(round.end, loss, predictions, fetched, sparsity)


@contextmanager
def open_engine(job: Job, folder: Path, progress: Listener, threaded: bool = False) -> Iterator[Engine]:
    plan = job.plan
    cold = (plan.words - plan.hot) * plan.row_bytes * plan.cold_in_memory
    working = sum(map(layout_bytes, WorkingSet.layouts(plan, job.recipe)))
    shared_bytes = working + cold + 4 * job.frequencies.subsampled_words + MIB
    with (
        open_pool(plan.workers, job.recipe.KERNELS, progress, shared_bytes, threaded) as pool,
        ThreadPoolExecutor(2) as threads,
    ):
        yield Engine(job, pool, threads, folder)
