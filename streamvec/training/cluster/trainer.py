"""Training on a cluster. For a sync interval, replicas train apart from one base, and tasks merge them into the next.

Only file names and statistics pass through this process.
"""

import math
import secrets
from collections.abc import Callable, Iterator
from concurrent.futures import Executor
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec

from streamvec.models.layout import RunState
from streamvec.system.arrays import Array
from streamvec.system.atomic import clear
from streamvec.training.cluster import tasks
from streamvec.training.cluster.base import Base, read_state, write_state
from streamvec.training.interrupts import Interrupts
from streamvec.training.job import Job
from streamvec.training.metrics import Recorder, RoundStats
from streamvec.training.rounds import Assignment
from streamvec.training.run.checkpoints import Position
from streamvec.training.run.rows import Mapped, Part, Rows, Source

if TYPE_CHECKING:
    from streamvec.workers.cluster import Cluster

_ALONE_SHARE, _ALONE_BLOCKS = 0.05, 1024  # replicas that all start from noise would each find other dimensions
_CHUNK_BATCHES = 32  # at most; a chunk is one merging task


def default_merges(replicas: int) -> float:
    """About how many a run gets: 13 for two replicas, 37 for four, 112 for sixteen, and 28 more for each doubling."""
    return max(min(12 * replicas - 11, 28 * math.log2(replicas)), 1)


def plan_interval(start: Position, job: Job, replicas: int) -> list[Assignment]:
    """Each replica's blocks up to the next merge. One replica trains alone at the beginning of a run.

    By default, merges come four times as often at the end as at the beginning, whose errors training has time to undo.
    """
    settings, merges, (_, stop) = job.settings, job.config.resources.merges, job.stage_at(start)
    blocks, epochs = settings.corpus.blocks, settings.epochs
    left = (stop.block if stop.epoch == start.epoch else blocks) - start.block
    length = min(math.ceil(_ALONE_SHARE * epochs * blocks), _ALONE_BLOCKS) - (start.epoch * blocks + start.block)
    if length > 0:
        replicas = 1
    elif merges:
        every = max(math.ceil(blocks / merges), replicas)
        length = every - start.block % every
    else:
        merges_per_block = default_merges(replicas) * (0.4 + 1.2 * settings.fraction_done(start)) / (epochs * blocks)
        length = max(math.ceil(left / max(round(left * merges_per_block), 1)), replicas)
    length = min(length, left)
    end, replicas = start.advanced(length, blocks), min(replicas, length)
    return [Assignment(end, replica, replicas) for replica in range(replicas)]


class ClusterTrainer:
    rows_are_stable = True
    base: Base

    def __init__(self, job: Job, pool: "Cluster", sweeper: Executor) -> None:
        """The `sweeper` deletes old bases, which takes as long as a good part of a merge."""
        self.job, self.pool, self.sweeper = job, pool, sweeper
        self.folder = job.output / "working" / secrets.token_hex(4)  # out of reach of an earlier attempt's tasks

    @property
    def rows(self) -> Part:
        return self.base.rows.parts[0]

    @property
    def state(self) -> RunState:
        return self.job.new_state().load(read_state(self.base.folder))

    def _new_base(self, name: str, read: Callable[[int, int], Array]) -> Base:
        """A base with the rows that `read` gives, and no state yet."""
        job = self.job
        chunk = job.batch_rows * min(math.ceil(job.hot / job.batch_rows / (2 * self.pool.size)), _CHUNK_BATCHES)
        base = Base.create(self.folder / name, job.rule.layout, job.hot, chunk)
        self.pool.map_all(partial(tasks.fill_chunk, job, read, base), base.table.chunks())
        return base

    def _go_on_from(self, base: Base) -> None:
        self.sweeper.submit(clear, self.base.folder)
        self.base = base

    def load(self, rows: Source | None, state: dict[str, Array] | None, is_new: bool) -> None:
        self.base = self._new_base("first", partial(self.job.first_rows, rows, is_new))
        state = self.pool.submit(self.job.first_state).result() if state is None else state
        write_state(self.base.folder, self.job.new_state().load(state).arrays())

    def release(self) -> None:
        clear(self.folder)

    def train(self, start: Position, interrupts: Interrupts, record: Recorder) -> Iterator[Position]:
        """A sync interval may be long, so a stop gives up the one under way. But a time limit lets the first end."""
        position, job = start, self.job
        while position != job.settings.end:
            assignments = plan_interval(position, job, job.config.resources.replicas or len(self.pool.await_workers()))
            calls = [(job, self.base, position, assignment) for assignment in assignments]
            gives_up = partial(bool, interrupts.signals) if position == start else interrupts.stop
            stats = self.pool.map_exclusive(tasks.train_replica, calls, gives_up)
            if stats is None:
                self.base.given_up.touch()
                return
            sparsity = self._merge(len(assignments), position, assignments[0].end)
            position = assignments[0].end
            record(msgspec.structs.replace(RoundStats.total(stats), sparsity=sparsity))
            yield position

    def _merge(self, replicas: int, start: Position, end: Position) -> float:
        job = self.job
        merged = self._new_base(f"{end.epoch}-{end.block}", partial(tasks.merged_rows, job, self.base, replicas))
        sparsity = self.pool.submit(tasks.merge_states, job, self.base, replicas, merged, start, end).result()
        self._go_on_from(self._with_stage_begun(merged, end) if job.begins_stage(end) else merged)
        return sparsity

    def _with_stage_begun(self, merged: Base, position: Position) -> Base:
        """A new base, since a task that ran twice would change rows in place twice."""
        [(state, change)] = self.pool.map_exclusive(tasks.begin_stage, [(self.job, merged, position)]) or []
        rows: Source = Mapped(merged.table, change) if change else merged.rows
        begun = self._new_base(f"{merged.folder.name}-begun", rows.read)
        self.pool.submit(tasks.write_adjusted, self.job, state, begun, position, position).result()
        self.sweeper.submit(clear, merged.folder)
        return begun

    def draft_snapshot(self, rows: Rows, state: RunState, epoch: int, folder: Path) -> Callable[[], None]:
        written = self.folder / f"snapshot-{epoch}"
        self.folder.mkdir(parents=True, exist_ok=True)
        self.pool.map_exclusive(tasks.write_snapshot, [(self.job, rows, state, epoch, written)])
        folder.parent.mkdir(exist_ok=True)
        written.rename(folder)
        return lambda: None
