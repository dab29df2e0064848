"""What goes on around the rounds, on one machine or a cluster: snapshots, checkpoints, the cold words and stopping."""

from collections.abc import Callable, Iterator
from concurrent.futures import Executor, Future
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from itertools import starmap
from pathlib import Path
from typing import Protocol

from streamvec.errors import TimeLimitReached, WorkersLostError
from streamvec.events import Listener, Notice
from streamvec.models.layout import RunState
from streamvec.system import locks
from streamvec.system.arrays import Array
from streamvec.system.atomic import clear, hidden_sibling, publish
from streamvec.system.stopping import Deadline, deferred_signals
from streamvec.training.cold.stage import ColdStage
from streamvec.training.exporting import all_rows
from streamvec.training.interrupts import Interrupts
from streamvec.training.job import Job
from streamvec.training.metrics import MetricsLog, Recorder, RoundStats
from streamvec.training.run.checkpoints import Checkpoint, Position, WarmStart, write_checkpoint
from streamvec.training.run.rows import DivergedError, Part, Rows, Source
from streamvec.training.run.run import Run
from streamvec.training.run.tables import Table
from streamvec.workers.pool import ParallelMap, Pool


class Trainer(Protocol):
    # Whether the rows stay as they were last yielded while training goes on. A checkpoint then needs no worker.
    rows_are_stable: bool

    @property
    def pool(self) -> Pool: ...

    @property
    def rows(self) -> Part:
        """The hot words'."""

    @property
    def state(self) -> RunState: ...

    def load(self, rows: Source | None, state: dict[str, Array] | None, is_new: bool) -> None:
        """Take these rows and this state, or else the initial ones. `Job.first_rows` says what `is_new` does."""

    def train(self, start: Position, interrupts: Interrupts, record: Recorder) -> Iterator[Position]:
        """Yield where the rows and the state can be saved: after each epoch at least, and soon after an interrupt."""

    def draft_snapshot(self, rows: Rows, state: RunState, epoch: int, folder: Path) -> Callable[[], None]:
        """Export the vectors. Return the function that completes the folder, during which training may go on."""

    def release(self) -> None:
        """Free the rows and the state, once a checkpoint holds them for good."""


