"""Where compiled code is kept: in a folder for each module of kernels, named after all that the code depends on.

Numba's own key will not do. It includes the source's path, and misses changes to a function inlined from another file.
Nor can it be asked without importing Numba.
"""

import ast
import importlib.metadata
import os
import shutil
import sys
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path

import platformdirs
import xxhash

from streamvec.system import machine

_PACKAGE = Path(__file__).parent
_UNUSED_SECONDS = 30 * 24 * 3600  # after which a folder is deleted


@cache
def cache_folder(name: str) -> Path | None:
    """The folder for the compiled code of the module `kernels.<name>`, or None if it cannot be written."""
    sources = sorted(path.read_bytes() for path in _sources(name))
    key = repr((sources, sys.version, importlib.metadata.version("numba"), machine.cpu_features()))
    root = Path(os.environ.get("NUMBA_CACHE_DIR") or platformdirs.user_cache_dir("streamvec"))
    folder = root / f"kernels-{name}-{xxhash.xxh3_64_hexdigest(key.encode())}"
    try:
        folder.mkdir(parents=True, exist_ok=True)
        os.utime(folder)  # the time of its last use
    except OSError:
        return None
    return folder if os.access(folder, os.W_OK) else None


def uncompiled(names: Iterable[str]) -> list[str]:
    folders = {name: cache_folder(name) for name in names}
    return [name for name, folder in folders.items() if not (folder and (folder / "done").exists())]


def mark_compiled(names: Iterable[str]) -> None:
    """Numba's own files do not tell a whole module from one that is half compiled. Old folders make room."""
    for folder in filter(None, map(cache_folder, names)):
        (folder / "done").touch()
        _delete_unused(folder.parent)


def _delete_unused(root: Path) -> None:
    for folder in root.glob("kernels-*" + "[0-9a-f]" * 16):
        with suppress(OSError):  # it is another user's, or another process is deleting it
            if time.time() - folder.stat().st_mtime > _UNUSED_SECONDS:
                (folder / "done").unlink(missing_ok=True)
                shutil.rmtree(folder)


def _sources(name: str) -> set[Path]:
    """The module's file, the kernels that it imports at any remove, and the other files of ours that those import."""
    found, waiting = set[Path](), {_PACKAGE / f"{name}.py"}
    while waiting:
        path = waiting.pop()
        found.add(path)
        if path.parent == _PACKAGE and path.stem not in ("__init__", "cache"):
            waiting |= _imported_files(path) - found
    return found - {Path(__file__)}


@cache
def _imported_files(path: Path) -> frozenset[Path]:
    modules = (name.split(".") for name in _imported_names(path))
    stems = [_PACKAGE.parent.joinpath(*parts) for package, *parts in modules if package == "streamvec"]
    files = (file for stem in stems for file in (stem.with_suffix(".py"), stem / "__init__.py"))
    return frozenset(filter(Path.is_file, files))


def _imported_names(path: Path) -> Iterator[str]:
    """The dotted name of all that a file imports, whether a module or a name in one."""
    for node in ast.walk(ast.parse(path.read_bytes())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.module:
            yield node.module
            yield from (f"{node.module}.{alias.name}" for alias in node.names)
