"""The demo: vectors from the documentation that every installation of streamvec already has."""

import ast
import importlib.util
import re
import sysconfig
import warnings
from collections.abc import Iterator
from pathlib import Path

from streamvec.errors import explained
from streamvec.events import Listener, Progress
from streamvec.models.sparse_cbow import SparseCBOW
from streamvec.store.store import Store
from streamvec.system.atomic import publishing
from streamvec.vectors.build import build

WORDS = ("thread", "socket", "integer", "directory", "exception", "matrix", "color", "month")
_PACKAGES = ("numpy", "scipy", "numba", "llvmlite", "zarr", "numcodecs", "rich", "typer", "psutil", "lmdb")
_SKIPPED = {"test", "tests", "idle_test", "site-packages", "dist-packages", "encodings"}
_PROSE = re.compile(r"[A-Za-z][a-z]+[,.]? ")


def build_demo(output: Path, progress: Listener) -> Path:
    text = output / "python-docs.txt"
    if not text.exists():
        with explained(f"write {text}"):
            output.mkdir(parents=True, exist_ok=True)
            with publishing(text) as draft, draft.open("w", encoding="utf-8", errors="replace") as file:
                file.writelines(f"{paragraph}\n" for paragraph in _paragraphs(progress))
    model = SparseCBOW(dim=200, sparsity=0.92)
    return build(text, output, model, sample=3e-4, min_count=10, keep_snapshots=1, progress=progress)


def strongest_dimensions(store: Store) -> dict[int, list[str]]:
    """The dimension that each of the demo's words uses most, with its top words."""
    vectors = [store[word] for word in WORDS if word in store]
    dims = [int(vector.indices[vector.values.argmax()]) for vector in vectors]
    return {dim: [word for word, _ in store.top_words(dim, 7, among=2000)] for dim in dims}


def _paragraphs(progress: Listener) -> Iterator[str]:
    """Yield each paragraph of prose once: libraries repeat themselves, and examples are mostly numbers."""
    specs = filter(None, map(importlib.util.find_spec, _PACKAGES))
    roots = [Path(sysconfig.get_path("stdlib")), *(Path(spec.origin).parent for spec in specs if spec.origin)]
    files = [
        path
        for root in roots
        for path in sorted(root.rglob("*.py"))
        if _SKIPPED.isdisjoint(path.relative_to(root).parts)
    ]
    seen: set[str] = set()
    for done, path in enumerate(files, 1):
        for paragraph in re.split(r"\n\s*\n", "\n\n".join(_documentation(path.read_bytes()))):
            line = " ".join(filter(str.isprintable, paragraph.split()))
            if len(_PROSE.findall(line)) > max(3, line.count(" ") // 2) and ">>>" not in line and line not in seen:
                seen.add(line)
                yield line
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
