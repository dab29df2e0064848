"""When to take a snapshot, when to write a checkpoint and when to stop, whatever does the training."""

import time
from collections.abc import Callable, Iterator
from concurrent.futures import Executor, Future
from contextlib import suppress
from dataclasses import dataclass
from itertools import starmap
from pathlib import Path
from typing import ClassVar, Protocol

from streamvec import atomic, locks
from streamvec.atomic import aside, clear
from streamvec.corpus.folder import CorpusFolder
from streamvec.errors import TimeLimitReached, WorkersLostError
from streamvec.events import Listener, Notice
from streamvec.models.base import Map, State
from streamvec.run.checkpoints import Checkpoint, Position, write_checkpoint
from streamvec.run.folder import RunFolder
from streamvec.run.tables import Table
from streamvec.stopping import Deadline, deferred_signals
from streamvec.training.meter import Meter, Report
from streamvec.training.rows import Rows
from streamvec.workers.pool import Pool

_CHECKPOINT_SECONDS = 600
_CHECKPOINT_SPACING = 25  # times the last one's duration, so that by default they take under 4% of the run


@dataclass
class Cues:
    signals: list[int]
    deadline: Deadline
    checkpoint_due: float

    def stop(self) -> bool:
        return bool(self.signals) or self.deadline.left <= 0

    def pause(self) -> bool:
        return self.stop() or time.monotonic() >= self.checkpoint_due


class Trainer(Protocol):
    REMOTE: ClassVar[bool]  # whether a signal may find its workers gone, or frozen

    @property
    def pool(self) -> Pool: ...

    @property
    def rows(self) -> Rows: ...

    @property
    def state(self) -> State: ...

    def load(self, saved: tuple[Table, State] | None) -> None:
        """Take these rows and this state, or else the initial ones."""

    def train(self, start: Position, cues: Cues, record: Callable[[Report], None]) -> Iterator[Position]:
        """Yield where the rows and the state are whole: after each epoch at least, and soon after a cue to pause."""

    def draft_snapshot(self, epoch: int, folder: Path) -> Callable[[], None]:
        """Return the function that completes the folder, during which training may go on."""


class Director:
    def __init__(
        self, run: RunFolder, corpus: CorpusFolder, trainer: Trainer, threads: Executor, progress: Listener, advice: str
    ) -> None:
        """The `threads` do what need not hold the workers up. The `advice` says how to continue after a stop."""
        self.corpus, self.advice = corpus, advice
        self.run, self.trainer, self.threads, self.progress = run, trainer, threads, progress
        self._publishing: Future[None] | None = None

    def finish(self, checkpoint: Checkpoint | None, deadline: Deadline) -> None:
        """Train from the checkpoint, or the beginning, to the end or a stop."""
        position, seconds = Position(), 0.0
        if checkpoint:
            position, seconds = checkpoint.manifest.position, checkpoint.manifest.seconds
        with self.run.metrics_path.open("ab") as metrics:
            metrics.truncate(min(metrics.tell(), checkpoint.manifest.metrics_bytes if checkpoint else 0))
        self.trainer.load((checkpoint.rows(), checkpoint.state()) if checkpoint else None)
        if position == self.run.manifest.end:  # only the last snapshot was lost
            self._draft_snapshot(position.epoch)()
        else:
            meter = Meter(self.run, self.trainer.pool, self.threads, self.progress, position, seconds)
            self._train(position, meter, deadline)

    def _train(self, start: Position, meter: Meter, deadline: Deadline) -> None:
        def record(report: Report) -> None:
            meter.record(report)
            if self._publishing and self._publishing.done():  # it may have failed
                self._await_snapshot()

        every, end, position, saved = self.run.manifest.resources.checkpoint_every, self.run.manifest.end, start, start
        shared = self.trainer.pool.map
        with deferred_signals() as signals:
            cues = Cues(signals, deadline, time.monotonic() + (every or _CHECKPOINT_SECONDS))
            try:
                for position in self.trainer.train(start, cues, record):
                    if position == end:
                        publish_last = self._draft_snapshot(position.epoch)
                    elif position.block == 0:
                        self._publishing = self.threads.submit(self._draft_snapshot(position.epoch))
                    if position == end or cues.stop():
                        break
                    if cues.pause():
                        saved, spacing = position, _CHECKPOINT_SPACING * self._checkpoint(position, meter, shared)
                        cues.checkpoint_due = time.monotonic() + (every or max(_CHECKPOINT_SECONDS, spacing))
                if position != saved:
                    self._checkpoint(position, meter, starmap if signals and self.trainer.REMOTE else shared)
            except (WorkersLostError, TimeLimitReached):
                if position != saved:
                    self._checkpoint(position, meter, starmap)
                if position == end or not cues.stop():
                    raise
            if position == end:  # after its checkpoint, so that a run with this snapshot can always be continued
                publish_last()
                return
            message = f"Saved a checkpoint at {self.run.progress:.1%}."
            if not signals:
                raise TimeLimitReached(f"Stopped at the time limit. {message}")
            self.progress(Notice(f"{message} {self.advice}"))

    def _draft_snapshot(self, epoch: int) -> Callable[[], None]:
        def publish() -> None:
            # A command may be reading this epoch's snapshot from an earlier attempt, which then stays.
            with suppress(locks.InUseError), locks.replacing(folder):
                finish()
                atomic.publish(draft, folder)
            clear(draft)
            if keep := self.run.manifest.resources.keep_snapshots:
                self.run.snapshots.keep_last(keep)

        self._await_snapshot()
        self.corpus.require_unchanged()
        draft = aside(folder := self.run.snapshots.path(epoch), "draft")
        finish = self.trainer.draft_snapshot(epoch, draft)
        return publish

    def _await_snapshot(self) -> None:
        if self._publishing:
            self._publishing.result()

    def _checkpoint(self, position: Position, meter: Meter, run: Map) -> float:
        """Return the seconds that it took. With `starmap`, this process writes it and needs no worker."""

        def fill(table: Table) -> dict[Path, str]:
            files = dict(run(rows.save_chunk, ((*chunk, table) for chunk in table.chunks())))
            self._await_snapshot()  # a run that resumes from here would not write it again
            return files

        self.corpus.require_unchanged()
        began, rows, series = meter.seconds, self.trainer.rows, self.run.checkpoints
        series.keep_last(1)  # first, so that the disk never holds three
        folder = series.path(max(series.numbers(), default=0) + 1)
        write_checkpoint(folder, rows.shape, fill, self.trainer.state, position, began, meter.sync())
        meter.write_line(checkpoint_seconds=(took := meter.seconds - began))
        return took
