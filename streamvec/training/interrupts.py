"""When a stage of training must stop, and when it must write a checkpoint."""

import time
from dataclasses import dataclass

from streamvec.system.stopping import Deadline

_CHECKPOINT_SECONDS = 600
_CHECKPOINT_SPACING = 25  # times the last one's duration, so that by default they take under 4% of the run


@dataclass
class Interrupts:
    """The reasons for a trainer to hand control back."""

    signals: list[int]
    deadline: Deadline
    every: float | None  # seconds between checkpoints, if the user chose them
    _checkpoint_due: float = 0.0

    def stop(self) -> bool:
        return bool(self.signals) or self.deadline.left <= 0

    def pause(self) -> bool:
        return self.stop() or time.monotonic() >= self._checkpoint_due

    def saved(self, seconds: float = 0.0) -> None:
        """Set when the next checkpoint is due, after one that took so long."""
        self._checkpoint_due = time.monotonic() + (
            self.every or max(_CHECKPOINT_SECONDS, _CHECKPOINT_SPACING * seconds)
        )
