"""Our own vectors, from a run's snapshot or from a store, checked and in batches by rank."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import msgspec

from streamvec.errors import require, require_whole
from streamvec.files.arrays import spans
from streamvec.run.run import RunFolder
from streamvec.run.snapshots import Snapshot
from streamvec.store.bands import read_batches
from streamvec.store.file import open_file, store_in, verify_file
from streamvec.store.vectors import Batch, batch_words
from streamvec.text.tokenizer import Tokenizer


@dataclass(frozen=True)
class NativeVectors:
    words: int
    dim: int
    tokenizer: Tokenizer | None
    provenance: dict[str, Any]  # equal only for equal vectors
    batches: Callable[[], Iterator[Batch]]
    warning: str = ""


@contextmanager
def open_native(path: Path, epoch: int | None = None) -> Iterator[NativeVectors]:
    """Open a run's or a store's vectors, which stay the same during this block, whatever other commands write."""
    if (path := store_in(path)).is_dir() or not path.exists():
        if epoch is not None:
            require_whole("--epoch", epoch)
        with RunFolder.open(path) as run, run.snapshot_in_use(epoch) as snapshot:
            yield _of_run(run, snapshot, epoch)
        return
    require(epoch is None, f"--epoch applies only to a run, and {path} is a file.")
    verify_file(path)
    about = (file := open_file(path)).manifest
    provenance = about.provenance | {"copied_from": about.id}
    yield NativeVectors(about.words, about.dim, about.tokenizer, provenance, partial(read_batches, file))


def _of_run(run: RunFolder, snapshot: Snapshot, epoch: int | None) -> NativeVectors:
    settings = run.manifest
    run.verify_vocabulary()
    snapshot.verify()
    provenance = {
        **settings.in_effect(),
        "epoch": snapshot.manifest.epoch,
        "corpus": settings.corpus.fingerprint,
        "snapshot": snapshot.fingerprint,
        "parent": msgspec.to_builtins(settings.parent),
    }
    unfinished = epoch is None and snapshot.manifest.epoch < settings.schedule.epochs
    warning = f"{run.path} is unfinished: this is epoch {snapshot.manifest.epoch} of {settings.schedule.epochs}."
    batches = partial(_snapshot_batches, run, snapshot)
    return NativeVectors(
        settings.words, snapshot.manifest.dim, settings.corpus.tokenizer, provenance, batches, warning * unfinished
    )


def _snapshot_batches(run: RunFolder, snapshot: Snapshot) -> Iterator[Batch]:
    for start, stop in spans(snapshot.manifest.words, batch_words(snapshot.manifest.dim)):
        words, rows = run.vocabulary.read(start, stop), snapshot.read(start, stop)
        snapshot.manifest.require_unchanged(snapshot.folder)
        yield Batch(words.spellings(), words.counts, rows)
