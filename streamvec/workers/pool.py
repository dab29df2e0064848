"""Run tasks on workers. A single worker is the calling process itself, where a debugger reaches it."""

import importlib
import json
import os
import socket
import subprocess
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import cached_property
from multiprocessing.connection import Connection, wait
from typing import Any, TypeVar, cast

from threadpoolctl import threadpool_limits

from streamvec import kernels, system
from streamvec.errors import StreamvecError
from streamvec.events import Listener, Notice
from streamvec.workers.shared import SharedMemory

T = TypeVar("T")
Jobs = Iterable[tuple[Any, ...]]


class Pool:
    size = 1

    def __init__(self, shared: SharedMemory) -> None:
        self.shared = shared

    def map(self, task: Callable[..., T], jobs: Jobs) -> Iterator[T]:
        """task(*job) for each job, in order. Jobs are drawn only as workers come free."""
        return (task(*job) for job in jobs)

    def run(self, task: Callable[..., T], jobs: Jobs) -> list[T]:
        return list(self.map(task, jobs))

    @property
    def pids(self) -> list[int]:
        return [os.getpid()]


class _ProcessPool(Pool):
    def __init__(self, shared: SharedMemory, connections: list[Connection]) -> None:
        super().__init__(shared)
        self.size, self._connections = len(connections), connections

    @cached_property
    def pids(self) -> list[int]:
        """Each worker announces itself once its kernels are loaded."""
        return [os.getpid(), *(self._receive(connection) for connection in self._connections)]

    def map(self, task: Callable[..., T], jobs: Jobs) -> Iterator[T]:
        idle = list(self._connections)
        running: dict[Connection, int] = {}
        results: dict[int, T] = {}
        delivered = 0

        def collect() -> Iterator[T]:
            nonlocal delivered
            for connection in cast(list[Connection], wait(running)):
                results[running.pop(connection)] = self._receive(connection)
                idle.append(connection)
            while delivered in results:
                yield results.pop(delivered)
                delivered += 1

        for number, job in enumerate(jobs):
            request = self.shared.pack((task, job))
            assert self.pids
            while not idle or len(results) > 2 * self.size:  # one slow task must not let results pile up
                yield from collect()
            running[connection := idle.pop()] = number
            with _watching():
                connection.send_bytes(request)
        while running:
            yield from collect()

    def _receive(self, connection: Connection) -> Any:
        with _watching():
            result, error = self.shared.unpack(connection.recv_bytes())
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


@contextmanager
def _processes(workers: int, modules: list[str], memory: int) -> Iterator[list[Connection]]:
    pairs = [[end.detach() for end in socket.socketpair()] for _ in range(workers)]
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
