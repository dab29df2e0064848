"""What a cluster's worker must have before it takes a task, and how it shares itself among tasks."""

import os
import pickle
import pkgutil
import re
import threading
import time
import traceback
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from streamvec import kernels
from streamvec.errors import SettingError, StreamvecError
from streamvec.system import machine
from streamvec.system.manifest import checksum
from streamvec.workers.compiling import fill_cache
from streamvec.workers.pool import fit_workers

VERSION = "streamvec:__version__"


class WorkerLimits(NamedTuple):
    """The threads, and the bytes of memory, that one worker may use."""

    threads: int
    memory: int


class Reply(NamedTuple):
    result: Any
    error: Exception | None
    busy_seconds: float
    peak_memory: int


@dataclass(frozen=True)
class Requirements:
    memory: int | None
    need: Callable[[int], int]  # the bytes for so many tasks at once
    kernels: tuple[str, ...]
    files: tuple[tuple[Path, str], ...] = ()  # with their checksums; tasks write beside the last

    def with_file(self, file: Path) -> "Requirements":
        return replace(self, files=(*self.files, (file.absolute(), checksum(file))))

    def admit(self, worker: str, threads: int) -> WorkerLimits:
        for path, expected in self.files:
            if _checksum_if_seen(path) != expected:
                raise StreamvecError(
                    f"The Dask worker {worker} cannot see the files in {path.parent}. "
                    "They must lie on storage that every worker has under the same path."
                )
        folder = self.files[-1][0].parent
        if not os.access(folder, os.W_OK):
            raise StreamvecError(f"The Dask worker {worker} may not write in {folder}.")
        memory = self.memory or int(machine.memory_limit() / 2 * min(threads / machine.cpu_count(), 1))
        return WorkerLimits(fit_workers(None, memory, self.need, threads), memory)


def _checksum_if_seen(path: Path) -> str | None:
    try:
        return checksum(path)
    except OSError:
        return None


def require_address(address: object) -> None:
    """Refuse what cannot be a scheduler's address. Dask itself knows the forms of its rarer protocols."""
    fits = address == "local"
    if isinstance(address, str) and not fits:
        with suppress(ValueError):
            url = urlsplit(address if "://" in address else f"tcp://{address}")
            fits = bool(url.hostname) and (url.scheme == "inproc" or bool(url.port))
            fits = (
                fits and not re.search(r"^-|^https?://|\s", address) and not (url.scheme in ("tcp", "tls") and url.path)
            )
    if not fits:
        raise bad_address(address)


def bad_address(address: object) -> SettingError:
    return SettingError(f"--dask must be local or an address such as tcp://head:8786, not {address!r}.")


def require_version(who: str, found: object, wanted: str) -> None:
    if found != wanted:
        has = f"streamvec {found}" if isinstance(found, str) else "no working streamvec"
        raise StreamvecError(f"{who} has {has}, and this is {wanted}. Install the same everywhere, and restart it.")


@cache
def _gate(tasks: int) -> threading.Semaphore:
    return threading.Semaphore(tasks)


def serve(worker: str, threads: int, version: str, request: bytes) -> Reply:
    """Run a task after checking its requirements, since its worker may have joined late or its client may be gone."""
    try:
        require_version(f"The Dask worker {worker}", pkgutil.resolve_name(VERSION), version)
        requirements, task, arguments, alone = pickle.loads(request)
        limits = requirements.admit(worker, threads)
        fill_cache(requirements.kernels)
        kernels.load(requirements.kernels)
        with _gate(1 if alone else limits.threads):
            began, result = time.perf_counter(), task(limits, *arguments) if alone else task(*arguments)
        return Reply(result, None, (time.perf_counter() - began) * (threads if alone else 1), machine.peak_memory())
    except Exception as error:
        error.add_note(f"In the Dask worker {worker}:\n{traceback.format_exc()}")
        return Reply(None, pickle.loads(pickle.dumps(error)), 0.0, 0)  # a copy, which holds no frames and so no rows
