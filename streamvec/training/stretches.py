"""Training on a cluster. In a stretch, replicas train apart from one base, and tasks merge them into the next.

Only file names and reports pass through this process.
"""

import math
import secrets
from collections.abc import Callable, Iterator
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar

import msgspec

from streamvec import manifest
from streamvec.atomic import clear, resolved
from streamvec.errors import StreamvecError
from streamvec.events import Listener
from streamvec.models.base import State
from streamvec.run.checkpoints import Position
from streamvec.run.folder import RunManifest
from streamvec.run.tables import Table
from streamvec.stopping import Deadline
from streamvec.training import replicas
from streamvec.training.director import Cues
from streamvec.training.disk import require_disk, require_scratch
from streamvec.training.job import Job
from streamvec.training.meter import Report
from streamvec.training.plan import task_memory
from streamvec.training.replicas import Base
from streamvec.training.rounds import Share
from streamvec.training.rows import Rows, band_rows
from streamvec.workers.terms import Terms

if TYPE_CHECKING:
    from streamvec.workers.cluster import Cluster

_ALONE_SHARE, _ALONE_BLOCKS = 0.05, 1024  # replicas that all start from noise would each find other dimensions
_CHUNK_BANDS = 32  # at most; a chunk is one merging task


def default_merges(replicas: int, epochs: int) -> int:
    """In an epoch. A whole run gets 10 for two replicas, 50 for four, and 25 more for each doubling."""
    return math.ceil(min(20 * replicas - 30, 25 * math.log2(replicas)) / epochs) if replicas > 1 else 1


def plan_stretch(start: Position, settings: RunManifest, replicas: int) -> list[Share]:
    blocks, epochs = settings.corpus.blocks, settings.schedule.epochs
    length = min(math.ceil(_ALONE_SHARE * epochs * blocks), _ALONE_BLOCKS) - (start.epoch * blocks + start.block)
    if length > 0:
        replicas = 1
    else:
        every = max(math.ceil(blocks / (settings.resources.merges or default_merges(replicas, epochs))), replicas)
        length = every - start.block % every
    length = min(length, blocks - start.block)
    end, replicas = start.advanced(length, blocks), min(replicas, length)
    return [Share(end, replica, replicas) for replica in range(replicas)]


class Stretches:
    REMOTE: ClassVar[bool] = True
    base: Base

    def __init__(self, job: Job, pool: "Cluster", sweeper: Executor) -> None:
        """The `sweeper` deletes old bases, which takes as long as a good part of a merge."""
        self.job, self.pool, self.sweeper = job, pool, sweeper
        self.folder = job.output / "working" / secrets.token_hex(4)  # out of reach of an earlier attempt's tasks

    @property
    def rows(self) -> Rows:
        return self.base.rows

    @property
    def state(self) -> State:
        return replicas.read_state(self.base.folder)

    def _new_base(self, name: str) -> Base:
        recipe, words, folder = self.job.recipe, self.job.plan.words, self.folder / name
        band = band_rows(recipe.width, recipe.dim)
        chunk = band * min(math.ceil(words / band / (2 * self.pool.size)), _CHUNK_BANDS)
        return Base(folder, Table(folder / "rows", (0, recipe.width), "<f4", chunk).grown(words), recipe.dim)

    def load(self, saved: tuple[Table, State] | None) -> None:
        if saved is None:
            self.base = base = self._new_base("first")
            self.pool.run(replicas.initialize_rows, ((*chunk, self.job, base) for chunk in base.table.chunks()))
            self.pool.run(replicas.initialize_state, [(self.job, base)])
        else:
            table, state = saved
            self.base = Base(self.folder / "first", replace(table, path=table.path.absolute()), self.job.recipe.dim)
            self.base.folder.mkdir(parents=True)
            replicas.write_state(self.base.folder, state)

    def train(self, start: Position, cues: Cues, record: Callable[[Report], None]) -> Iterator[Position]:
        """A stretch may be long, so a stop gives up the one under way. But a time limit lets the first end."""
        position, self.pool.signals = start, cues.signals
        while position != self.job.settings.end:
            shares = plan_stretch(position, self.job.settings, self.job.replicas or len(self.pool.await_workers()))
            jobs = [(self.job, self.base, position, share) for share in shares]
            gives_up = partial(bool, cues.signals) if position == start else cues.stop
            if (reports := self.pool.spread(replicas.train_replica, jobs, gives_up)) is None:
                self.base.given_up.touch()
                return
            position = shares[0].end
            record(msgspec.structs.replace(Report.total(reports), sparsity=self._merge(len(shares), position)))
            yield position

    def _merge(self, count: int, end: Position) -> float:
        base, merged = self.base, self._new_base(f"{end.epoch}-{end.block}")
        jobs = ((*chunk, self.job.recipe.parts, base, count, merged) for chunk in merged.table.chunks())
        self.pool.run(replicas.merge_rows, jobs)
        [sparsity] = self.pool.run(replicas.merge_states, [(self.job, base, count, merged, end)])
        self.base = merged
        self.sweeper.submit(clear, base.folder)
        return sparsity

    def draft_snapshot(self, epoch: int, folder: Path) -> Callable[[], None]:
        written = self.folder / f"snapshot-{epoch}"
        self.pool.spread(replicas.write_snapshot, [(self.job, self.base, epoch, written)])
        folder.parent.mkdir(exist_ok=True)
        written.rename(folder)
        return lambda: None


@contextmanager
def open_stretches(job: Job, address: str, deadline: Deadline, progress: Listener) -> Iterator[Stretches]:
    from streamvec.workers.cluster import open_cluster  # late, because Dask is an extra

    job = replace(job, output=resolved(job.output), resumed=None, old=None)
    terms = Terms(job.settings.resources.memory, task_memory, (*job.recipe.KERNELS, "deltas"))
    terms = terms.seeing(job.corpus.path / manifest.NAME)
    with open_cluster(address, job.output, terms, job.replicas, deadline, progress) as cluster:
        for worker, outcome in cluster.everywhere(require_scratch, job).items():
            if isinstance(outcome, StreamvecError):
                raise StreamvecError(f"On the Dask worker {worker}, {outcome}")
        require_disk(job, job.replicas or len(cluster.await_workers()))
        cluster.everywhere(clear, job.working_folder)  # what killed workers left on their own disks
        with ThreadPoolExecutor(1) as sweeper:
            yield Stretches(job, cluster, sweeper)
        with suppress(StreamvecError):
            cluster.everywhere(clear, job.working_folder)
