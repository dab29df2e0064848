"""Locks between commands. Each is a `flock`, so it ends with its holder, however that ends.

One process at a time may write an output. A folder that is being read may not be replaced or deleted, and one that is
being replaced may not be read. Readers lock a file inside the folder, so they need no permission to write.
"""

import errno
import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from streamvec.errors import StreamvecError
from streamvec.files.atomic import hidden_sibling, opened

# The first of these that a folder has stays the same file for as long as the folder exists.
_LOCKED_FILES = ("vocabulary/counts.npy", "manifest.json")


class InUseError(StreamvecError):
    """Another process holds a lock that is needed."""


@contextmanager
def writing(target: Path) -> Iterator[None]:
    """Keep other writers of `target` out."""
    path = hidden_sibling(target, "lock")
    path.parent.mkdir(parents=True, exist_ok=True)
    with opened(path, os.O_RDWR | os.O_CREAT) as descriptor:
        if not _acquired(descriptor, path, fcntl.LOCK_EX):
            raise InUseError(f"Another process is writing {target}. Wait for it, or choose another output.")
        try:
            yield
        finally:
            path.unlink(missing_ok=True)


@contextmanager
def reading(folder: Path) -> Iterator[None]:
    """Keep a corpus, run, checkpoint or snapshot from being replaced or deleted."""
    with _holding(folder, fcntl.LOCK_SH, f"Another process is replacing {folder}. Wait for it, and try again."):
        yield


@contextmanager
def replacing(folder: Path) -> Iterator[None]:
    """Keep readers out of a folder that is being replaced or deleted. Raise InUseError if it has one already."""
    with _holding(folder, fcntl.LOCK_EX, f"Another process is reading {folder}. Wait for it, or give another output."):
        yield


@contextmanager
def _holding(folder: Path, kind: int, refusal: str) -> Iterator[None]:
    path = next(filter(os.path.isfile, (folder / name for name in _LOCKED_FILES)), None)
    descriptor = None
    if path:
        with suppress(FileNotFoundError, PermissionError):  # whoever then reads or writes the folder reports the cause
            writable = kind == fcntl.LOCK_EX and os.access(path, os.W_OK)  # NFS needs that of an exclusive lock
            descriptor = os.open(path, os.O_RDWR if writable else os.O_RDONLY)
    if path is None or descriptor is None:
        yield
        return
    try:
        if not _acquired(descriptor, path, kind, optional=True):
            raise InUseError(refusal)
        yield
    finally:
        with suppress(OSError):
            fcntl.flock(descriptor, fcntl.LOCK_UN)  # closing is not enough, if the program has forked meanwhile
        os.close(descriptor)


def _acquired(descriptor: int, path: Path, kind: int, optional: bool = False) -> bool:
    try:
        fcntl.flock(descriptor, kind | fcntl.LOCK_NB)
        return os.path.samestat(os.fstat(descriptor), path.stat())  # its last holder may have just removed it
    except (BlockingIOError, FileNotFoundError):
        return False
    except OSError as error:  # a file system with no locks can be read, since `writing` is refused there
        if optional and error.errno in (errno.ENOLCK, errno.ENOSYS, errno.ENOTSUP):
            return True
        raise
