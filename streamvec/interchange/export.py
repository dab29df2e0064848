"""`export`: a run's snapshot to a store."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import msgspec

from streamvec.arrays import spans
from streamvec.atomic import StrPath, locked, publishing
from streamvec.errors import DamagedError, StreamvecError, explained, require_whole
from streamvec.events import Listener, Notice, Progress, ignore
from streamvec.run.run import Run
from streamvec.run.snapshots import Snapshot
from streamvec.store.file import is_store, open_file, verify_file
from streamvec.store.writer import Batch, write_store
from streamvec.units import MIB
from streamvec.workers.budget import fit_workers, memory_budget

_MEMORY = 256 * MIB  # the interpreter and one band of the store, whatever the vocabulary
_BATCH_VALUES = 1 << 19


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
    provenance = {
        "model": settings.model,
        "options": settings.options,
        "schedule": msgspec.to_builtins(settings.schedule),
        "epoch": snapshot.manifest.epoch,
        "corpus": settings.corpus.fingerprint,
        "snapshot": snapshot.fingerprint,
    }
    with explained(f"write the store {output}"), locked(output):
        if output.exists() and not is_store(output):
            raise StreamvecError(f"{output} exists and is not a streamvec store. Choose another output.")
        if output.exists() and not force:
            _require_current(output, provenance)
            progress(Notice(f"{output} is up to date."))
            return output
        source.verify_vocabulary()
        snapshot.verify()
        with publishing(output) as draft:
            batches = _batches(source, snapshot, progress)
            write_store(draft, batches, snapshot.manifest.dim, settings.corpus.tokenizer, provenance)
    return output


def _require_current(output: Path, provenance: dict[str, Any]) -> None:
    try:
        verify_file(output)
    except DamagedError as error:
        raise DamagedError(f"{error} Add --force to replace it.") from error
    if open_file(output).manifest.provenance != provenance:
        raise StreamvecError(f"{output} holds other vectors. Add --force to replace it.")


def _batches(run: Run, snapshot: Snapshot, progress: Listener) -> Iterator[Batch]:
    total = snapshot.manifest.words
    for start, stop in spans(total, min(_BATCH_VALUES // snapshot.manifest.dim, 4096)):
        words = run.vocabulary.read(start, stop)
        yield Batch(words.spellings(), words.counts, snapshot.read(start, stop))
        progress(Progress("exporting", stop, total, "words"))
