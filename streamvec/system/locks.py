"""Locks between commands. Each is a `flock`, so it ends with its holder, however that ends.

One process at a time may write an output. A folder that is being read may not be replaced or deleted, and one that is
being replaced may not be read. Readers lock a file inside the folder, so they need no permission to write.

Windows has no `flock`, but it refuses to delete or rename an open file, or a folder that holds one. So there a lock is
the same file, held open.

`filelock` has no shared `flock`: its readers write to a database or to marker files, which a read-only folder forbids.
Its exclusive lock would leave a file beside every output.
"""

import errno
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from streamvec.errors import StreamvecError
from streamvec.system import machine
from streamvec.system.atomic import hidden_sibling, opened, remove, until_replaced

if not machine.WINDOWS:
    import fcntl

# The first of these that a folder has stays the same file for as long as the folder exists.
_LOCKED_FILES = ("vocabulary/counts.npy", "manifest.json")


class InUseError(StreamvecError):
    """Another process holds a lock that is needed."""


@contextmanager
def writing(target: Path) -> Iterator[None]:
    """Keep other writers of `target` out, and delete what a killed one has left that no attempt can use."""
    path = hidden_sibling(target, "lock")
    path.parent.mkdir(parents=True, exist_ok=True)
    refusal = f"Another process is writing {target}. Wait for it, or choose another output."
    with (_owning_on_windows if machine.WINDOWS else _owning)(path, refusal):
        for purpose in ("draft", "token"):
            remove(hidden_sibling(target, purpose))
        yield


@contextmanager
def reading(folder: Path) -> Iterator[None]:
    """Keep a corpus, run, checkpoint or snapshot from being replaced or deleted."""
    refusal = f"Another process is replacing {folder}. Wait for it, and try again."
    with (_holding_on_windows if machine.WINDOWS else _holding)(_locked_file(folder), refusal, exclusive=False):
        yield


@contextmanager
def replacing(folder: Path) -> Iterator[None]:
    """Keep readers out of a folder until it is replaced or discarded. Raise InUseError if it has one already."""
    refusal = f"Another process is reading {folder}. Wait for it, or give another output."
    holding = _holding_on_windows if machine.WINDOWS else _holding
    with until_replaced(folder) as stack:
        stack.enter_context(holding(_locked_file(folder), refusal, exclusive=True))
        yield


def _locked_file(folder: Path) -> Path | None:
    return next(filter(os.path.isfile, (folder / name for name in _LOCKED_FILES)), None)


@contextmanager
def _owning(path: Path, refusal: str) -> Iterator[None]:
    with opened(path, os.O_RDWR | os.O_CREAT) as descriptor:
        if not _acquired(descriptor, path, fcntl.LOCK_EX):
            raise InUseError(refusal)
        try:
            yield
        finally:
            path.unlink(missing_ok=True)


@contextmanager
def _holding(path: Path | None, refusal: str, exclusive: bool) -> Iterator[None]:
    kind, descriptor = fcntl.LOCK_EX if exclusive else fcntl.LOCK_SH, None
    if path:
        with suppress(FileNotFoundError, PermissionError):  # whoever then reads or writes the folder reports the cause
            writable = exclusive and os.access(path, os.W_OK)  # NFS needs that of an exclusive lock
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


@contextmanager
def _owning_on_windows(path: Path, refusal: str) -> Iterator[None]:
    with suppress(OSError):
        path.unlink()  # which succeeds only if its holder has died
    try:
        with ExitStack() as stack:
            try:
                stack.enter_context(path.open("xb"))
            except FileExistsError:
                raise InUseError(refusal) from None
            yield
    finally:
        with suppress(OSError):  # another process has it open
            path.unlink()


@contextmanager
def _holding_on_windows(path: Path | None, refusal: str, exclusive: bool) -> Iterator[None]:
    """A replacer holds nothing, as that would stop its own rename. So a later reader is let in, and stops it."""
    with ExitStack() as stack:
        try:
            if path and exclusive:
                os.rename(path, path)
            elif path:
                stack.enter_context(path.open("rb"))
        except (FileNotFoundError, PermissionError) as error:  # whoever then reads the folder reports the cause
            if exclusive:
                raise InUseError(refusal) from error
        yield
