"""System calls. Each Linux-only one is an optimisation with a portable path beside it.

Setting STREAMVEC_PORTABLE=1 forces the portable paths.
"""

import ctypes
import mmap
import os
import resource
import sys
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

import numpy as np
import psutil
from numpy.typing import NDArray

HUGE_PAGE = 2 << 20
_MAP_FIXED, _MADV_COLLAPSE, _AT_FDCWD, _RENAME_EXCHANGE, _MFD_CLOEXEC = 0x10, 25, -100, 2, 1


def is_linux() -> bool:
    return sys.platform == "linux" and os.environ.get("STREAMVEC_PORTABLE") != "1"


def cpu_count() -> int:
    return len(os.sched_getaffinity(0)) if is_linux() else os.cpu_count() or 1


def cpu_features() -> str:
    """Tells apart the processors that may share a home folder. The portable path knows only the architecture."""
    lines = Path("/proc/cpuinfo").read_text().splitlines() if is_linux() else []
    return next((line for line in lines if line.startswith(("flags", "Features"))), os.uname().machine)


def child_environment() -> dict[str, str]:
    """For a `python -P -m` that is to import what this process would."""
    return os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, sys.path))}


def memory_limit() -> int:
    """Physical memory, or the limit of this process's control group if that is less."""
    return min([int(psutil.virtual_memory().total), *(_cgroup_limits(Path("/")) if is_linux() else ())])


def _cgroup_limits(root: Path) -> Iterator[int]:
    """A group is bound by its ancestors' limits too."""
    with suppress(OSError):
        for line in (root / "proc/self/cgroup").read_text().splitlines():
            _, controllers, group = line.split(":", 2)
            if controllers in ("", "memory"):
                name = "memory.limit_in_bytes" if controllers else "memory.max"
                inside = Path(group.lstrip("/"))
                for level in (inside, *inside.parents):
                    with suppress(OSError, ValueError):  # no such file, or "max"
                        yield int((root / "sys/fs/cgroup" / controllers / level / name).read_text())


def memory_used(pids: Iterable[int]) -> int:
    """The summed proportional set size. Portably, the largest resident size: a sum would count shared rows twice."""
    sizes = [0]
    for pid in pids:
        with suppress(psutil.Error):
            process = psutil.Process(pid)
            sizes.append(process.memory_full_info().pss if is_linux() else process.memory_info().rss)
    return sum(sizes) if is_linux() else max(sizes)


def peak_memory() -> int:
    """This process's largest resident size so far. The portable count may include its parent's at the fork."""
    if is_linux():
        return _status_bytes("VmHWM")
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)


def private_memory() -> int:
    """What this process holds that no file backs, so that the system can neither share it nor take it back."""
    return _status_bytes("RssAnon") if is_linux() else int(psutil.Process().memory_full_info().uss)


def _status_bytes(name: str) -> int:
    return 1024 * int(Path("/proc/self/status").read_text().partition(f"{name}:")[2].split()[0])


def create_shared(size: int) -> int:
    """A descriptor of nameless memory. It goes with its last user, so it cannot leak."""
    # Conda's Python has no os.memfd_create.
    descriptor = ctypes.CDLL(None).memfd_create(b"streamvec", _MFD_CLOEXEC) if is_linux() else -1
    if descriptor < 0:
        with tempfile.TemporaryFile() as file:
            descriptor = os.dup(file.fileno())
    os.ftruncate(descriptor, size)
    return descriptor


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
    if not is_linux() or not hasattr(libc := ctypes.CDLL(None), "renameat2"):
        return False
    return bool(libc.renameat2(_AT_FDCWD, bytes(first), _AT_FDCWD, bytes(second), _RENAME_EXCHANGE) == 0)
