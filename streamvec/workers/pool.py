"""Run tasks on workers. A single worker is the calling process itself, where a debugger reaches it."""

import importlib
import json
import os
import selectors
import socket
import subprocess
import sys
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from multiprocessing.connection import Connection
from typing import Any, Generic, TypeVar, cast

from threadpoolctl import threadpool_limits

from streamvec import kernels, system
from streamvec.errors import StreamvecError
from streamvec.events import Listener, Notice
from streamvec.workers.shared import SharedMemory

T = TypeVar("T")
Jobs = Iterable[tuple[Any, ...]]
_SOCKET_BYTES = 200_000  # as much as Linux allows by default


@dataclass
class Pending(Generic[T]):
    """The result of a task that has been handed out."""

    advance: Callable[[], None]  # waits until some task ends
    outcome: list[T] = field(default_factory=list)

    def result(self) -> T:
        while not self.outcome:
            self.advance()
        return self.outcome[0]


class Pool:
    size = 1

    def __init__(self, shared: SharedMemory) -> None:
        self.shared = shared
        self.busy_seconds = 0.0  # summed over the tasks that have ended

    def submit(self, task: Callable[..., T], *job: Any) -> Pending[T]:
        """Hand task(*job) to a worker, as soon as one is free."""
        began, result = time.perf_counter(), task(*job)
        self.busy_seconds += time.perf_counter() - began
        return Pending(self._collect, [result])

    def queue(self, task: Callable[..., T], *job: Any) -> Pending[T]:
        """As `submit`, for a short task. It may wait behind another, so that its worker never waits for us."""
        return self.submit(task, *job)

    def map(self, task: Callable[..., T], jobs: Jobs, queued: bool = False) -> Iterator[T]:
        """task(*job) for each job, in order. Jobs are drawn only as workers come free."""
        waiting: deque[Pending[T]] = deque()
        for job in jobs:
            waiting.append((self.queue if queued else self.submit)(task, *job))
            while waiting and (waiting[0].outcome or len(waiting) > 3 * self.size):  # or results could pile up
                yield waiting.popleft().result()
        while waiting:
            yield waiting.popleft().result()

    def run(self, task: Callable[..., T], jobs: Jobs) -> list[T]:
        return list(self.map(task, jobs))

    @property
    def pids(self) -> list[int]:
        return [os.getpid()]

    def _collect(self) -> None:
        """Wait until a running task ends."""


class _ProcessPool(Pool):
    def __init__(self, shared: SharedMemory, connections: list[Connection]) -> None:
        super().__init__(shared)
        self.size, self._selector = len(connections), selectors.PollSelector()
        self._tasks = {connection: deque[Pending[Any]]() for connection in connections}
        for connection in connections:
            self._selector.register(connection, selectors.EVENT_READ)

    @cached_property
    def pids(self) -> list[int]:
        """Each worker announces itself once its kernels are loaded."""
        return [os.getpid(), *(self._receive(connection) for connection in self._tasks)]

    def submit(self, task: Callable[..., T], *job: Any) -> Pending[T]:
        return self._send(task, job, 0)

    def queue(self, task: Callable[..., T], *job: Any) -> Pending[T]:
        return self._send(task, job, 1)

    def _send(self, task: Callable[..., T], job: tuple[Any, ...], most_ahead: int) -> Pending[T]:
        request = self.shared.pack((task, job))
        _ = self.pids  # which each worker sends first
        if len(request) > _SOCKET_BYTES // 4:  # or both ends could be stuck sending
            most_ahead = 0
        while len(self._tasks[connection := min(self._tasks, key=lambda each: len(self._tasks[each]))]) > most_ahead:
            self._collect()
        self._tasks[connection].append(pending := Pending[T](self._collect))
        with _watching():
            connection.send_bytes(request)
        return pending

    def _collect(self) -> None:
        for key, _ in self._selector.select():
            result = self._receive(connection := cast(Connection, key.fileobj))
            self._tasks[connection].popleft().outcome.append(result)

    def _receive(self, connection: Connection) -> Any:
        with _watching():
            result, error, seconds = self.shared.unpack(connection.recv_bytes())
        self.busy_seconds += seconds
        if error:
            raise error
        return result


@contextmanager
def _watching() -> Iterator[None]:
    try:
        yield
    except (EOFError, OSError):
        raise StreamvecError(
            "A worker process died, perhaps killed for lack of memory. Repeat the command to continue "
            "(for train, with --resume), with a lower --memory if the machine is short of it."
        ) from None


@contextmanager
def open_pool(workers: int, kernel_names: Sequence[str], progress: Listener, shared_bytes: int = 1) -> Iterator[Pool]:
    if not all(map(kernels.is_compiled, kernel_names)):
        again = "This happens once." if kernels.cache_folder() else "Set NUMBA_CACHE_DIR to a folder to keep them."
        progress(Notice(f"Compiling the kernels for this CPU. {again}"))
    modules = [f"{kernels.__name__}.{name}" for name in kernel_names]
    with ExitStack() as stack:
        stack.enter_context(threadpool_limits(1))  # a worker is one core, and idle BLAS threads spin on the others
        memory = system.create_shared(shared_bytes)
        stack.callback(os.close, memory)
        connections = stack.enter_context(_processes(workers, modules, memory)) if workers > 1 else []
        shared = SharedMemory(memory)
        system.use_huge_pages(shared.memory)
        if not connections:
            for module in modules:
                importlib.import_module(module)
        yield _ProcessPool(shared, connections) if connections else Pool(shared)


def _socket_pair() -> list[int]:
    for end in (ends := socket.socketpair()):
        end.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, _SOCKET_BYTES)
    return [end.detach() for end in ends]


@contextmanager
def _processes(workers: int, modules: list[str], memory: int) -> Iterator[list[Connection]]:
    pairs = [_socket_pair() for _ in range(workers)]
    connections, sockets = [Connection(ours) for ours, _ in pairs], [theirs for _, theirs in pairs]
    lifeline, our_end = os.pipe()
    arguments = json.dumps({"lifeline": lifeline, "memory": memory, "sockets": sockets, "modules": modules})
    one_thread = dict.fromkeys(("OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "OMP_NUM_THREADS"), "1")
    server = subprocess.Popen(
        [sys.executable, "-P", "-m", "streamvec.workers.server", arguments],
        env=os.environ | one_thread | {"PYTHONPATH": os.pathsep.join(filter(None, sys.path))},
        stdin=subprocess.DEVNULL,
        pass_fds=[lifeline, memory, *sockets],
        process_group=0,  # out of reach of Ctrl-C, even before the workers can ignore it
    )
    for descriptor in (lifeline, *sockets):
        os.close(descriptor)
    try:
        yield connections
    finally:
        os.close(our_end)
        server.wait()
        for connection in connections:
            connection.close()
