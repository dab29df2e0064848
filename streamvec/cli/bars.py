"""The live progress display."""

import sys
import time
from collections.abc import Callable
from datetime import timedelta

from rich.console import Console, Group
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from streamvec.config.units import format_size
from streamvec.events import Progress

_LABEL_STYLES = {"Warning": "bold yellow", "Error": "bold red"}
_METRICS: dict[str, Callable[[float], str]] = {
    "loss": "loss {:.3f}".format,
    "sparsity": "{:.1%} zeros".format,
    "memory": lambda size: f"memory {format_size(size)}",
}


def _short(number: float) -> str:
    for unit, size in (("B", 1e9), ("M", 1e6), ("k", 1e3)):
        if number >= size:
            return f"{number / size:.1f}{unit}"
    return f"{number:.0f}"


class Bars:
    """A progress bar for the current stage. It is drawn only in a terminal."""

    def __init__(self) -> None:
        self._console = Console(stderr=True)
        self._first = self._last = Progress("", 0, None, "")
        self._began = self._updated = time.monotonic()
        self._live = Live(console=self._console, get_renderable=self._draw, refresh_per_second=4, transient=True)

    def update(self, progress: Progress) -> None:
        self._updated = time.monotonic()
        if progress.stage != self._last.stage or progress.done < self._last.done:
            self._first, self._began = progress, self._updated
        self._last = progress
        if sys.stderr.isatty():
            self._live.start()

    def say(self, message: str, label: str | None) -> None:
        prefix = [(f"{label}: ", _LABEL_STYLES[label])] if label else []
        self._console.print(Text.assemble(*prefix, message), soft_wrap=True)

    def plain_line(self) -> str:
        return f"{self._last.stage}: {', '.join(self._pace() + self._metrics())}"

    def close(self) -> None:
        if self._live.is_started:
            self._live.stop()

    def _pace(self) -> list[str]:
        now = self._last
        parts = [f"{now.done / now.total:.0%}" if now.total else f"{_short(now.done)} {now.unit}"]
        if now.done > self._first.done and self._updated > self._began:
            rate = (now.done - self._first.done) / (self._updated - self._began)
            parts.append(f"{_short(rate)} {now.unit}/s")
            if now.total:
                parts.append(f"{timedelta(seconds=round((now.total - now.done) / rate))} left")
        return parts

    def _metrics(self) -> list[str]:
        return [show(self._last.metrics[name]) for name, show in _METRICS.items() if name in self._last.metrics]

    def _draw(self) -> Group:
        line = Table.grid(padding=(0, 1))
        bar = ProgressBar(self._last.total, self._last.done, width=28)
        line.add_row(Text(self._last.stage.ljust(10), "bold"), bar, Text("  ".join(self._pace())))
        return Group(line, *([Text(" " * 11 + "  ".join(self._metrics()), "dim")] if self._last.metrics else []))