@dataclass
class Supervisor:
    run: Run
    job: Job
    trainer: Trainer
    threads: Executor  # for what need not hold the workers up
    progress: Listener
    advice: str  # on how to continue after a stop
    _publishing: Future[None] | None = None

    def finish(self, checkpoint: Checkpoint | None, deadline: Deadline) -> None:
        """From the checkpoint or the beginning: train the hot words, fit the cold ones, and write the last snapshot."""
        with deferred_signals() as signals:
            interrupts = Interrupts(signals, deadline, self.job.config.resources.checkpoint_every)
            interrupts.saved()
            self.trainer.pool.signals = signals
            try:
                last = self._train(checkpoint, interrupts)
                parts = last and self._with_cold_words(last, interrupts, has_trained=last is not checkpoint)
            except DivergedError:
                if not signals:  # otherwise the signal ends the command, and no smaller step is tried
                    raise
                return
            if not last or not parts or signals:
                self._report_stop(bool(signals))
                return
        self._draft_snapshot(parts, self.job.new_state().load(last.state()), self.job.settings.epochs)()
        self.run.update_manifest(is_finished=True)

    def _report_stop(self, by_signal: bool) -> None:
        done = self.run.progress
        message = f"Saved a checkpoint at {done:.1%}." if done else "Nothing is saved yet."
        if not by_signal:
            raise TimeLimitReached(f"Stopped at the time limit. {message}")
        self.progress(Notice(f"{message} {self.advice}"))

    def _train(self, checkpoint: Checkpoint | None, interrupts: Interrupts) -> Checkpoint | None:
        """Train the hot words. Return the last checkpoint, or None after a stop."""

        def record(stats: RoundStats) -> None:
            metrics.record(stats)
            if self._publishing and self._publishing.done():  # it may have failed
                self._await_snapshot()

        trainer, end = self.trainer, self.job.settings.end
        if checkpoint and checkpoint.manifest.position == end:
            return checkpoint
        metrics = self._load(checkpoint)
        saved = position = checkpoint.manifest.position if checkpoint else Position()
        try:
            for position in trainer.train(saved, interrupts, record):
                if position == end:
                    break
                if position.block == 0 and not self.job.settings.predates_rotation(position.epoch):
                    publish_it = self._draft_snapshot([trainer.rows], trainer.state, position.epoch)
                    self._publishing = self.threads.submit(publish_it)
                if interrupts.stop():
                    break
                if interrupts.pause():
                    interrupts.saved(self._checkpoint(position, metrics, trainer.pool.map))
                    saved = position
            if position != saved:
                alone = interrupts.signals and trainer.rows_are_stable  # the signal may have reached the workers too
                self._checkpoint(position, metrics, starmap if alone else trainer.pool.map)
        except (WorkersLostError, TimeLimitReached):
            if trainer.rows_are_stable and position != saved:
                self._checkpoint(position, metrics, starmap)
            if not (trainer.rows_are_stable and interrupts.stop()):
                raise
            return None
        return self.run.checkpoint(self.run.checkpoints.numbers()[-1]) if position == end else None

    def _load(self, checkpoint: Checkpoint | None) -> MetricsLog:
        about = checkpoint and checkpoint.manifest
        with self.run.metrics_path.open("ab") as file:
            file.truncate(min(file.tell(), about.metrics_bytes if about else 0))
        if checkpoint:
            self.trainer.load(Rows((checkpoint.rows(),)), checkpoint.state(), is_new=isinstance(checkpoint, WarmStart))
        else:
            self.trainer.load(None, None, is_new=True)
        position, seconds = (about.position, about.seconds) if about else (Position(), 0.0)
        return MetricsLog(self.run, self.trainer.pool, self.threads, self.progress, position, seconds)

    def _with_cold_words(self, last: Checkpoint, interrupts: Interrupts, has_trained: bool) -> list[Part] | None:
        """The rows of all the words that the run trains, or None after a stop."""
        self.trainer.release()
        hot = last.hot_rows(self.job.hot)
        if self.job.hot == self.job.words:
            return [hot]
        if interrupts.signals or (has_trained and interrupts.stop()):  # a time limit lets each command do something
            return None
        try:
            cold = ColdStage(self.run, self.job, last, self.trainer.pool, self.progress).fit(interrupts)
        except (WorkersLostError, TimeLimitReached):
            if not interrupts.stop():
                raise
            return None
        return cold and [hot, cold]

    def _draft_snapshot(self, parts: list[Part], state: RunState, epoch: int) -> Callable[[], None]:
        """Return the function that publishes it."""

        def publish_it() -> None:
            # A command may be reading this epoch's snapshot from an earlier attempt, which then stays.
            with suppress(locks.InUseError), locks.replacing(folder):
                complete()
                publish(draft, folder)
            clear(draft)
            if self.job.config.resources.keep_snapshots:
                self.run.snapshots.keep_last(self.job.config.resources.keep_snapshots)

        self._await_snapshot()
        self.job.corpus.require_unchanged()
        folder = self.run.snapshots.path(epoch)
        draft = hidden_sibling(folder, "draft")
        rows = all_rows(self.job.rule, parts, state, self.run.warm_start(), epoch / self.job.settings.epochs)
        complete = self.trainer.draft_snapshot(rows, state, epoch, draft)
        return publish_it

    def _await_snapshot(self) -> None:
        if self._publishing:
            self._publishing.result()

    def _checkpoint(self, position: Position, metrics: MetricsLog, parallel_map: ParallelMap) -> float:
        """Write one, and return the seconds that it took."""

        def fill(table: Table) -> dict[Path, str]:
            files = dict(parallel_map(partial(_save_chunk, self.job, rows, table), table.chunks()))
            self._await_snapshot()  # a run that resumes from here would not write it again
            return files

        self.job.corpus.require_unchanged()
        began = metrics.seconds
        state, layout, checkpoints = self.trainer.state, self.job.rule.layout, self.run.checkpoints
        # Only at the end is it known that a word will never have a context.
        rows = Rows((self.trainer.rows,), state.trained if position == self.job.settings.end else None)
        checkpoints.keep_last(1)  # first, so that the disk never holds three
        folder = checkpoints.path(max(checkpoints.numbers(), default=0) + 1)
        facts = {"position": position, "seconds": began, "metrics_bytes": metrics.sync()}
        write_checkpoint(folder, (rows.words, layout.width), layout.dtype.str, fill, state.arrays(), **facts)
        seconds = metrics.seconds - began
        metrics.write_line(checkpoint_seconds=seconds)
        return seconds


def _save_chunk(job: Job, rows: Rows, table: Table, start: int, stop: int) -> tuple[Path, str]:
    for first, last in job.batches(stop, start):
        table.write(first, job.rule.layout.narrowed(rows.read(first, last)))
    return table.finish_chunk(start)
