"""What goes on around the rounds, on one machine or a cluster: metrics, snapshots, checkpoints and stopping."""

import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor, Future
from contextlib import suppress
from dataclasses import dataclass
from itertools import starmap
from pathlib import Path
from typing import Protocol

import msgspec

from streamvec.corpus.corpus import Corpus
from streamvec.errors import TimeLimitReached, WorkersLostError
from streamvec.events import Listener, Notice, Progress
from streamvec.models.layout import State
from streamvec.system import locks
from streamvec.system.arrays import Array
from streamvec.system.atomic import clear, hidden_sibling, publish, sync
from streamvec.system.stopping import Deadline, deferred_signals
from streamvec.system.workers.pool import ParallelMap, Pool
from streamvec.training.paging.table import DivergedError, ParameterTable
from streamvec.training.run.checkpoints import Checkpoint, Position, write_checkpoint
from streamvec.training.run.run import RunFolder
from streamvec.training.run.tables import Table

_LINE_SECONDS = 2.0
_LINES = 2000  # a long run writes about this many
_CHECKPOINT_SECONDS = 600
_CHECKPOINT_SPACING = 25  # times the last one's duration, so that by default they take under 4% of the run

Saved = tuple[Table, dict[str, Array]]  # a checkpoint's rows, and the arrays of its state


class RoundStats(msgspec.Struct, frozen=True):
    """What one round has done, or several together."""

    end: Position
    loss: float  # summed
    predictions: int
    cold_rows: int  # fetched
    sparsity: float | None  # if it was measured

    @classmethod
    def total(cls, parts: Sequence["RoundStats"]) -> "RoundStats":
        loss, predictions = sum(each.loss for each in parts), sum(each.predictions for each in parts)
        return cls(parts[-1].end, loss, predictions, sum(each.cold_rows for each in parts), parts[-1].sparsity)


Recorder = Callable[[RoundStats], None]


class MetricsLog:
    """Loss, sparsity, speed and memory: to the listener after each round, and to metrics.jsonl now and then."""

    def __init__(
        self, run: RunFolder, pool: Pool, threads: Executor, listener: Listener, position: Position, seconds: float
    ) -> None:
        self._run, self._pool, self._listener = run, pool, listener
        self._began = time.monotonic() - seconds
        self._total = run.manifest.corpus.tokens * run.manifest.schedule.epochs
        self._done = self._words_done(position)
        self._threads = threads
        self._memory = self._measure_memory()
        self._metrics: dict[str, float] = {"memory": self._memory.result()}
        self._start_line()
        listener(Progress("training", self._done, self._total, "words"))

    @property
    def seconds(self) -> float:
        return time.monotonic() - self._began

    def _measure_memory(self) -> Future[int]:
        """Measure in a thread, since it takes milliseconds for each process."""
        return self._threads.submit(self._pool.memory_used)

    def _words_done(self, position: Position) -> int:
        return round(self._run.manifest.fraction_done(position) * self._total)

    def _start_line(self) -> None:
        self._line_began, self._line_done, self._line_busy = self.seconds, self._done, self._pool.busy_seconds
        self._loss, self._predictions, self._cold_rows = 0.0, 0, 0

    def record(self, stats: RoundStats) -> None:
        self._done = self._words_done(stats.end)
        self._loss += stats.loss
        self._predictions += stats.predictions
        self._cold_rows += stats.cold_rows
        self._metrics["loss"] = self._loss / max(self._predictions, 1)
        if stats.sparsity is not None:
            self._metrics["sparsity"] = stats.sparsity
        due = self.seconds - self._line_began >= _LINE_SECONDS and self._done - self._line_done >= self._total / _LINES
        if due or stats.end.block == 0:
            self.write_line()
        self._listener(Progress("training", self._done, self._total, "words", dict(self._metrics)))

    def write_line(self, **extra: float) -> None:
        if self._memory.done():
            self._metrics["memory"], self._memory = self._memory.result(), self._measure_memory()
        line = {
            "progress": self._done / self._total,
            "seconds": round(self.seconds, 3),
            "words_per_second": round((self._done - self._line_done) / (self.seconds - self._line_began)),
            "working_seconds": round((self._pool.busy_seconds - self._line_busy) / self._pool.size, 3),
            "predictions": self._predictions,
            "cold_rows": self._cold_rows,
        }
        with self._run.metrics_path.open("ab") as file:
            file.write(msgspec.json.encode(line | self._metrics | extra) + b"\n")
        self._start_line()

    def sync(self) -> int:
        """Make all that has been recorded durable, and return the file's size."""
        if self._done != self._line_done:
            self.write_line()
        sync(self._run.metrics_path)
        return self._run.metrics_path.stat().st_size


@dataclass
class Interrupts:
    """The reasons for a trainer to hand control back."""

    signals: list[int]
    deadline: Deadline
    checkpoint_due: float

    def stop(self) -> bool:
        return bool(self.signals) or self.deadline.left <= 0

    def pause(self) -> bool:
        return self.stop() or time.monotonic() >= self.checkpoint_due


