"""What long calls tell their `progress` callback. The library itself never prints."""

import sys
import traceback
import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field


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
    """The listener of a call that was given none. It passes warnings to `warnings`, and drops the rest."""
    if isinstance(event, Notice) and event.warning:
        warnings.warn(event.message, StreamvecWarning, stacklevel=_frames_to_caller())


def _frames_to_caller() -> int:
    """How far up the stack the user's own code is, so that a warning names their line."""
    for level, (frame, _) in enumerate(traceback.walk_stack(sys._getframe(1)), 1):
        if frame.f_globals.get("__name__", "").partition(".")[0] not in ("streamvec", "contextlib", "sklearn"):
            return level
    return 1
