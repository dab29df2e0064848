"""What encoding and training ask of workers, wherever those are."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from typing import Any, Protocol, TypeVar

T = TypeVar("T")
T_co = TypeVar("T_co", covariant=True)
Jobs = Iterable[tuple[Any, ...]]


class Pending(Protocol[T_co]):
    """The result of a task that has been handed out."""

    def done(self) -> bool: ...

    def result(self) -> T_co: ...


class Pool:
    size = 1  # tasks that run at once
    busy_seconds = 0.0  # summed over the tasks that have ended

    @property
    def window(self) -> int:
        """The most tasks that `map` hands out beyond the one that it waits for. Or results could pile up."""
        return 3 * self.size

    def submit(self, task: Callable[..., T], *job: Any) -> Pending[T]:
        """Hand task(*job) to a worker, as soon as one is free."""
        raise NotImplementedError

    def queue(self, task: Callable[..., T], *job: Any) -> Pending[T]:
        """As `submit`, for a short task. It may wait behind another, so that its worker never waits for us."""
        return self.submit(task, *job)

    def map(self, task: Callable[..., T], jobs: Jobs, queued: bool = False) -> Iterator[T]:
        """task(*job) for each job, in order. Jobs are drawn only as workers come free."""
        waiting: deque[Pending[T]] = deque()
        for job in jobs:
            waiting.append((self.queue if queued else self.submit)(task, *job))
            while waiting and (waiting[0].done() or len(waiting) > self.window):
                yield waiting.popleft().result()
        while waiting:
            yield waiting.popleft().result()

    def run(self, task: Callable[..., T], jobs: Jobs) -> list[T]:
        return list(self.map(task, jobs))

    def memory_used(self) -> int:
        """What is set against the budget."""
        raise NotImplementedError
