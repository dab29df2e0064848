"""The live progress display."""

import math
from collections.abc import Callable, Iterator
from datetime import timedelta

import rich.progress
from rich.console import Console, RenderableType
from rich.progress import BarColumn, ProgressColumn, Task, TextColumn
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


def _pace(task: Task) -> list[str]:
    """How far a stage is, its speed and the time left. Rich's own columns know only bytes, and write no log lines."""
    unit = task.fields["unit"]
    parts = [f"{task.percentage:.0f}%" if task.total else f"{_short(task.completed)} {unit}"]
    if task.speed:
        parts.append(f"{_short(task.speed)} {unit}/s")
    if task.time_remaining:
        parts.append(f"{timedelta(seconds=task.time_remaining)} left")
    return parts


class _PaceColumn(ProgressColumn):
    def render(self, task: Task) -> Text:
        return Text("  ".join(_pace(task)))


class Bars(rich.progress.Progress):
    """A progress bar for the current stage, with its metrics below. It is drawn only in a terminal."""

    def __init__(self) -> None:
        columns = TextColumn("{task.description:10}", style="bold", markup=False), BarColumn(28), _PaceColumn()
        # The speed is that of the whole stage, since a cluster reports only every few minutes.
        super().__init__(
            *columns, console=Console(stderr=True), transient=True, refresh_per_second=4, speed_estimate_period=math.inf
        )

    def show(self, event: Progress) -> None:
        metrics = [write(event.metrics[name]) for name, write in _METRICS.items() if name in event.metrics]
        for task in self.tasks:
            if task.description == event.stage and task.completed <= event.done:
                self.update(task.id, completed=event.done, total=event.total, metrics=metrics)
                return
            self.remove_task(task.id)
        self.add_task(event.stage, completed=event.done, total=event.total, unit=event.unit, metrics=metrics)

    def get_renderables(self) -> Iterator[RenderableType]:
        for task in self.tasks:
            yield self.make_tasks_table([task])
            if task.fields["metrics"]:
                yield Text(" " * 11 + "  ".join(task.fields["metrics"]), "dim")

    def say(self, message: str, label: str | None) -> None:
        prefix = [(f"{label}: ", _LABEL_STYLES[label])] if label else []
        self.console.print(Text.assemble(*prefix, message), soft_wrap=True)

    def plain_line(self) -> str:
        [task] = self.tasks
        return f"{task.description}: {', '.join(_pace(task) + task.fields['metrics'])}"
