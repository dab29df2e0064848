"""What long calls tell their `progress` callback. The library itself never prints."""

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


def ignore(event: Event) -> None:
    """The listener of a call that was given none."""
