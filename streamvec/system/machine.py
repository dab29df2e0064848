"""System calls. Each Linux-only one is an optimisation with a portable path beside it.

Setting STREAMVEC_PORTABLE=1 forces the portable paths.
"""

import ctypes
import math
import mmap
import os
import platform
import re
import sys
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

import numpy as np
import psutil
from numpy.typing import NDArray

WINDOWS = not hasattr(os, "fork")  # asked in this way so that a test on Linux can take Windows's paths
if not WINDOWS:
    import resource

HUGE_PAGE = 2 << 20
_MAP_FIXED, _MADV_COLLAPSE, _AT_FDCWD, _RENAME_EXCHANGE, _MFD_CLOEXEC = 0x10, 25, -100, 2, 1


def is_linux() -> bool:
    return sys.platform == "linux" and os.environ.get("STREAMVEC_PORTABLE") != "1"


def cpu_count() -> int:
    """The CPUs that this process may use, and no more than the quota of its control group, as in a container.

    The `cpu_count` of loky and joblib reads only the topmost group, and so misses the quota of a systemd unit.
    """
    if not is_linux():
        return os.cpu_count() or 1
    return min([len(os.sched_getaffinity(0)), *_cpu_quotas(Path("/"))])


def cpu_features() -> str:
    """A string that tells apart CPUs that may share a home folder. The portable path gives only the architecture."""
    lines = _system_file(Path("/proc/cpuinfo")).splitlines()
    return next((line for line in lines if line.startswith(("flags", "Features"))), platform.machine())


def _system_file(path: Path) -> str:
    """The text of a file in /proc or /sys, or "" where a sandbox or an older kernel lacks it."""
    with suppress(OSError):
        return path.read_text(errors="surrogateescape") if is_linux() else ""
    return ""


def child_environment() -> dict[str, str]:
    """The environment in which a child `python -P -m` imports the same modules as this process."""
    return os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, sys.path))}


def memory_limit() -> int:
    """Physical memory, or the limit of this process's control group if that is less."""
    return min([int(psutil.virtual_memory().total), *_memory_limits(Path("/"))])


def _cgroups(root: Path, controller: str) -> Iterator[Path]:
    """The folders of this process's control group and of its ancestors, whose limits bind it too."""
    for line in _system_file(root / "proc/self/cgroup").splitlines():
        _, controllers, group = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            inside = Path(group.lstrip("/"))
            yield from (root / "sys/fs/cgroup" / controllers / level for level in (inside, *inside.parents))


def _memory_limits(root: Path) -> Iterator[int]:
    for group in _cgroups(root, "memory"):
        for name in ("memory.max", "memory.high", "memory.limit_in_bytes"):  # above `high`, a process all but stops
            limit = _system_file(group / name)
            if limit.strip().isdecimal():
                yield int(limit)


def _cpu_quotas(root: Path) -> Iterator[int]:
    for group in _cgroups(root, "cpu"):
        older = (_system_file(group / f"cpu.cfs_{name}_us") for name in ("quota", "period"))
        numbers = (_system_file(group / "cpu.max") or " ".join(older)).split()
        if len(numbers) == 2 and numbers[0].isdecimal():  # no quota is "max" or -1
            yield math.ceil(int(numbers[0]) / int(numbers[1]))


def memory_used(pids: Iterable[int]) -> int:
    """The summed proportional set size. Portably, the largest resident size: a sum would count shared rows twice."""
    sizes = [0]
    for pid in pids:
        with suppress(psutil.Error, OSError):
            process = psutil.Process(pid)
            sizes.append(process.memory_full_info().pss if is_linux() else process.memory_info().rss)
    return sum(sizes) if is_linux() else max(sizes)


def peak_memory() -> int:
    """This process's largest resident size so far. The portable count may include its parent's at the fork."""
    if WINDOWS:
        return int(psutil.Process().memory_info().peak_wset)  # type: ignore[attr-defined]
    unit = 1 if sys.platform == "darwin" else 1024
    return _status_bytes("VmHWM") or resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit


