"""`footprint`: what a store costs to serve, beside the same vectors held dense."""

import json
import shutil
import subprocess
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from streamvec.config.units import format_bytes, format_duration, format_size
from streamvec.errors import StreamvecError, explained
from streamvec.events import Listener, Notice, Progress, default_listener
from streamvec.store.bands import words_at
from streamvec.store.file import open_file, store_in
from streamvec.system import machine
from streamvec.system.atomic import StrPath
from streamvec.system.temporary import temporary_folder
from streamvec.vectors.export import NativeVectors, open_native

_QUERIES = 5000


_SIZE, _TIME = (format_bytes, "smaller", "larger"), (format_duration, "faster", "slower")
_MEASURES: dict[str, tuple[str, Callable[[float], str], str, str]] = {
    "disk_bytes": ("disk", *_SIZE),
    "peak_bytes": ("peak memory after a lookup", *_SIZE),
    "private_bytes": ("  of which private", *_SIZE),
    "similar_peak_bytes": ("peak memory after similar", *_SIZE),
    "similar_private_bytes": ("  private, once it is done", *_SIZE),
    "open_seconds": ("opening", *_TIME),
    "lookup_seconds": ("a lookup", *_TIME),
    "similar_seconds": ("similar", *_TIME),
}
FOOTPRINT_HEADERS = ["", "store", "dense float32", "the store is"]


def footprint(store: StrPath, *, progress: Listener | None = None) -> dict[str, Any]:
    """Measure disk, memory and latency in fresh processes. docs/commands.md lists the keys.

    The dense copy is written to the temporary folder. Where it would not fit, only its size is given.
    """
    path = store_in(Path(store))
    words = sample_words(path)
    with open_native(path) as source:
        return _measured(path, source, words, progress or default_listener)


def _measured(path: Path, source: NativeVectors, words: list[str], progress: Listener) -> dict[str, Any]:
    progress(Progress("measuring", 0, 2, "parts"))
    sparse = {"disk_bytes": path.stat().st_size} | _probe("sparse", path, words)
    size = 4 * source.words * source.dim
    dense: dict[str, Any] = dict.fromkeys(sparse) | {"disk_bytes": size}
    progress(Progress("measuring", 1, 2, "parts"))
    with explained("write a dense copy"), temporary_folder() as folder:
        if size > min(shutil.disk_usage(folder).free, machine.memory_limit()) / 2:
            progress(Notice(f"A dense copy takes {format_size(size)}, too much to measure here.", warning=True))
        else:
            _write_dense(source, folder)
            dense["disk_bytes"] = sum(file.stat().st_size for file in folder.iterdir())
            dense |= _probe("dense", folder, words)
    return {"words": source.words, "dim": source.dim, "store": sparse, "dense": dense}


def footprint_rows(found: dict[str, Any]) -> Iterator[list[str]]:
    """The rows under `FOOTPRINT_HEADERS`, for a terminal or a page."""
    for key, (name, show, better, worse) in _MEASURES.items():
        ours, dense = found["store"][key], found["dense"][key]
        if dense and ours:
            times = round(max(ours, dense) / min(ours, dense), 1)
            verdict = f"{times:,g}× {better if ours < dense else worse}" if times > 1 else "the same"
            yield [name, show(ours), show(dense), verdict]
        else:
            yield [name, show(ours), "-", "-"]


def sample_words(store: Path) -> list[str]:
    """Words drawn uniformly from all ranks of a store, and the same ones each time."""
    file = open_file(store)
    with file.reading():
        return words_at(file, np.random.default_rng(0).integers(file.manifest.words, size=_QUERIES))


def _write_dense(source: NativeVectors, folder: Path) -> None:
    with (folder / "vectors.npy").open("wb") as vectors, (folder / "words.jsonl").open("w", encoding="utf-8") as words:
        header = {"descr": "<f4", "fortran_order": False, "shape": (source.words, source.dim)}
        np.lib.format.write_array_header_1_0(vectors, header)
        for batch in source.batches():
            vectors.write(batch.rows.to_dense(source.dim).astype("<f4", copy=False).data)
            print(
                json.dumps([word.decode() for word in batch.words], ensure_ascii=False, separators=(",", ":")),
                file=words,
            )


def _probe(kind: str, path: Path, words: list[str]) -> dict[str, Any]:
    command = [sys.executable, "-P", "-m", "streamvec.analysis.probe", kind, str(path)]
    environment = machine.child_environment()
    result = subprocess.run(command, input=json.dumps(words), capture_output=True, text=True, env=environment)
    if result.returncode:
        reason = result.stderr.strip().rpartition("\n")[2] or "it was killed, perhaps for lack of memory"
        raise StreamvecError(f"The process that measured the {kind} vectors failed: {reason}")
    return json.loads(result.stdout)
