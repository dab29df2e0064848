"""What encoding and training ask of workers, wherever those are, and how many workers a memory budget holds."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, Protocol, TypeVar

from streamvec.config.units import MIB, format_size, parse_size
from streamvec.errors import SettingError, require_whole
from streamvec.system import machine

T = TypeVar("T")
T_co = TypeVar("T_co", covariant=True)
Arguments = Iterable[tuple[Any, ...]]  # of each call of a task
ParallelMap = Callable[[Callable[..., Any], Arguments], Iterator[Any]]  # `Pool.map`, or `starmap` to use no worker
# Interpreters with their libraries, as proportional set sizes.
_MAIN_PROCESS_BYTES = 75 * MIB
_KERNELS_BYTES = 110 * MIB
_FORK_BYTES = 15 * MIB


class Pending(Protocol[T_co]):
    """The result of a task that has been handed out."""

    def done(self) -> bool: ...

    def result(self) -> T_co: ...


class Pool:
    size = 1  # tasks that run at once
    threads = 1  # of those, the most that share one budget of memory
    is_remote = False  # whether its workers may be on other machines
    busy_seconds = 0.0  # summed over the tasks that have ended
    signals: Sequence[int] = ()  # that are being held back. They end a wait for workers.

    @property
    def window(self) -> int:
        """The most tasks that `map` hands out beyond the one that it waits for, so that results cannot pile up."""
        return 3 * self.size

    def submit(self, task: Callable[..., T], *arguments: Any) -> Pending[T]:
        """Hand task(*arguments) to a worker, as soon as one is free. A task must not change between its calls."""
        raise NotImplementedError

    def queue(self, task: Callable[..., T], *arguments: Any) -> Pending[T]:
        """As `submit`, for a short task. It may wait behind another, so that its worker never waits for us."""
        return self.submit(task, *arguments)

    def map(self, task: Callable[..., T], calls: Arguments, queued: bool = False) -> Iterator[T]:
        """Yield task(*arguments) for each of `calls`, in order. Calls are drawn only as workers come free."""
        waiting: deque[Pending[T]] = deque()
        for arguments in calls:
            waiting.append((self.queue if queued else self.submit)(task, *arguments))
            while waiting and (waiting[0].done() or len(waiting) > self.window):
                yield waiting.popleft().result()
        while waiting:
            yield waiting.popleft().result()

    def map_all(self, task: Callable[..., T], calls: Arguments) -> list[T]:
        """As `map`, but it waits for all the results."""
        return list(self.map(task, calls))

    def memory_used(self) -> int:
        """The bytes of memory in use that count against the budget."""
        raise NotImplementedError


def memory_budget(memory: str | int | None) -> int:
    return machine.memory_limit() // 2 if memory is None else parse_size("--memory", memory)


def interpreter_bytes(workers: int) -> int:
    return _MAIN_PROCESS_BYTES + _KERNELS_BYTES + (_FORK_BYTES * workers if workers > 1 else 0)


def fit_workers(workers: int | None, memory: int, need: Callable[[int], int], cpus: int | None = None) -> int:
    """The workers asked for, or by default one for each CPU but no more than fit. `need` gives the bytes for n."""
    if workers is None:
        workers = next((count for count in range(cpus or machine.cpu_count(), 1, -1) if need(count) <= memory), 1)
    require_whole("--workers", workers, most=1024)
    if need(workers) > memory:
        fewer = ", or use fewer --workers" if workers > 1 else ""
        raise SettingError(
            f"{format_size(memory)} of memory is too little. Give --memory {format_size(need(workers))} or more{fewer}."
        )
    return workers
