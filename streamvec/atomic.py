"""Durable output: write aside, sync, and publish by one rename."""

import fcntl
import os
import shutil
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


def _publish(draft: Path, target: Path) -> None:
    """Move `draft` into place, replacing what is there."""
    target = target.resolve()
    for path in (*draft.rglob("*"), draft):
        sync(path)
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
