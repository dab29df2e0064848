"""The demo: vectors from the documentation that every installation of streamvec already has, and what they show."""

import ast
import csv
import importlib.util
import re
import sysconfig
import warnings
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any

from streamvec.analysis.themes.themes import themes
from streamvec.errors import explained
from streamvec.events import Listener, Progress
from streamvec.store.store import Store
from streamvec.system.atomic import publishing
from streamvec.vectors.build import build

HOT_WORDS = 4000  # as a small budget would leave of a huge vocabulary
_WORDS = "thread", "socket", "integer", "directory", "exception", "matrix", "color", "month"
_RARE_WORDS = "weekday", "cosine", "magenta", "semaphore", "bzip2", "imap", "tangent", "heapq", "ftp", "turtles"
_AMBIGUOUS_WORDS = "key", "block", "frame", "table", "root", "normal", "signal", "window", "header", "real", "stream"
_SHOWN = 3  # of the rare words, and of the ambiguous ones
_PACKAGES = "numpy", "scipy", "numba", "llvmlite", "zarr", "numcodecs", "rich", "typer", "psutil", "lmdb"
_SKIPPED = {"test", "tests", "idle_test", "site-packages", "dist-packages", "encodings"}
_PROSE = re.compile(r"[A-Za-z][a-z]+[,.]? ")


def run_demo(output: Path, progress: Listener) -> dict[str, Any]:
    """Build vectors in the folder `output`. Return what the command shows, under the keys of its --json."""
    table = output / "python-docs.csv"
    if not table.exists():
        with explained(f"write {table}"):
            output.mkdir(parents=True, exist_ok=True)
            with publishing(table) as draft, draft.open("w", encoding="utf-8", errors="replace", newline="") as file:
                csv.writer(file).writerows([("library", "text"), *_modules(progress)])
    path = build(table, output, hot_words=HOT_WORDS, keep_snapshots=1, progress=progress)
    picture = output / "themes.png" if importlib.util.find_spec("matplotlib") else None
    found = themes(path, table, by="library", k=6, plot=picture, force=True, progress=progress)
    with Store(path) as store:
        words = [word for word in _WORDS if word in store]
        cold = [word for word in _RARE_WORDS if word in store and store.rank(word) >= HOT_WORDS]
        strongest = [store.explain(word, k=1)[0].dim for word in words]
        meanings = ((word, store.senses(word, 6)) for word in _AMBIGUOUS_WORDS if word in store)
        ambiguous = islice(((word, senses) for word, senses in meanings if len(senses) > 1), _SHOWN)
        return {
            "path": str(path),
            "neighbours": _neighbours(store, words),
            "dimensions": {dim: [word for word, _ in store.top_words(dim, 7, among=2000)] for dim in strongest},
            "senses": {word: [sense._asdict() for sense in senses] for word, senses in ambiguous},
            "cold_neighbours": _neighbours(store, cold[:_SHOWN]),
            "themes": found["results"],
            "picture": picture and str(picture),
        }


def _neighbours(store: Store, words: list[str]) -> dict[str, list[str]]:
    return {word: [near for near, _ in store.similar(word, 7, among=HOT_WORDS)] for word in words}


def _modules(progress: Listener) -> Iterator[tuple[str, str]]:
    """Each module's library and its prose. A paragraph counts once, and examples, which are mostly numbers, never."""
    specs = filter(None, map(importlib.util.find_spec, _PACKAGES))
    roots = {"Python": Path(sysconfig.get_path("stdlib"))}
    roots |= {spec.name: Path(spec.origin).parent for spec in specs if spec.origin}
    files = [
        (library, path)
        for library, root in roots.items()
        for path in sorted(root.rglob("*.py"))
        if _SKIPPED.isdisjoint(path.relative_to(root).parts)
    ]
    seen: set[str] = set()
    for done, (library, path) in enumerate(files, 1):
        lines = []
        for paragraph in re.split(r"\n\s*\n", "\n\n".join(_documentation(path.read_bytes()))):
            line = " ".join(filter(str.isprintable, paragraph.split()))
            if len(_PROSE.findall(line)) > max(3, line.count(" ") // 2) and ">>>" not in line and line not in seen:
                seen.add(line)
                lines.append(line)
        if lines:
            yield library, "\n".join(lines)
        progress(Progress("collecting", done, len(files), "files"))


def _documentation(source: bytes) -> Iterator[str]:
    """A module's strings, of which the long ones are docstrings, and its comments."""
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(source)
    except (SyntaxError, ValueError):
        return
    yield from (node.value for node in ast.walk(tree) if isinstance(node, ast.Constant) and isinstance(node.value, str))
    for block in re.findall(r"(?m)(?:^[ \t]*#.*\n)+", source.decode(errors="replace")):
        yield block.replace("#", "")
