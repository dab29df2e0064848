"""`export`: a run's snapshot to a store."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import msgspec

from streamvec.arrays import spans
from streamvec.atomic import StrPath, locked, publishing
from streamvec.errors import SettingError, StreamvecError, explained, require_whole
from streamvec.events import Listener, Notice, Progress, ignore
from streamvec.run.run import Run
from streamvec.run.snapshots import Snapshot
from streamvec.store.file import is_store, open_file, verify_file
from streamvec.store.writer import Batch, write_store
from streamvec.units import MIB
from streamvec.workers.budget import fit_workers, memory_budget

_MEMORY = 256 * MIB  # the interpreter and one band of the store, whatever the vocabulary
_BATCH_VALUES = 1 << 19
_RESERVED_SUFFIXES = (".bin", ".txt", ".vec", ".npz")  # these mean other formats


def export(
    run: StrPath,
    output: StrPath,
    *,
    epoch: int | None = None,
    memory: str | int | None = None,
    force: bool = False,
    progress: Listener | None = None,
) -> Path:
    """Write a run's last snapshot, or that of `epoch`, to a store. One that is already current is left as it is."""
    source, output, progress = Run(run), Path(output), progress or ignore
    fit_workers(1, memory_budget(memory), lambda _: _MEMORY)
    if epoch is not None:
        require_whole("--epoch", epoch)
    snapshot, settings = source.snapshot(epoch), source.manifest
    if epoch is None and snapshot.manifest.epoch < settings.schedule.epochs:
        message = f"{source.path} is unfinished: this is epoch {snapshot.manifest.epoch} of {settings.schedule.epochs}."
        progress(Notice(message, warning=True))
    if output.suffix.lower() in _RESERVED_SUFFIXES:
        raise SettingError(f"export writes an LMDB store, and {output.suffix} would suggest otherwise. Use .lmdb.")
    with explained(f"write the store {output}"), locked(output):
        if output.exists() and not is_store(output):
            raise StreamvecError(
                f"{output} exists and is not a whole streamvec store. Remove it, or choose another output."
            )
        if output.exists() and not force:
            if not is_current(output, source, epoch):
                raise StreamvecError(f"{output} holds other vectors, or is damaged. Add --force to replace it.")
            progress(Notice(f"{output} is up to date."))
            return output
        source.verify_vocabulary()
        snapshot.verify()
        with publishing(output) as draft:
            batches = _batches(source, snapshot, progress)
            write_store(draft, batches, snapshot.manifest.dim, settings.corpus.tokenizer, _provenance(source, snapshot))
    return output


def is_current(store: Path, run: Run, epoch: int | None = None) -> bool:
    try:
        verify_file(store)
    except StreamvecError:
        return False
    return open_file(store).manifest.provenance == _provenance(run, run.snapshot(epoch))


def _provenance(run: Run, snapshot: Snapshot) -> dict[str, Any]:
    return {
        "model": run.manifest.model,
        "options": run.manifest.options,
        "schedule": msgspec.to_builtins(run.manifest.schedule),
        "epoch": snapshot.manifest.epoch,
        "corpus": run.manifest.corpus.fingerprint,
        "snapshot": snapshot.fingerprint,
    }


def _batches(run: Run, snapshot: Snapshot, progress: Listener) -> Iterator[Batch]:
    total = snapshot.manifest.words
    for start, stop in spans(total, min(_BATCH_VALUES // snapshot.manifest.dim, 4096)):
        words = run.vocabulary.read(start, stop)
        yield Batch(words.spellings(), words.counts, snapshot.read(start, stop))
        progress(Progress("exporting", stop, total, "words"))
