"""Temporary folders that a kill does not leave for ever. Each is locked while in use, so any other can be deleted."""

import secrets
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from streamvec.system import locks
from streamvec.system.atomic import clear


@contextmanager
def temporary_folder() -> Iterator[Path]:
    """A private folder in the system's temporary folder. Those that this user's killed commands left there go first."""
    folder = Path(tempfile.gettempdir(), f"streamvec-{secrets.token_hex(16)}")
    with locks.writing(folder):
        folder.mkdir(mode=0o700)
        try:
            _delete_abandoned(folder.parent, folder.stat().st_uid)
            yield folder
        finally:
            clear(folder)


def _delete_abandoned(parent: Path, user: int) -> None:
    for folder in parent.glob("streamvec-" + "[0-9a-f]" * 32):
        with suppress(locks.InUseError, OSError):
            if folder.lstat().st_uid == user and not folder.is_symlink():
                with locks.writing(folder):
                    clear(folder)