class Trainer(Protocol):
    # Whether the table stays as it was last yielded while training goes on. A checkpoint then needs no worker.
    table_is_stable: bool

    @property
    def pool(self) -> Pool: ...

    @property
    def table(self) -> ParameterTable: ...

    @property
    def state(self) -> State: ...

    def load(self, saved: Saved | None) -> None:
        """Take these rows and this state, or else the initial ones."""

    def train(self, start: Position, interrupts: Interrupts, record: Recorder) -> Iterator[Position]:
        """Yield where the rows and the state can be saved: after each epoch at least, and soon after an interrupt."""

    def draft_snapshot(self, epoch: int, folder: Path) -> Callable[[], None]:
        """Export the vectors. Return the function that completes the folder, during which training may go on."""


@dataclass
class Supervisor:
    run: RunFolder
    corpus: Corpus
    trainer: Trainer
    threads: Executor  # for what need not hold the workers up
    progress: Listener
    advice: str  # on how to continue after a stop
    _publishing: Future[None] | None = None

    def train(self, checkpoint: Checkpoint | None, deadline: Deadline) -> None:
        """Train from the checkpoint, or the beginning, to the end or a stop."""
        position, seconds = (
            (checkpoint.manifest.position, checkpoint.manifest.seconds) if checkpoint else (Position(), 0.0)
        )
        with self.run.metrics_path.open("ab") as file:
            file.truncate(min(file.tell(), checkpoint.manifest.metrics_bytes if checkpoint else 0))
        self.trainer.load((checkpoint.rows(), checkpoint.state()) if checkpoint else None)
        if position == self.run.manifest.end:  # only the last snapshot was lost
            self._draft_snapshot(position.epoch)()
        else:
            metrics = MetricsLog(self.run, self.trainer.pool, self.threads, self.progress, position, seconds)
            self._train_from(position, metrics, deadline)

    def _train_from(self, start: Position, metrics: MetricsLog, deadline: Deadline) -> None:
        def record(stats: RoundStats) -> None:
            metrics.record(stats)
            if self._publishing and self._publishing.done():  # it may have failed
                self._await_snapshot()

        every, end, position, saved = self.run.manifest.resources.checkpoint_every, self.run.manifest.end, start, start
        by_workers = self.trainer.pool.map
        with deferred_signals() as signals:
            interrupts = Interrupts(signals, deadline, time.monotonic() + (every or _CHECKPOINT_SECONDS))
            try:
                for position in self.trainer.train(start, interrupts, record):
                    if position == end:
                        publish_last = self._draft_snapshot(position.epoch)
                    elif position.block == 0:
                        self._publishing = self.threads.submit(self._draft_snapshot(position.epoch))
                    if position == end or interrupts.stop():
                        break
                    if interrupts.pause():
                        saved, spacing = position, _CHECKPOINT_SPACING * self._checkpoint(position, metrics, by_workers)
                        interrupts.checkpoint_due = time.monotonic() + (every or max(_CHECKPOINT_SECONDS, spacing))
                if position != saved:
                    alone = signals and self.trainer.table_is_stable  # the signal may have reached the workers too
                    self._checkpoint(position, metrics, starmap if alone else by_workers)
            except DivergedError:
                if not signals:  # otherwise the signal ends the command, and no smaller step is tried
                    raise
                return
            except (WorkersLostError, TimeLimitReached):
                if not self.trainer.table_is_stable:
                    raise
                if position != saved:
                    self._checkpoint(position, metrics, starmap)
                if position == end or not interrupts.stop():
                    raise
            if position == end:  # after its checkpoint, so that a run with this snapshot can always be continued
                publish_last()
                return
            message = (
                f"Saved a checkpoint at {done:.1%}." if (done := self.run.fraction_done) else "Nothing is saved yet."
            )
            if not signals:
                raise TimeLimitReached(f"Stopped at the time limit. {message}")
            self.progress(Notice(f"{message} {self.advice}"))

    def _draft_snapshot(self, epoch: int) -> Callable[[], None]:
        """Return the function that publishes it."""

        def publish_it() -> None:
            # A command may be reading this epoch's snapshot from an earlier attempt, which then stays.
            with suppress(locks.InUseError), locks.replacing(folder):
                complete()
                publish(draft, folder)
            clear(draft)
            if keep := self.run.manifest.resources.keep_snapshots:
                self.run.snapshots.keep_last(keep)

        self._await_snapshot()
        self.corpus.require_unchanged()
        draft = hidden_sibling(folder := self.run.snapshots.path(epoch), "draft")
        complete = self.trainer.draft_snapshot(epoch, draft)
        return publish_it

    def _await_snapshot(self) -> None:
        if self._publishing:
            self._publishing.result()

    def _checkpoint(self, position: Position, metrics: MetricsLog, parallel_map: ParallelMap) -> float:
        """Write one, and return the seconds that it took."""

        def fill(rows: Table) -> dict[Path, str]:
            files = dict(parallel_map(table.save_chunk, ((*chunk, rows) for chunk in rows.chunks())))
            self._await_snapshot()  # a run that resumes from here would not write it again
            return files

        self.corpus.require_unchanged()
        began, table, checkpoints = metrics.seconds, self.trainer.table, self.run.checkpoints
        checkpoints.keep_last(1)  # first, so that the disk never holds three
        folder, layout = checkpoints.path(max(checkpoints.numbers(), default=0) + 1), table.rule.layout
        shape, state = (table.words, layout.width), self.trainer.state.arrays()
        write_checkpoint(
            folder, shape, layout.dtype.str, fill, state, position=position, seconds=began, metrics_bytes=metrics.sync()
        )
        metrics.write_line(checkpoint_seconds=(took := metrics.seconds - began))
        return took
