"""Compiled inner loops, and the only numba.

`kernels.cbow` and its siblings load on first use, so a process that only directs workers never pays for numba.
"""

import importlib.metadata
import os
import sys
from collections.abc import Iterable
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING

import platformdirs
import xxhash

from streamvec.errors import StreamvecError, address_limit, memory_advice
from streamvec.system import machine

if TYPE_CHECKING:
    from streamvec.kernels import (
        axes,
        cbow,
        codes,
        contexts,
        merging,
        prediction,
        quantizing,
        rda,
        sampling,
        skipgram,
        text,
    )

__all__ = [
    "axes",
    "cbow",
    "codes",
    "contexts",
    "merging",
    "prediction",
    "quantizing",
    "rda",
    "sampling",
    "skipgram",
    "text",
]

LANES = 8  # positions that advance together and share their negatives
ALIGNMENT = 16  # floats in a cache line: every vector in a row is padded to a multiple


def __getattr__(name: str) -> ModuleType:
    if name not in __all__:
        raise AttributeError(name)
    return importlib.import_module(f"{__name__}.{name}")


def load(names: Iterable[str]) -> None:
    try:
        for name in names:
            __getattr__(name)
    except (ImportError, OSError, MemoryError, SystemError) as error:
        if not address_limit():
            raise
        raise StreamvecError(f"Cannot load the compiled kernels. {memory_advice()}") from error


def padded(dim: int) -> int:
    return -(-dim // ALIGNMENT) * ALIGNMENT


@cache
def cache_folder() -> Path | None:
    """Where compiled code is kept, or None if that cannot be written.

    The folder is named after all the sources, since Numba misses changes to a function inlined from another file. It
    is also named after all else that makes Numba compile again, so that `uncompiled` can answer without Numba.
    """
    package = Path(__file__).parent
    sources = [*sorted(package.glob("*.py")), package.parent / "text" / "characters.py"]
    files = [(path, path.stat().st_mtime, path.read_bytes()) for path in sources]
    setting = files, sys.version, importlib.metadata.version("numba"), machine.cpu_features()
    root = os.environ.get("NUMBA_CACHE_DIR") or platformdirs.user_cache_dir("streamvec")
    folder = Path(root) / f"kernels-{xxhash.xxh3_64_hexdigest(repr(setting).encode())}"
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError:
        return None
    return folder if os.access(folder, os.W_OK) else None


def uncompiled(names: Iterable[str]) -> list[str]:
    folder = cache_folder()
    return [name for name in names if not (folder and (folder / f"{name}.done").exists())]


def mark_compiled(names: Iterable[str]) -> None:
    """Numba's own files do not tell a whole module from one that is half compiled."""
    if folder := cache_folder():
        for name in names:
            (folder / f"{name}.done").touch()
