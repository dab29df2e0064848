"""The workers of a Dask cluster, as a pool. Dask repeats the tasks of a worker that it loses."""

import logging
import pickle
import pkgutil
import secrets
import subprocess
import sys
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, wait
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import count
from pathlib import Path
from typing import Any, Generic

from streamvec.errors import StreamvecError, TimeLimitReached, WorkersLostError, needing, require
from streamvec.events import Listener, Notice
from streamvec.kernels.cache import uncompiled
from streamvec.system import machine
from streamvec.system.atomic import hidden_sibling
from streamvec.system.stopping import Deadline
from streamvec.workers.pool import Arguments, Pending, Pool, T
from streamvec.workers.remote import (
    VERSION,
    Reply,
    Requirements,
    WorkerLimits,
    bad_address,
    require_version,
    serve,
)

require(not machine.WINDOWS, "--dask does not run on Windows. Leave it out, or run streamvec in WSL.")
with needing("dask", "--dask"):
    import distributed

_CONNECT_SECONDS = 10
_POLL_SECONDS = 0.005
_PATIENCE_SECONDS = 0.5  # between checks of which workers are there
_SIGNAL_SECONDS, _TIME_LIMIT_SECONDS = 2, 30  # the longest waits for an answer, after a signal and at a time limit
_MOST_WAITING = 128  # tasks beyond those that run. The scheduler holds their arguments.
_LOCAL_WORKERS = 4  # by default, at most: more replicas cost quality


@dataclass
class _Remote(Generic[T]):
    cluster: "Cluster"
    future: Any

    def done(self) -> bool:
        return self.future.done()

    def result(self) -> T:
        return self._reply.result

    @cached_property
    def _reply(self) -> Reply:
        reply: Reply | None = None
        while reply is None:
            with _reporting_lost_workers(), suppress(TimeoutError):
                reply = self.future.result(_PATIENCE_SECONDS)
            if reply is None:
                self.cluster.await_workers()
        if reply.error:
            raise reply.error
        self.cluster.busy_seconds += reply.busy_seconds
        self.cluster.peak_memory = max(self.cluster.peak_memory, reply.peak_memory)
        return reply


class Cluster(Pool):
    is_remote = True

    def __init__(self, client: Any, requirements: Requirements, deadline: Deadline, progress: Listener) -> None:
        self._client, self._requirements, self._deadline, self._progress = client, requirements, deadline, progress
        self._version, self._admitted = pkgutil.resolve_name(VERSION), set[str]()
        self.peak_memory = 0

    @property
    def window(self) -> int:
        return min(super().window, self.size + _MOST_WAITING)

    def await_workers(self) -> list[str]:
        """Wait for a worker, and return all their addresses. They may come and go; each is checked when first seen."""
        for attempt in count():
            if threads := self._ask(self._client.nthreads):
                break
            if self.signals or self._deadline.left <= 0:
                kind = WorkersLostError if self.signals else TimeLimitReached
                raise kind("Stopped while the Dask cluster had no worker.")
            if not attempt:
                self._progress(Notice("Waiting for a worker to join the Dask cluster."))
            time.sleep(_PATIENCE_SECONDS)
        self.size, self.threads = sum(threads.values()), max(threads.values())
        if new := sorted(threads.keys() - self._admitted):
            self._admit(new)
        return sorted(threads)

    def submit(self, task: Callable[..., T], *arguments: Any) -> Pending[T]:
        return self._send(task, arguments, False)

    def map_exclusive(
        self, task: Callable[..., T], calls: Arguments, gives_up: Callable[[], bool] = bool
    ) -> list[T] | None:
        """Run each task(limits, *arguments) with a worker to itself. Return the results, or None once `gives_up()`."""
        waiting = deque(calls)
        sent: list[Pending[T]] = []
        busy: dict[str, Pending[T]] = {}
        looked = 0.0
        while waiting or busy:
            for worker in [worker for worker, each in busy.items() if each.done()]:
                busy.pop(worker).result()  # it may have failed
                looked = 0.0
            if (waiting or busy) and time.monotonic() - looked > _PATIENCE_SECONDS:
                # One at a time, so that a worker that joins gets the next.
                for worker in [each for each in self.await_workers() if each not in busy][: len(waiting)]:
                    busy[worker] = self._send(task, waiting.popleft(), True, workers=[worker], allow_other_workers=True)
                    sent.append(busy[worker])
                looked = time.monotonic()
            if busy and gives_up():
                return None
            time.sleep(_POLL_SECONDS * bool(busy))
        return [each.result() for each in sent]

    def everywhere(self, task: Callable[..., T], *arguments: Any) -> dict[str, T | Exception]:
        """Run a quick task on each worker."""
        return self._ask(partial(self._client.run, partial(task, *arguments), on_error="return"))

    def memory_used(self) -> int:
        """The highest peak memory of any one worker, because the budget is for each worker."""
        return self.peak_memory

    def check_scheduler(self) -> None:
        def version() -> object:
            with suppress(ImportError, AttributeError):
                return self._client.run_on_scheduler(pkgutil.resolve_name, VERSION)
            return None

        require_version("The Dask scheduler", self._ask(version), self._version)

    def _ask(self, question: Callable[[], T]) -> T:
        """Wait for the scheduler's answer, but not for long once the command is to stop. Dask would wait for ever."""

        def ask() -> None:
            try:
                answer.set_result(question())
            except BaseException as error:
                answer.set_exception(error)

        answer, began = Future[T](), time.monotonic()
        threading.Thread(target=ask, daemon=True).start()
        while not wait([answer], _PATIENCE_SECONDS).done:
            if self.signals and time.monotonic() - began > _SIGNAL_SECONDS:
                raise WorkersLostError("Stopped while the Dask cluster did not answer.")
            if self._deadline.left <= 0 and time.monotonic() - began > _TIME_LIMIT_SECONDS:
                raise TimeLimitReached("Stopped while the Dask cluster did not answer.")
        with _reporting_lost_workers():
            return answer.result()

    def _admit(self, workers: list[str]) -> None:
        def outcomes(*task: Any) -> dict[str, Any]:
            found = self._ask(partial(self._client.run, *task, workers=workers, on_error="return"))
            return {worker: each for worker, each in found.items() if not isinstance(each, OSError)}  # it has left

        for worker, found in outcomes(pkgutil.resolve_name, VERSION).items():
            require_version(f"The Dask worker {worker}", found, self._version)
        for outcome in outcomes(_worker_limits, self._requirements).values():
            if isinstance(outcome, StreamvecError):
                raise outcome
        if not self._admitted and any(outcomes(uncompiled, self._requirements.kernels).values()):
            self._progress(Notice("Compiling the kernels for the workers' CPUs."))
        self._admitted.update(workers)

    def _send(self, task: Callable[..., T], arguments: tuple[Any, ...], alone: bool, **place: Any) -> Pending[T]:
        request = pickle.dumps((self._requirements, task, arguments, alone), -1)  # bytes, which Dask leaves alone
        key = f"{getattr(task, '__name__', 'task').strip('_')}-{secrets.token_hex(16)}"
        with _reporting_lost_workers():
            return _Remote(self, self._client.submit(_serve, self._version, request, key=key, **place))


