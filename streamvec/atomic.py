"""Durable output: write aside, sync, and publish by one rename."""

import fcntl
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from streamvec import system
from streamvec.errors import StreamvecError

StrPath = str | os.PathLike[str]


def aside(target: Path, purpose: str) -> Path:
    """A hidden neighbour, so that a rename stays inside one file system and folder listings skip it."""
    target = target.resolve()
    return target.with_name(f".{target.name}.{purpose}")


@contextmanager
def publishing(target: Path) -> Iterator[Path]:
    """Yield a free path for a file or folder, which becomes `target` if the block ends well."""
    draft = aside(target, "draft")
    remove(draft)
    try:
        yield draft
        _publish(draft, target)
    finally:
        remove(draft)


@contextmanager
def publishing_once(target: Path, scratch: Path | None = None) -> Iterator[Path]:
    """As `publishing`, for a task that may run twice, even at once. The first folder stays, and the last file.

    A kill leaves the draft in `scratch`, which by default is the target's folder.
    """
    with tempfile.TemporaryDirectory(".draft", ".", scratch or target.parent, ignore_cleanup_errors=True) as folder:
        yield (draft := Path(folder, target.name))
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


def _publish(draft: Path, target: Path) -> None:
    """Move `draft` into place, replacing what is there."""
    target = target.resolve()
    _sync_all(draft)
    if not target.is_dir() or not any(target.iterdir()):
        os.replace(draft, target)
    elif not system.exchange(draft, target):
        old = aside(target, "old")
        remove(old)
        os.rename(target, old)
        os.rename(draft, target)
        os.rename(old, draft)
    sync(target.parent)
    remove(draft)


def require_replaceable(target: Path) -> None:
    if os.path.ismount(target.resolve()):
        raise StreamvecError(f"{target} is a mount point, which a rename cannot replace. Name a folder inside it.")


def discard(path: Path) -> None:
    """Delete a published folder, so that a kill never leaves half of it under its name."""
    old = aside(path, "old")
    remove(old)
    os.rename(path, old)
    remove(old)


def remove(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def clear(folder: Path) -> None:
    """Delete scratch, as far as a task that still writes there allows."""
    shutil.rmtree(folder, ignore_errors=True)


def sync(path: Path) -> None:
    with opened(path) as descriptor:
        os.fsync(descriptor)


@contextmanager
def opened(path: Path, flags: int = os.O_RDONLY) -> Iterator[int]:
    descriptor = os.open(path, flags, 0o666)
    try:
        yield descriptor
    finally:
        os.close(descriptor)


@contextmanager
def locked(target: Path) -> Iterator[None]:
    """Keep other writers of `target` out. The lock dies with its holder, and workers do not inherit it."""
    path = aside(target, "lock")
    path.parent.mkdir(parents=True, exist_ok=True)
    with opened(path, os.O_RDWR | os.O_CREAT) as descriptor:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            held = os.path.samestat(os.fstat(descriptor), path.stat())  # its last holder may have just removed it
        except (BlockingIOError, FileNotFoundError):
            held = False
        if not held:
            raise StreamvecError(f"Another process is writing {target}. Wait for it, or choose another output.")
        try:
            yield
        finally:
            path.unlink(missing_ok=True)
