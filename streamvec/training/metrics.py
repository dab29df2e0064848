"""What training reports as it goes: to the listener after each round, and to the run's metrics.jsonl now and then."""

import time
from collections.abc import Callable, Sequence
from concurrent.futures import Executor, Future

import msgspec

from streamvec.events import Listener, Progress
from streamvec.system.atomic import sync
from streamvec.training.run.checkpoints import Position
from streamvec.training.run.run import Run
from streamvec.workers.pool import Pool

_LINE_SECONDS = 2.0
_LINES = 2000  # a long run writes about this many


class RoundStats(msgspec.Struct, frozen=True):
    """What one round has done, or several together."""

    end: Position
    loss: float  # summed
    predictions: int
    sparsity: float

    @classmethod
    def total(cls, parts: Sequence["RoundStats"]) -> "RoundStats":
        loss, predictions = sum(each.loss for each in parts), sum(each.predictions for each in parts)
        return cls(parts[-1].end, loss, predictions, parts[-1].sparsity)


Recorder = Callable[[RoundStats], None]


class MetricsLog:
    """Loss, sparsity, speed and memory."""

    def __init__(
        self, run: Run, pool: Pool, threads: Executor, listener: Listener, position: Position, seconds: float
    ) -> None:
        self._run, self._pool, self._listener = run, pool, listener
        self._began = time.monotonic() - seconds
        self._total = run.manifest.corpus.tokens * run.manifest.epochs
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
        self._loss, self._predictions = 0.0, 0

    def record(self, stats: RoundStats) -> None:
        self._done = self._words_done(stats.end)
        self._loss += stats.loss
        self._predictions += stats.predictions
        self._metrics["loss"] = self._loss / max(self._predictions, 1)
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
