"""Durable output: write aside, sync, and publish by one rename.

NFS keeps a deleted file under a hidden name for as long as it is open, and until then its folder cannot be deleted.
"""

import errno
import os
import secrets
import shutil
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import NoReturn

from streamvec.errors import StreamvecError
from streamvec.system import machine

StrPath = str | os.PathLike[str]

_CLOSING_SECONDS = (0.01, 0.05, 0.25)  # the waits for a deleted file to be closed
_open_inside: dict[Path, ExitStack] = {}


def resolved(path: Path) -> Path:
    """The absolute path with its links followed. Unlike `Path.resolve`, a loop of links is an OSError, as elsewhere."""
    try:
        return Path(os.path.realpath(path, strict=True))
    except FileNotFoundError:
        return Path(os.path.realpath(path))


def hidden_sibling(target: Path, purpose: str) -> Path:
    """A hidden path beside `target`, so that a rename stays inside one file system and folder listings skip it."""
    target = resolved(target)
    return target.with_name(f".{target.name}.{purpose}")


@contextmanager
def publishing(target: Path) -> Iterator[Path]:
    """Yield a free path for a file or folder, which becomes `target` if the block ends well."""
    draft = hidden_sibling(target, "draft")
    remove(draft)
    try:
        yield draft
        publish(draft, target)
    finally:
        remove(draft)


@contextmanager
def publishing_once(target: Path) -> Iterator[Path]:
    """As `publishing`, for a task that may run twice, even at once. It keeps the first folder, or the last file."""
    with tempfile.TemporaryDirectory(".draft", ".", target.parent, ignore_cleanup_errors=True) as folder:
        draft = Path(folder, target.name)
        yield draft
        _sync_all(draft)
        try:
            os.replace(draft, target)
        except OSError:
            if not target.exists():
                raise
        sync(target.parent)


def _sync_all(draft: Path) -> None:
    for path in (*draft.rglob("*"), draft):
        sync(path)


def publish(draft: Path, target: Path) -> None:
    """Move `draft` into place, replacing what is there."""
    target, old = resolved(target), hidden_sibling(target, "old")
    _sync_all(draft)
    if not target.is_dir() or not any(target.iterdir()):
        if machine.WINDOWS and target.is_dir():  # there a rename cannot replace even an empty folder
            target.rmdir()
        os.replace(draft, target)
    elif not machine.exchange(draft, target):
        remove(old)
        os.rename(target, old)
        os.rename(draft, target)
    sync(target.parent)
    _close_inside(target)
    remove(draft)
    remove(old)


def require_replaceable(target: Path) -> None:
    if os.path.ismount(resolved(target)):
        raise StreamvecError(f"{target} is a mount point, which a rename cannot replace. Name a folder inside it.")


@contextmanager
def until_replaced(folder: Path) -> Iterator[ExitStack]:
    """A stack for what is held open inside `folder`. It closes early, once the folder is replaced or discarded."""
    folder = resolved(folder)
    with ExitStack() as stack:
        if _open_inside.setdefault(folder, stack) is stack:  # or a holder is there already, whose lock refuses this one
            stack.callback(_open_inside.pop, folder)
        yield stack


def _close_inside(folder: Path) -> None:
    if folder in _open_inside:
        _open_inside[folder].close()


def discard(path: Path) -> None:
    """Delete a published folder, so that a kill never leaves half of it under its name."""
    folder, old = resolved(path), hidden_sibling(path, "old")
    remove(old)
    os.rename(path, old)
    _close_inside(folder)
    remove(old)


def remove(path: Path) -> None:
    """Free a path. A folder in which a program has a file open is emptied and set aside, for a later call."""
    for aside in path.parent.glob(".streamvec-*.old"):
        shutil.rmtree(aside, ignore_errors=True)
    if not path.is_dir():
        path.unlink(missing_ok=True)
        return
    clear(path)
    try:
        shutil.rmtree(path)  # to learn why, if it is still there
    except OSError as error:
        if error.errno not in (errno.ENOENT, errno.ENOTEMPTY, errno.EBUSY):
            raise
        with suppress(FileNotFoundError):
            path.rename(path.with_name(f".streamvec-{secrets.token_hex(8)}.old"))


def clear(folder: Path) -> None:
    """Delete a scratch folder, ignoring errors, because a task may still be writing there."""
    for seconds in _CLOSING_SECONDS:
        shutil.rmtree(folder, ignore_errors=True)
        if not os.path.exists(folder):
            return
        time.sleep(seconds)
    shutil.rmtree(folder, ignore_errors=True)


def raise_write_error(path: Path, error: Exception) -> NoReturn:
    """Write to `path` again, to raise the system's own error: LMDB and SQLite report a full disk as an I/O error."""
    with path.open("ab") as file:
        file.write(bytes(1 << 20))
    raise OSError(str(error)) from error


def folder_bytes(folder: Path) -> int:
    """The size of all files under a folder, in which a trainer may be deleting some."""
    size = 0
    for parent, _, names in os.walk(folder):
        for name in names:
            with suppress(FileNotFoundError):
                size += os.stat(os.path.join(parent, name)).st_size
    return size


def sync(path: Path) -> None:
    """Put a file or a folder's list of names on the disk. Windows can sync only a file that is open for writing."""
    if machine.WINDOWS and path.is_dir():
        return
    with opened(path, os.O_WRONLY if machine.WINDOWS else os.O_RDONLY) as descriptor:
        os.fsync(descriptor)


@contextmanager
def opened(path: Path, flags: int = os.O_RDONLY) -> Iterator[int]:
    descriptor = os.open(path, flags | getattr(os, "O_BINARY", 0), 0o666)
    try:
        yield descriptor
    finally:
        os.close(descriptor)
