"""`export`: a run's snapshot, or a store, to a store or to another tool's format.

It knows its own files again, so that a repeated export does nothing, and --force deletes nothing of the user's.
"""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Literal, get_args

import msgspec
import numpy as np

from streamvec.corpus.vocabulary import BATCH
from streamvec.errors import DamagedError, StreamvecError, explained, require, require_whole
from streamvec.events import Listener, Notice, Progress, default_listener
from streamvec.files import locks
from streamvec.files.arrays import spans
from streamvec.files.atomic import StrPath, hidden_sibling, publishing
from streamvec.files.manifest import checksum, digest
from streamvec.interchange.names import read_names
from streamvec.interchange.npz import write_npz
from streamvec.interchange.word2vec import write_word2vec
from streamvec.options.units import MIB
from streamvec.run.checkpoints import WarmStart
from streamvec.run.run import RunFolder
from streamvec.run.snapshots import Snapshot
from streamvec.store.bands import read_batches
from streamvec.store.file import INHERITED_KEY, SPELLING_KEY, StoreManifest, is_store, open_file, store_in, verify_file
from streamvec.store.records import Precision, Scaled, require_precision
from streamvec.store.vectors import Batch, batch_words
from streamvec.store.writer import Description, write_store
from streamvec.workers.pool import fit_workers, memory_budget

Format = Literal["lmdb", "word2vec", "word2vec-binary", "npz"]
_BY_SUFFIX: dict[str, Format] = {".txt": "word2vec", ".vec": "word2vec", ".bin": "word2vec-binary", ".npz": "npz"}
_COMPRESSED = (".gz", ".bz2", ".xz", ".zst", ".zip")
_MEMORY = 256 * MIB  # the interpreter and one band of the store, whatever the vocabulary
_STORE_SUFFIXES = (".lmdb", ".mdb", ".db", ".store")


@dataclass(frozen=True)
class NativeVectors:
    words: int
    about: Description  # whose provenance is equal only for equal vectors
    batches: Callable[[], Iterator[Batch]]
    warning: str = ""
    store: StoreManifest | None = None  # if they come from one

    @property
    def dim(self) -> int:
        return self.about.dim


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
    found = (file := open_file(path)).manifest
    spelling, inherited = (bytes(file.view(b"meta", key)) for key in (SPELLING_KEY, INHERITED_KEY))
    provenance = found.provenance | {"copied_from": found.id}
    about = Description(found.dim, found.tokenizer, provenance, spelling, file.phrases, inherited, dict(found.names))
    yield NativeVectors(found.words, about, partial(read_batches, file), store=found)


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
    made, epochs, warnings = snapshot.manifest.epoch, settings.schedule.epochs, []
    if epoch is None and made < epochs:
        warnings.append(f"{run.path} is unfinished: this is epoch {made} of {epochs}.")
    if settings.predates_rotation(made):
        provenance["before_rotation"] = True
        warnings.append(
            f"Epoch {made} predates the rotation: its vectors are rough, and later epochs have other dimensions."
        )
    about = Description(snapshot.manifest.dim, settings.corpus.tokenizer, provenance, snapshot.spelling())
    about = about._replace(phrases=run.vocabulary.phrases(), inherited=_inherited(run))
    return NativeVectors(settings.words, about, partial(_snapshot_batches, run, snapshot), " ".join(warnings))


def _inherited(run: RunFolder) -> bytes:
    """A bit for each rank. There are none if the run had no parent, or if its `start` is damaged or deleted."""
    if not (parent := run.manifest.parent):
        return b""
    try:
        order, trained = WarmStart(run.warm_start_folder).checked_order(), run.manifest.words - parent.inherited_words
    except StreamvecError:
        return b""
    batches = (order.read(*span) >= trained for span in spans(len(order), BATCH))
    return b"".join(np.packbits(batch, bitorder="little").tobytes() for batch in batches)


def _snapshot_batches(run: RunFolder, snapshot: Snapshot) -> Iterator[Batch]:
    for start, stop in spans(snapshot.manifest.words, batch_words(snapshot.manifest.dim)):
        words, rows = run.vocabulary.read(start, stop), snapshot.read(start, stop)
        snapshot.manifest.require_unchanged(snapshot.folder)
        yield Batch(words.spellings(), words.counts, rows)


