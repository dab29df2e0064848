"""Measuring a command from outside, while keeping its files out of the page cache. Linux only."""

import os
import subprocess
import threading
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from typing import IO, NamedTuple

import psutil


class Usage(NamedTuple):
    seconds: float
    peak: int  # the summed PSS of the process tree
    read: int  # bytes that really came from the disk
    written: int


def evict(folders: Iterable[Path]) -> None:
    for folder in folders:
        for parent, _, names in os.walk(folder):
            for name in names:
                with suppress(FileNotFoundError), open(os.path.join(parent, name), "rb") as file:
                    os.fdatasync(file)
                    os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def summed_pss(root: psutil.Process) -> int:
    total = 0
    with suppress(psutil.Error):
        for process in (root, *root.children(recursive=True)):
            with suppress(psutil.Error):
                total += process.memory_full_info().pss
    return total


def watch(
    command: list[str],
    evicting: Iterable[Path] = (),
    stdin: IO[bytes] | None = None,
    status: int = 0,
    peak: bool = True,
    kill: Callable[[], bool] = bool,
) -> Usage:
    """The folders in `evicting` leave the page cache every second. The command is killed once `kill` is true.

    For the `peak`, memory is sampled ten times a second, which takes about a seventh of a core.
    """
    evict(evicting)
    done, sizes = threading.Event(), [0]

    def every(seconds: float, action: Callable[[], None]) -> None:
        due = time.monotonic() + seconds
        while not done.wait(due - time.monotonic()):
            due = time.monotonic() + seconds
            action()

    began = time.perf_counter()
    process = psutil.Popen(command, stdin=stdin)
    chores = [(1.0, lambda: evict(evicting))] + [(0.1, lambda: sizes.append(summed_pss(process)))] * peak
    chores.append((1.0, lambda: kill() and process.kill()))
    threads = [threading.Thread(target=every, args=chore, daemon=True) for chore in chores]
    for thread in threads:
        thread.start()
    _, ending, usage = os.wait4(process.pid, 0)
    seconds = time.perf_counter() - began
    done.set()
    for thread in threads:
        thread.join()
    if (code := os.waitstatus_to_exitcode(ending)) != status:
        raise subprocess.CalledProcessError(code, command)
    return Usage(seconds, max(sizes), 512 * usage.ru_inblock, 512 * usage.ru_oublock)


def largest_resident(command: list[str]) -> int:
    """The peak memory of a command that is one process, at no cost to its speed."""
    _, ending, usage = os.wait4(psutil.Popen(command).pid, 0)
    if code := os.waitstatus_to_exitcode(ending):
        raise subprocess.CalledProcessError(code, command)
    return 1024 * usage.ru_maxrss
