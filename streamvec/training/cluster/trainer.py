"""Training on a cluster. For a sync interval, replicas train apart from one base, and tasks merge them into the next.

Only file names and statistics pass through this process.
"""

import math
import secrets
from collections.abc import Callable, Iterator
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec

from streamvec.config.training import Resources
from streamvec.errors import StreamvecError
from streamvec.events import Listener
from streamvec.models.layout import State
from streamvec.system import manifest
from streamvec.system.atomic import clear, resolved
from streamvec.system.stopping import Deadline
from streamvec.system.workers.pool import memory_budget
from streamvec.system.workers.remote import Requirements, require_address
from streamvec.training.cluster import tasks
from streamvec.training.cluster.base import DELTA_BITS, ROW_BITS, Base, Quantizer, read_state, write_state
from streamvec.training.loop.rounds import Assignment
from streamvec.training.loop.supervisor import Interrupts, Recorder, RoundStats, Saved, Trainer
from streamvec.training.paging.table import ParameterTable, batch_rows
from streamvec.training.planning.budget import task_memory
from streamvec.training.planning.job import Fitted, Job, Planner
from streamvec.training.planning.resources import OneMachine, require_room, require_scratch
from streamvec.training.run.checkpoints import Position
from streamvec.training.run.tables import Table

if TYPE_CHECKING:
    from streamvec.system.workers.cluster import Cluster

_ALONE_SHARE, _ALONE_BLOCKS = 0.05, 1024  # replicas that all start from noise would each find other dimensions
_CHUNK_BATCHES = 32  # at most; a chunk is one merging task


def default_merges(replicas: int) -> float:
    """About how many a run gets: 13 for two replicas, 37 for four, 112 for sixteen, and 28 more for each doubling."""
    return max(min(12 * replicas - 11, 28 * math.log2(replicas)), 1)


def plan_interval(start: Position, job: Job, replicas: int) -> list[Assignment]:
    """Each replica's blocks up to the next merge. One replica trains alone at the beginning of a run.

    By default, merges come four times as often at the end as at the beginning, whose errors training has time to undo.
    """
    settings, stop = job.settings, job.next_stop(start)
    blocks, epochs = settings.corpus.blocks, settings.schedule.epochs
    left = (stop.block if stop.epoch == start.epoch else blocks) - start.block
    length = min(math.ceil(_ALONE_SHARE * epochs * blocks), _ALONE_BLOCKS) - (start.epoch * blocks + start.block)
    if length > 0:
        replicas = 1
    elif settings.resources.merges:
        every = max(math.ceil(blocks / settings.resources.merges), replicas)
        length = every - start.block % every
    else:
        merges_per_block = default_merges(replicas) * (0.4 + 1.2 * settings.fraction_done(start)) / (epochs * blocks)
        length = max(math.ceil(left / max(round(left * merges_per_block), 1)), replicas)
    end, replicas = start.advanced(length := min(length, left), blocks), min(replicas, length)
    return [Assignment(end, replica, replicas) for replica in range(replicas)]


