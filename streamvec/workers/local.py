"""Workers on this machine, which share memory. A single worker is the calling process, where a debugger reaches it."""

import json
import os
import selectors
import socket
import subprocess
import sys
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from multiprocessing.connection import Connection
from typing import Any, Generic, cast

from threadpoolctl import threadpool_limits

from streamvec import kernels
from streamvec.errors import WorkersLostError, memory_advice
from streamvec.events import Listener, Notice
from streamvec.kernels.cache import cache_folder, uncompiled
from streamvec.system import machine
from streamvec.workers.compiling import fill_cache
from streamvec.workers.pool import Pending, Pool, T
from streamvec.workers.shared import SharedMemory, worker_numbering

_SOCKET_BYTES = 200_000  # as much as Linux allows by default


@dataclass
class _Awaited(Generic[T]):
    advance: Callable[[], object]  # waits until some task ends
    outcome: list[T] = field(default_factory=list)

    def done(self) -> bool:
        return bool(self.outcome)

    def result(self) -> T:
        while not self.outcome:
            self.advance()
        return self.outcome[0]


class LocalPool(Pool):
    def __init__(self, shared: SharedMemory) -> None:
        self.shared = shared

    def submit(self, task: Callable[..., T], *arguments: Any) -> Pending[T]:
        return _Awaited(object, [self._timed(task, *arguments)])

    def _timed(self, task: Callable[..., T], *arguments: Any) -> T:
        began, result = time.perf_counter(), task(*arguments)
        seconds = time.perf_counter() - began
        self.busy_seconds += seconds
        return result

    @property
    def pids(self) -> list[int]:
        return [os.getpid()]

    def memory_used(self) -> int:
        return machine.memory_used(self.pids)


class _ThreadPool(LocalPool):
    """A pool of threads, for a process that cannot fork: a cluster's worker, or any on Windows."""

    def __init__(self, shared: SharedMemory, size: int, executor: Executor) -> None:
        super().__init__(shared)
        self.size = self.threads = size
        self._executor = executor

    def submit(self, task: Callable[..., T], *arguments: Any) -> Pending[T]:
        return self._executor.submit(self._timed, task, *arguments)


class _ProcessPool(LocalPool):
    def __init__(self, shared: SharedMemory, connections: list[Connection]) -> None:
        super().__init__(shared)
        self.size = self.threads = len(connections)
        self._selector = selectors.PollSelector()
        self._tasks = {connection: deque[_Awaited[Any]]() for connection in connections}
        self._last_task: tuple[object, bytes] = None, b""
        for connection in connections:
            self._selector.register(connection, selectors.EVENT_READ)

    @cached_property
    def pids(self) -> list[int]:
        """The ids of this process and its workers. It waits for each to load its kernels and send its id."""
        return [os.getpid(), *(self._receive(connection) for connection in self._tasks)]

    def submit(self, task: Callable[..., T], *arguments: Any) -> Pending[T]:
        return self._send(task, arguments, 0)

    def queue(self, task: Callable[..., T], *arguments: Any) -> Pending[T]:
        return self._send(task, arguments, 1)

    def _send(self, task: Callable[..., T], arguments: tuple[Any, ...], most_ahead: int) -> Pending[T]:
        if task is not self._last_task[0]:  # so that what many calls share, as a partial's arguments, is packed once
            self._last_task = task, self.shared.pack(task)
        request = self.shared.pack((self._last_task[1], arguments))
        _ = self.pids  # which each worker sends first
        if len(request) > _SOCKET_BYTES // 4:  # or both ends could be stuck sending
            most_ahead = 0
        while min(map(len, self._tasks.values())) > most_ahead:
            self._collect()
        connection = min(self._tasks, key=lambda each: len(self._tasks[each]))
        pending = _Awaited[T](self._collect)
        self._tasks[connection].append(pending)
        with _reporting_lost_workers():
            connection.send_bytes(request)
        return pending

    def _collect(self) -> None:
        """Wait until a running task ends."""
        for key, _ in self._selector.select():
            connection = cast(Connection, key.fileobj)
            result = self._receive(connection)
            self._tasks[connection].popleft().outcome.append(result)

    def _receive(self, connection: Connection) -> Any:
        with _reporting_lost_workers():
            result, error, seconds = self.shared.unpack(connection.recv_bytes())
        self.busy_seconds += seconds
        if error:
            raise error
        return result


@contextmanager
def _reporting_lost_workers() -> Iterator[None]:
    try:
        yield
    except (EOFError, OSError):
        raise WorkersLostError(f"A worker process died, perhaps for lack of memory. {memory_advice()}") from None


@contextmanager
def open_pool(
    workers: int, kernel_names: Sequence[str], progress: Listener, shared_bytes: int = 1, threaded: bool = False
) -> Iterator[LocalPool]:
    missing = uncompiled(kernel_names)
    if missing:
        kept = "They are kept for next time." if cache_folder(missing[0]) else "Set NUMBA_CACHE_DIR to keep them."
        progress(Notice(f"Compiling kernels for this CPU: {', '.join(missing)}. {kept}"))
        fill_cache(missing)
    with ExitStack() as stack:
        stack.enter_context(threadpool_limits(1))  # a worker is one core, and idle BLAS threads spin on the others
        memory = machine.create_shared(shared_bytes)
        stack.callback(os.close, memory)
        forked = workers > 1 and not threaded and not machine.WINDOWS
        connections = stack.enter_context(_processes(workers, kernel_names, memory)) if forked else []
        shared = SharedMemory(memory)
        machine.use_huge_pages(shared.memory)
        if forked:
            yield _ProcessPool(shared, connections)
        else:
            kernels.load(kernel_names)
            executor = stack.enter_context(ThreadPoolExecutor(workers, initializer=worker_numbering()))
            yield _ThreadPool(shared, workers, executor) if workers > 1 else LocalPool(shared)


def _socket_pair() -> list[int]:
    ends = socket.socketpair()
    for end in ends:
        end.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, _SOCKET_BYTES)
    return [end.detach() for end in ends]


@contextmanager
def _processes(workers: int, kernel_names: Sequence[str], memory: int) -> Iterator[list[Connection]]:
    pairs = [_socket_pair() for _ in range(workers)]
    connections, sockets = [Connection(ours) for ours, _ in pairs], [theirs for _, theirs in pairs]
    lifeline, our_end = os.pipe()
    arguments = json.dumps({"lifeline": lifeline, "memory": memory, "sockets": sockets, "kernel_names": kernel_names})
    one_thread = dict.fromkeys(
        ("OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "OMP_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"), "1"
    )
    server = subprocess.Popen(
        [sys.executable, "-P", "-m", "streamvec.workers.server", arguments],
        env=machine.child_environment() | one_thread,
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
