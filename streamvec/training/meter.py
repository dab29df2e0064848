"""Loss, sparsity, speed and memory as training goes: to the listener each round, and to metrics.jsonl now and then."""

import time

import msgspec

from streamvec import system
from streamvec.events import Listener, Progress
from streamvec.run.checkpoints import Position
from streamvec.run.run import Run

_LINE_SECONDS = 2.0
_LINES = 2000  # a long run writes about this many


class Meter:
    def __init__(self, run: Run, pids: list[int], listener: Listener, position: Position, seconds: float) -> None:
        self._run, self._pids, self._listener = run, pids, listener
        self._began = time.monotonic() - seconds
        self._total = run.manifest.corpus.tokens * run.manifest.schedule.epochs
        self._line_seconds, self._line_done = seconds, self._words_done(position)
        self._loss, self._positions, self._memory = 0.0, 0, system.memory_used(pids)
        listener(Progress("training", self._line_done, self._total, "words"))

    @property
    def seconds(self) -> float:
        return time.monotonic() - self._began

    def _words_done(self, position: Position) -> int:
        return round(self._run.manifest.share_done(position) * self._total)

    def record(self, position: Position, loss: float, positions: int, sparsity: float) -> None:
        self._loss, self._positions = self._loss + loss, self._positions + positions
        done, elapsed = self._words_done(position), self.seconds - self._line_seconds
        metrics = {"loss": self._loss / max(self._positions, 1), "sparsity": sparsity, "memory": self._memory}
        if position.block == 0 or (elapsed >= _LINE_SECONDS and done - self._line_done >= self._total / _LINES):
            metrics["memory"] = self._memory = system.memory_used(self._pids)
            rate = round((done - self._line_done) / elapsed)
            line = {"progress": done / self._total, "seconds": round(self.seconds, 3), "words_per_second": rate}
            with self._run.metrics_path.open("ab") as file:
                file.write(msgspec.json.encode(line | metrics) + b"\n")
            self._line_seconds, self._line_done, self._loss, self._positions = self.seconds, done, 0.0, 0
        self._listener(Progress("training", done, self._total, "words", metrics))
