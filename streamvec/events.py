"""What long calls tell their `progress` callback, and what happens when they have none."""

import html
import sys
import time
import traceback
import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cache
from typing import Any

_BAR_DELAY = 1.0  # seconds, so that a quick call shows no bar
_BAR_INTERVAL = 0.25  # seconds between two drawings


@dataclass(frozen=True)
class Progress:
    """`done` of `total` units of a stage are finished. The total is None where it is not known."""

    stage: str
    done: int
    total: int | None
    unit: str
    metrics: Mapping[str, float] = field(default_factory=dict)


@dataclass(frozen=True)
class Notice:
    """A sentence for the user."""

    message: str
    warning: bool = False


Event = Progress | Notice
Listener = Callable[[Event], object]


class StreamvecWarning(UserWarning):
    """The category of every warning of a call that was given no `progress` callback."""


def default_listener(event: Event) -> None:
    """The listener of a call that was given none. Warnings go to `warnings`, and in a notebook, progress to a bar."""
    if isinstance(event, Progress):
        ipython = sys.modules.get("IPython")
        shell = ipython and ipython.get_ipython()
        if hasattr(shell, "kernel"):  # which IPython in a terminal lacks
            _bar_of(shell).show(event)
    elif event.warning:
        warnings.warn(event.message, StreamvecWarning, stacklevel=_frames_to_caller())


def _frames_to_caller() -> int:
    """How far up the stack the user's own code is, so that a warning names their line."""
    for level, (frame, _) in enumerate(traceback.walk_stack(sys._getframe(1)), 1):
        if frame.f_globals.get("__name__", "").partition(".")[0] not in ("streamvec", "contextlib", "sklearn"):
            return level
    return 1


class _NotebookBar:
    """One progress bar for the cell that is running. It goes when the cell ends, however that ends.

    It is plain HTML, because the bars of rich and tqdm need ipywidgets, which many notebooks lack.
    """

    def __init__(self, shell: Any) -> None:
        self._output: Any = None
        self._due: float | None = None  # the time of the next drawing
        shell.events.register("post_execute", self._clear)

    def show(self, event: Progress) -> None:
        now = time.monotonic()
        if self._due is None:
            self._due = now + _BAR_DELAY
        if now < self._due:
            return
        self._due = now + _BAR_INTERVAL
        amount = f"{event.done / event.total:.0%}" if event.total else f"{event.done:,} {event.unit}"
        text = f"{event.stage}: {amount}"
        extent = f' value="{event.done}" max="{event.total}"' if event.total else ""
        content = {"text/plain": text, "text/html": f"<progress{extent}></progress> {html.escape(text)}"}
        if self._output:
            self._output.update(content, raw=True)
        else:
            self._output = sys.modules["IPython.display"].display(content, raw=True, display_id=True)

    def _clear(self) -> None:
        if self._output:
            self._output.update({"text/plain": "", "text/html": ""}, raw=True)
        self._output = None
        self._due = None


_bar_of = cache(_NotebookBar)