def _worker_limits(requirements: Requirements, dask_worker: Any) -> WorkerLimits:
    return requirements.admit(dask_worker.address, dask_worker.state.nthreads)


def _serve(version: str, request: bytes) -> Reply:
    worker = distributed.get_worker()
    return serve(worker.address, worker.state.nthreads, version, request)


@contextmanager
def _reporting_lost_workers() -> Iterator[None]:
    """Turn Dask's errors into WorkersLostError. A task's own errors come back as values, and are not raised here."""
    try:
        yield
    except StreamvecError:
        raise
    except distributed.KilledWorker as error:
        raise WorkersLostError(
            "Several Dask workers died on one task, perhaps for lack of memory: keep --memory below theirs."
        ) from error
    except Exception as error:
        raise WorkersLostError(f"Lost the Dask cluster ({type(error).__name__}).") from error


@contextmanager
def open_cluster(
    address: str, output: Path, needed: Requirements, workers: int | None, deadline: Deadline, progress: Listener
) -> Iterator[Cluster]:
    """Connect, wait for a worker, and check that all of them meet the requirements and can write `output`."""
    with ExitStack() as stack:
        for logger in map(logging.getLogger, ("distributed", "distributed.client")):  # they would print tracebacks
            stack.callback(logger.setLevel, logger.level)
            logger.setLevel(logging.CRITICAL + 1)
        security = None  # as Dask's own configuration has it
        if address == "local":
            security = _temporary_credentials()
            address = stack.enter_context(_loopback(workers, security))
        client = stack.enter_context(_connected(address, security))
        token = hidden_sibling(output, "token")
        token.write_text(secrets.token_hex())  # unknown to earlier attempts
        stack.callback(token.unlink, missing_ok=True)
        cluster = Cluster(client, needed.with_file(token), deadline, progress)
        cluster.check_scheduler()
        cluster.await_workers()
        yield cluster


@contextmanager
def _connected(address: str, security: Any) -> Iterator[Any]:
    try:
        client = distributed.Client(address, security=security, timeout=_CONNECT_SECONDS, set_as_default=False)
    except ValueError as error:  # such as a protocol that Dask does not know
        raise bad_address(address) from error
    except (OSError, TypeError) as error:
        raise StreamvecError(
            f"No Dask scheduler answers at {address}. Give the address that `dask scheduler` prints, or local."
        ) from error
    try:
        yield client
    finally:
        with suppress(OSError):
            client.close(timeout=2)


def _temporary_credentials() -> Any:
    """Without them, any user of this machine could have the cluster run code."""
    with needing("dask", "--dask local"):
        import cryptography  # noqa: F401 - Dask's own error would not name the extra

    return distributed.Security.temporary()


@contextmanager
def _loopback(workers: int | None, security: Any) -> Iterator[str]:
    workers = min(workers or _LOCAL_WORKERS, machine.cpu_count())
    quiet = "-Wignore:resource_tracker"  # which would warn of the semaphores that it deletes at the end
    command = [
        sys.executable,
        "-P",
        quiet,
        "-m",
        "streamvec.workers.loopback",
        workers,
        machine.cpu_count() // workers,
    ]
    with subprocess.Popen(
        list(map(str, command)),
        env=machine.child_environment(),
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        bufsize=0,
        process_group=0,
    ) as process:
        assert process.stdin and process.stdout
        with suppress(BrokenPipeError):  # then it prints no address either
            process.stdin.write(pickle.dumps(security))
        address = process.stdout.readline().decode().strip()
        if not address:
            raise StreamvecError("The local Dask cluster did not start.")
        yield address