def export(
    source: StrPath,
    output: StrPath,
    *,
    format: Format | None = None,
    epoch: int | None = None,
    precision: Precision | None = None,
    index: bool = True,
    names: StrPath | None = None,
    memory: str | int | None = None,
    force: bool = False,
    progress: Listener | None = None,
) -> Path:
    """Write a run's last snapshot, that of `epoch`, or a store's vectors to a file. One that is current is left alone.

    The format follows the suffix (.txt, .vec, .bin, .npz), and is otherwise a store. Values have 16 bits in a store
    and 32 elsewhere. A store without its `index` is much smaller, and finds neighbours by a scan.
    `names` is a file of lines with a dimension's number, a tab and a name. A store may be its own output to get them.
    """
    output, progress = store_in(Path(output)), progress or default_listener
    named, format = format, chosen_format(output, format)
    if not named and format == "lmdb":
        warn_of_suffix(output, "The other formats are .txt, .vec, .bin and .npz.", progress)
    asked, precision = (
        precision,
        require_precision((16 if format == "lmdb" else 32) if precision is None else precision),
    )
    require(index or format == "lmdb", f"--no-index applies only to a store, not to --format {format}.")
    require(names is None or format == "lmdb", f"--names applies only to a store, not to --format {format}.")
    require(isinstance(names, str | os.PathLike | None), f"names must be the path of a file, not {names!r:.60}.")
    fit_workers(1, memory_budget(memory), lambda _: _MEMORY)
    with open_native(Path(source), epoch) as vectors, explained(f"write {output}"), locks.writing(output):
        if vectors.warning:
            progress(Notice(vectors.warning, warning=True))
        about, found = vectors.about, found_content(output)
        old = open_file(output).manifest if found and is_store(output) else None
        if names is not None:
            about = about._replace(names=read_names(os.fspath(names), about.dim))
            if not about.names:
                progress(Notice(f"{names} names no dimension.", warning=True))
            if old and output.samefile(store_in(Path(source))):  # it only gets the names, and is no copy
                about, precision = about._replace(provenance=old.provenance), asked or old.precision
                index = index and old.indexed
        elif old and old.names and digest(old.provenance) == digest(about.provenance):  # they still fit
            about = about._replace(names=dict(old.names))
        name = content_digest(format, about.provenance, precision, index)
        if (same := old if found == name else vectors.store) and same.precision == precision:
            about = about._replace(id=same.id)  # whatever the format, so that pickles that name the store accept it
        batches = partial(_batches, vectors, 32 if format == "lmdb" else precision, progress)
        if found not in (None, name) and not force:
            raise StreamvecError(f"{output} holds other vectors, or is damaged. Add --force to replace it.")
        if found and not force and (not old or about.names == dict(old.names)):
            progress(Notice(f"{output} is up to date."))
        elif format == "lmdb":
            with publishing(output) as draft:
                write_store(draft, batches(), about, precision, index)
        else:
            with publishing_with_receipt(output, name) as draft, draft.open("wb") as file:
                if format == "npz":
                    write_npz(file, batches, vectors.words, vectors.dim)
                else:
                    write_word2vec(file, batches(), vectors.words, vectors.dim, format == "word2vec-binary")
    return output


def chosen_format(output: Path, format: Format | None) -> Format:
    suffix = output.suffix.lower()
    require(suffix not in _COMPRESSED, f"export does not compress. Leave out {suffix}, and compress the file after.")
    require(
        format in (None, *get_args(Format)), f"--format must be one of {', '.join(get_args(Format))}, not {format!r}."
    )
    return format or _BY_SUFFIX.get(suffix, "lmdb")


def is_current(store: Path, run: StrPath, precision: Precision, index: bool) -> bool:
    with open_native(Path(run)) as vectors:
        return found_content(store) == content_digest("lmdb", vectors.about.provenance, precision, index)


def _batches(source: NativeVectors, precision: Precision, progress: Listener) -> Iterator[Batch]:
    done = 0
    for batch in source.batches():
        yield batch._replace(rows=Scaled.of(batch.rows, precision).unscaled()) if precision < 32 else batch
        progress(Progress("exporting", done := done + len(batch.words), source.words, "words"))


def content_digest(format: str, provenance: object, precision: Precision, indexed: bool) -> str:
    return digest([format, provenance, precision, indexed])


def _receipts(output: Path) -> dict[str, str]:
    """Content names by checksum, from a hidden file beside `output`: other tools' formats have no room for a mark."""
    with suppress(FileNotFoundError, msgspec.DecodeError):
        return msgspec.json.decode(hidden_sibling(output, "streamvec").read_bytes(), type=dict[str, str])
    return {}


def found_content(output: Path) -> str | None:
    """The content name of an existing output, "" if it is a damaged store, and None if there is no such file."""
    if not output.exists():
        return None
    if is_store(output):
        try:
            verify_file(output)
            about = open_file(output).manifest
        except DamagedError:
            return ""
        return content_digest("lmdb", about.provenance, about.precision, about.indexed)
    if output.is_file() and (receipts := _receipts(output)) and (name := receipts.get(checksum(output))):
        return name
    raise StreamvecError(
        f"{output} exists, and is not a whole file that streamvec wrote there. Remove it, or choose another output."
    )


@contextmanager
def publishing_with_receipt(output: Path, name: str) -> Iterator[Path]:
    with publishing(output) as draft:
        yield draft
        # The old file's receipt stays, since a kill may leave that file.
        old = {key: value for key, value in _receipts(output).items() if output.exists() and key == checksum(output)}
        with publishing(hidden_sibling(output, "streamvec")) as receipts:
            receipts.write_bytes(msgspec.json.encode(old | {checksum(draft): name}))


def warn_of_suffix(store: Path, advice: str, progress: Listener) -> None:
    """Warn if a store is named like another format, such as x.npy, because it would be taken for one."""
    if store.suffix.lower() not in _STORE_SUFFIXES and store.suffix[1:2].isalpha():
        what = f"{store} will be a streamvec store, which is an LMDB file, and not a {store.suffix} file."
        progress(Notice(f"{what} {advice}", warning=True))