def private_memory() -> int:
    """The bytes of this process's memory that no file backs, which the system can neither share nor take back."""
    if WINDOWS:
        return int(psutil.Process().memory_info().private)  # type: ignore[attr-defined]
    return _status_bytes("RssAnon") or int(psutil.Process().memory_full_info().uss)


def _status_bytes(name: str) -> int:
    """A size from /proc/self/status, in bytes, or 0 where the system does not give it."""
    found = re.search(rf"(?m)^{name}:\s*(\d+)", _system_file(Path("/proc/self/status")))
    return 1024 * int(found[1]) if found else 0


def create_shared(size: int) -> int:
    """A descriptor of nameless memory. It goes with its last user, so it cannot leak."""
    create = is_linux() and getattr(ctypes.CDLL(None), "memfd_create", None)  # Conda's Python has no os.memfd_create
    descriptor = create(b"streamvec", _MFD_CLOEXEC) if create else -1
    if descriptor < 0:
        with tempfile.TemporaryFile() as file:
            descriptor = os.dup(file.fileno())
    os.ftruncate(descriptor, size)
    return descriptor


def empty_shared(descriptor: int) -> None:
    """Free the pages of `create_shared` memory in every process that maps it. Windows cannot, and pages them out."""
    if not WINDOWS:
        size = os.fstat(descriptor).st_size
        os.ftruncate(descriptor, 0)
        os.ftruncate(descriptor, size)


def map_shared(descriptor: int) -> NDArray[np.uint8]:
    """Map `create_shared` memory, at a huge page's boundary so that it can use them."""
    size = os.fstat(descriptor).st_size
    if not is_linux():
        return np.frombuffer(mmap.mmap(descriptor, size), np.uint8)
    # Python cannot choose an address, so reserve a little more and map over the aligned part of it.
    reserved = np.frombuffer(mmap.mmap(-1, size + HUGE_PAGE, flags=mmap.MAP_PRIVATE), np.uint8)
    memory = reserved[-reserved.ctypes.data % HUGE_PAGE :][:size]
    libc = ctypes.CDLL(None, use_errno=True)
    libc.mmap.restype = ctypes.c_void_p
    access, flags = mmap.PROT_READ | mmap.PROT_WRITE, mmap.MAP_SHARED | _MAP_FIXED
    if libc.mmap(*_span(memory), access, flags, descriptor, ctypes.c_long(0)) != memory.ctypes.data:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return memory


def use_huge_pages(memory: NDArray[np.uint8]) -> None:
    """Ask for huge pages under fresh shared memory, which makes random rows much faster. A refusal is normal."""
    if is_linux():
        memory[::HUGE_PAGE] = 0  # only a range that holds a page can collapse
        ctypes.CDLL(None).madvise(*_span(memory), _MADV_COLLAPSE)


def _span(memory: NDArray[np.uint8]) -> tuple[ctypes.c_void_p, ctypes.c_size_t]:
    return ctypes.c_void_p(memory.ctypes.data), ctypes.c_size_t(memory.size)


def request_reads(descriptor: int, spans: Iterable[tuple[int, int]]) -> None:
    """Have the disk start on these (offset, size) spans all at once, and read nothing around them."""
    if is_linux():
        os.posix_fadvise(descriptor, 0, 0, os.POSIX_FADV_RANDOM)
        for offset, size in spans:
            os.posix_fadvise(descriptor, offset, size, os.POSIX_FADV_WILLNEED)


def exchange(first: Path, second: Path) -> bool:
    """Swap two paths in one step, where the system can."""
    libc = ctypes.CDLL(None) if is_linux() else None
    if libc is None or not hasattr(libc, "renameat2"):
        return False
    return bool(libc.renameat2(_AT_FDCWD, bytes(first), _AT_FDCWD, bytes(second), _RENAME_EXCHANGE) == 0)
