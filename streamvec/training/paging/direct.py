"""Direct I/O on Linux: many rows at once between memory and a file, past the page cache.

A random row costs a third of the CPU time that it does through the cache. Offsets, sizes and addresses must be
multiples of SECTOR. Python has no binding for these calls, and containers forbid their successor, io_uring.
"""

import ctypes
import errno
import os
import platform
import threading
import weakref
from contextlib import suppress
from functools import cache
from pathlib import Path

import numpy as np

from streamvec.system import machine
from streamvec.system.arrays import Array, aligned
from streamvec.system.atomic import opened

SECTOR = 512
READ, WRITE = 0, 1
_DEPTH = 1024  # requests in flight
_NUMBERS = {"x86_64": (206, 207, 208, 209), "aarch64": (0, 1, 4, 2)}
_SETUP, _DESTROY, _WAIT, _SUBMIT = _NUMBERS.get(platform.machine(), (-1, -1, -1, -1))
_local = threading.local()


@cache
def _libc() -> ctypes.CDLL:
    return ctypes.CDLL(None, use_errno=True)


def _call(*arguments: int) -> int:
    while (result := _libc().syscall(*map(ctypes.c_long, arguments))) < 0:
        if (code := ctypes.get_errno()) != errno.EINTR:
            raise OSError(code, os.strerror(code))
    return int(result)


class _Queue:
    """Closing one takes tens of milliseconds, so a thread keeps its own."""

    def __init__(self) -> None:
        made = ctypes.c_long(0)
        _call(_SETUP, _DEPTH, ctypes.addressof(made))
        self.id = made.value
        weakref.finalize(self, _call, _DESTROY, self.id)


def has_queue() -> bool:
    """Whether this thread can `transfer`. The machine has only so many queues, for all its programs."""
    with suppress(OSError):
        _local.queue = vars(_local).get("queue") or _Queue()
    return "queue" in vars(_local)


def transfer(
    operation: int, descriptor: int, offsets: Array, rows: Array, places: Array, counts: Array | int = 1
) -> None:
    """READ or WRITE at each offset as many rows as `counts` says, from each of rows[places] on."""
    count, size = len(places), rows.strides[0]
    requests, results = np.zeros((count, 8), np.int64), np.zeros((count, 4), np.int64)  # iocb and io_event
    requests[:, 2], requests[:, 3] = operation | descriptor << 32, rows.ctypes.data + size * places.astype(np.int64)
    requests[:, 4], requests[:, 5] = size * counts, offsets
    pointers = requests.ctypes.data + requests.strides[0] * np.arange(count)
    queue, sent, done = vars(_local).pop("queue", None) or _Queue(), 0, 0  # one that fails is not put back
    while done < count:
        sent += _call(_SUBMIT, queue.id, min(done + _DEPTH, count) - sent, pointers[sent:].ctypes.data)
        done += _call(_WAIT, queue.id, min(_DEPTH // 2, sent - done), sent - done, results[done:].ctypes.data, 0)
    _local.queue = queue
    if results[:, 2].sum() != requests[:, 4].sum():
        code = -worst if (worst := int(results[:, 2].min())) < 0 else errno.EIO
        raise OSError(code, os.strerror(code))


def works_on(path: Path) -> bool:
    """Some file systems and sandboxes refuse it, and some disks have larger sectors."""
    if not machine.is_linux():
        return False
    try:
        with opened(path, os.O_WRONLY | os.O_DIRECT) as descriptor:
            transfer(WRITE, descriptor, np.zeros(1), aligned(1, SECTOR // 4, boundary=SECTOR), np.zeros(1))
    except OSError:
        return False
    finally:
        vars(_local).clear()
    return True