class ClusterTrainer:
    table_is_stable = True
    base: Base

    def __init__(self, job: Job, pool: "Cluster", sweeper: Executor) -> None:
        """The `sweeper` deletes old bases, which takes as long as a good part of a merge."""
        self.job, self.pool, self.sweeper = job, pool, sweeper
        self.folder = job.output / "working" / secrets.token_hex(4)  # out of reach of an earlier attempt's tasks

    @property
    def table(self) -> ParameterTable:
        return self.base.table

    @property
    def state(self) -> State:
        return self.job.new_state().load(read_state(self.base.folder))

    def _new_base(self, name: str, rows: Table | None = None) -> Base:
        rule, words = self.job.rule, self.job.plan.words
        chunk = batch_rows(rule) * min(math.ceil(words / batch_rows(rule) / (2 * self.pool.size)), _CHUNK_BATCHES)
        return Base.create(self.folder / name, rule, words, chunk, rows)

    def load(self, saved: Saved | None) -> None:
        self.base = base = self._new_base("first", saved[0] if saved else None)
        if saved is None:
            self.pool.map_all(tasks.initialize_rows, ((*chunk, self.job, base) for chunk in base.chunks))
            self.pool.map_all(tasks.initialize_state, [(self.job, base)])
        else:
            self.pool.map_all(tasks.round_rows, ((*chunk, base) for chunk in base.chunks))
            write_state(base.folder, saved[1])

    def train(self, start: Position, interrupts: Interrupts, record: Recorder) -> Iterator[Position]:
        """A sync interval may be long, so a stop gives up the one under way. But a time limit lets the first end."""
        position, settings, self.pool.signals = start, self.job.settings, interrupts.signals
        while position != settings.end:
            assignments = plan_interval(
                position, self.job, settings.resources.replicas or len(self.pool.await_workers())
            )
            calls = [(self.job, self.base, position, assignment) for assignment in assignments]
            gives_up = partial(bool, interrupts.signals) if position == start else interrupts.stop
            if (stats := self.pool.map_exclusive(tasks.train_replica, calls, gives_up)) is None:
                self.base.given_up.touch()
                return
            position = assignments[0].end
            record(msgspec.structs.replace(RoundStats.total(stats), sparsity=self._merge(len(assignments), position)))
            yield position

    def _merge(self, replicas: int, end: Position) -> float:
        base, merged = self.base, self._new_base(f"{end.epoch}-{end.block}")
        self.pool.map_all(tasks.merge_rows, ((*chunk, base, replicas, merged) for chunk in merged.chunks))
        rotation, spent = None, [base]
        if end == self.job.rotation:  # into a new base: a task that ran twice would rotate rows in place twice
            [rotation] = self.pool.map_exclusive(tasks.fit_rotation, [(self.job, merged)]) or []
            spent, merged = [base, dense := merged], self._new_base("rotated")
            calls = ((*chunk, dense, rotation.rows, merged) for chunk in merged.chunks)
            self.pool.map_all(tasks.rotate_rows, calls)
        [sparsity] = self.pool.map_all(tasks.merge_states, [(self.job, base, replicas, merged, end, rotation)])
        self.base = merged
        for each in spent:
            self.sweeper.submit(clear, each.folder)
        return sparsity

    def draft_snapshot(self, epoch: int, folder: Path) -> Callable[[], None]:
        written = self.folder / f"snapshot-{epoch}"
        self.pool.map_exclusive(tasks.write_snapshot, [(self.job, self.base, epoch, written)])
        folder.parent.mkdir(exist_ok=True)
        written.rename(folder)
        return lambda: None


@dataclass(frozen=True)
class DaskCluster:
    """What a job needs of a cluster. It has the calls of `OneMachine`, and opens the trainer."""

    address: str
    deadline: Deadline  # which also ends the wait for a worker

    def __post_init__(self) -> None:
        require_address(self.address)

    def fit_resources(self, given: dict[str, Any], recorded: Resources | None, plan_for: Planner) -> Fitted:
        """`--workers` is the number of replicas. The plan is for one thread, and each worker makes its own."""
        wanted = asdict(recorded) if recorded else {}
        if recorded and recorded.workers:  # it last ran on one machine, which is not among these
            wanted |= {"memory": None, "scratch": None}
        wanted |= given | {"workers": None, "replicas": given.get("workers", wanted.get("replicas"))}
        return Resources(**{"memory": None} | wanted), plan_for(1, memory_budget(wanted.get("memory"))).with_journal(0)

    def disk_bytes(self, job: Job, replicas: int = 1) -> dict[str, int]:
        """Beside what one machine needs: two bases, a third to rotate into, and each replica's deltas."""
        parts, replicas = OneMachine().disk_bytes(job), job.settings.resources.replicas or replicas
        working = 0 if job.settings.resources.scratch else replicas * parts["working"]
        rounded, delta = (Quantizer(job.rule.layout, bits).record_bytes for bits in (ROW_BITS, DELTA_BITS))
        row = (2 + bool(job.rotation)) * (job.rule.layout.row_bytes + rounded) + replicas * (delta + 4)
        return parts | {"working": working, "merging": row * job.plan.words}

    def fit_disk(self, job: Job, replicas: int = 1) -> Job:
        require_room(job.output, sum(self.disk_bytes(job, replicas).values()))
        return job

    @contextmanager
    def open_trainer(self, job: Job, progress: Listener) -> Iterator[Trainer]:
        from streamvec.system.workers.cluster import open_cluster  # late, because Dask is an extra

        job, resources = replace(job, output=resolved(job.output), resumed=None, parent=None), job.settings.resources
        needed = Requirements(resources.memory, task_memory, (*job.rule.needs.kernels, "merging", "quantizing"))
        needed = needed.with_file(job.corpus.path / manifest.NAME)
        with open_cluster(self.address, job.output, needed, resources.replicas, self.deadline, progress) as cluster:
            for worker, outcome in cluster.everywhere(require_scratch, job).items():
                if isinstance(outcome, StreamvecError):
                    raise StreamvecError(f"On the Dask worker {worker}, {outcome}")
            self.fit_disk(job, len(cluster.await_workers()))
            cluster.everywhere(clear, job.working_folder)  # what killed workers left on their own disks
            with ThreadPoolExecutor(1) as sweeper:
                yield ClusterTrainer(job, cluster, sweeper)
            with suppress(StreamvecError):
                cluster.everywhere(clear, job.working_folder)
