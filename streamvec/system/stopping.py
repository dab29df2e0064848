"""Stopping at a safe point, after a signal or at a time limit."""

import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType

from streamvec.config.units import parse_duration


class Deadline:
    def __init__(self, time_limit: str | float | None) -> None:
        seconds = float("inf") if time_limit is None else parse_duration("--time-limit", time_limit)
        self._end = time.monotonic() + seconds

    @property
    def left(self) -> float:
        return self._end - time.monotonic()


@contextmanager
def deferred_signals() -> Iterator[list[int]]:
    """Hold SIGINT and SIGTERM back until the block ends, and list them so that it can end soon.

    A second Ctrl-C acts at once. A second SIGTERM does not, because schedulers and wrappers often send two.
    """
    received: list[int] = []
    in_main_thread = threading.current_thread() is threading.main_thread()
    handlers = {number: signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM) if in_main_thread}
    handlers = {number: handler for number, handler in handlers.items() if handler not in (None, signal.SIG_IGN)}
    first_at = 0.0

    def hold(number: int, frame: FrameType | None) -> None:
        nonlocal first_at
        if not received:
            first_at = time.monotonic()
            received.append(number)
        elif number == signal.SIGINT and time.monotonic() - first_at > 0.2:  # sooner, it is a wrapper's echo
            raise KeyboardInterrupt

    for number in handlers:
        signal.signal(number, hold)
    try:
        yield received
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
    if received:
        signal.raise_signal(received[0])
