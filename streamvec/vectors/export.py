"""`export`: a run's snapshot, or a store, to a store or to another tool's format.

It knows its own files again, so that a repeated export does nothing, and --force deletes nothing of the user's.
"""

import math
import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any, Literal, get_args

import msgspec
import numpy as np

from streamvec.config.units import MIB
from streamvec.corpus.vocabulary import BATCH
from streamvec.errors import DamagedError, StreamvecError, explained, require, require_whole
from streamvec.events import Listener, Notice, Progress, default_listener
from streamvec.store.bands import COMMON, read_batches
from streamvec.store.file import INHERITED_KEY, SPELLING_KEY, StoreManifest, is_store, open_file, store_in, verify_file
from streamvec.store.records import Precision, Scaled, require_precision
from streamvec.store.store import Store
from streamvec.store.vectors import Batch, batch_words
from streamvec.store.writer import Description, write_store
from streamvec.system import locks
from streamvec.system.arrays import spans
from streamvec.system.atomic import StrPath, hidden_sibling, publishing
from streamvec.system.manifest import checksum, digest, part_of_build
from streamvec.system.temporary import temporary_folder
from streamvec.training.run.checkpoints import WarmStart
from streamvec.training.run.run import Run, RunManifest
from streamvec.training.run.snapshots import Snapshot
from streamvec.vectors.frames import write_frame
from streamvec.vectors.names import inherited_names, read_names
from streamvec.vectors.npz import write_npz
from streamvec.vectors.tables import TABLE_SUFFIXES, table_suffix
from streamvec.vectors.word2vec import write_word2vec
from streamvec.workers.pool import fit_workers, memory_budget

Format = Literal["lmdb", "word2vec", "word2vec-binary", "npz", "csv", "tsv", "parquet"]
_BY_SUFFIX: dict[str, Format] = {
    ".txt": "word2vec",
    ".vec": "word2vec",
    ".bin": "word2vec-binary",
    ".npz": "npz",
    ".csv": "csv",
    ".tsv": "tsv",
    ".parquet": "parquet",
}
_NOT_WRITTEN = (  # other programs' formats, which a store of such a name would be taken for
    *(".arrow", ".feather", ".xls", ".xlsx", ".json", ".jsonl", ".xml", ".html", ".sqlite"),
    *(".npy", ".h5", ".hdf5", ".h5ad", ".zarr", ".mat", ".mtx", ".rds", ".pkl", ".pickle", ".joblib", ".tar"),
    *(".pt", ".pth", ".safetensors", ".onnx", ".kv", ".model", ".w2v", ".emb", ".ftz", ".fifu", ".magnitude"),
)
_COMPRESSED = (".gz", ".bz2", ".xz", ".zst", ".zip")
_MEMORY = 256 * MIB  # the interpreter and one band of the store, whatever the vocabulary


@dataclass(frozen=True)
class NativeVectors:
    words: int
    about: Description  # whose provenance is equal only for equal vectors
    batches: Callable[[], Iterator[Batch]]
    warning: str = ""
    store: StoreManifest | None = None  # if they come from one
    run: RunManifest | None = None  # or else

    @property
    def dim(self) -> int:
        return self.about.dim


@contextmanager
def open_native(path: Path, epoch: int | None = None, *, unfinished: bool = False) -> Iterator[NativeVectors]:
    """Open a run's or a store's vectors, which stay the same during this block, whatever other commands write.

    A run must be finished, unless an `epoch` is asked for, or the caller takes an `unfinished` one's latest.
    """
    path = store_in(path if epoch is None else part_of_build(path, RunManifest.KIND))
    if path.is_dir() or not path.exists():
        if epoch is not None:
            require_whole("--epoch", epoch)
        with Run.open(path) as run, run.snapshot_in_use(epoch) as snapshot:
            made, epochs = snapshot.manifest.epoch, run.manifest.epochs
            if epoch is None and made < epochs and not unfinished:
                raise StreamvecError(
                    f"{path} is unfinished, at epoch {made} of {epochs}. Finish it with `streamvec train --resume`, "
                    f"or take these early vectors with `streamvec export --epoch {made}`."
                )
            yield _of_run(run, snapshot, epoch)
        return
    require(epoch is None, f"--epoch applies only to a run, and {path} is a file.")
    verify_file(path)
    file = open_file(path)
    found = file.manifest
    spelling, inherited = (bytes(file.view(b"meta", key)) for key in (SPELLING_KEY, INHERITED_KEY))
    provenance = found.provenance | {"copied_from": found.id}
    about = Description(found.dim, found.tokenizer, provenance, spelling, file.phrases, inherited, dict(found.names))
    yield NativeVectors(found.words, about, partial(read_batches, file), store=found)


def _of_run(run: Run, snapshot: Snapshot, epoch: int | None) -> NativeVectors:
    settings = run.manifest
    run.verify_vocabulary()
    snapshot.verify()
    provenance = {
        **settings.config.described(),
        "epoch": snapshot.manifest.epoch,
        "corpus": settings.corpus.fingerprint,
        "snapshot": snapshot.fingerprint,
        "parent": settings.parent_facts,
    }
    made, epochs, warnings = snapshot.manifest.epoch, settings.epochs, []
    if epoch is None and made < epochs:
        warnings.append(f"{run.path} is unfinished: this is epoch {made} of {epochs}.")
    if settings.predates_rotation(made):
        provenance["before_rotation"] = True
        warnings.append(
            f"Epoch {made} predates the rotation: its vectors are rough, and later epochs have other dimensions."
        )
    if snapshot.manifest.words < settings.words:
        rest = f"The other {settings.words - snapshot.manifest.words:,} are fitted after the last epoch"
        warnings.append(f"Epoch {made} has only the {snapshot.manifest.words:,} hot words. {rest}.")
    elif made < epochs and settings.hot_words < settings.trained_words:
        warnings.append(f"In epoch {made}, only the {settings.hot_words:,} hot words have learned from this corpus.")
    about = Description(snapshot.manifest.dim, settings.corpus.tokenizer, provenance, snapshot.spelling())
    about = about._replace(phrases=run.vocabulary.phrases(), inherited=_inherited(run))
    batches = partial(_snapshot_batches, run, snapshot)
    return NativeVectors(snapshot.manifest.words, about, batches, " ".join(warnings), run=settings)


def _inherited(run: Run) -> bytes:
    """A bit for each rank. There are none if the run had no parent, or if its `start` is damaged or deleted."""
    parent = run.manifest.config.parent
    if not parent:
        return b""
    try:
        order = WarmStart(run.warm_start_folder, run.manifest.config, run.manifest.corpus.blocks).checked_order()
    except StreamvecError:
        return b""
    trained = run.manifest.words - parent.inherited_words
    batches = (order.read(*span) >= trained for span in spans(len(order), BATCH))
    return b"".join(np.packbits(batch, bitorder="little").tobytes() for batch in batches)


def _snapshot_batches(run: Run, snapshot: Snapshot) -> Iterator[Batch]:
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
    index: bool | None = None,
    names: StrPath | None = None,
    memory: str | int | None = None,
    force: bool = False,
    progress: Listener | None = None,
) -> Path:
    """Write a finished run's vectors, those of an `epoch`, or a store's to a file. One that is current is left alone.

    The format follows the suffix (.txt, .vec, .bin, .npz, .csv, .tsv, .parquet), and is otherwise a store.
    A store from a run has 16 bits for a value, and an `index`, without which it is much smaller and finds neighbours
    by a scan. A store from a store keeps whatever is not given. Other formats have 32 bits.
    `names` is a file of lines with a dimension's number, a tab and a name. A store may be its own output to get them.
    """
    output, progress = store_in(Path(output)), progress or default_listener
    format = chosen_format(output, format)
    if format == "parquet":
        table_suffix(output.with_suffix(".parquet"))  # which names the extra, if it is missing
    if precision is not None:
        require_precision(precision)
    require(index is not False or format == "lmdb", f"--no-index applies only to a store, not to --format {format}.")
    require(names is None or format == "lmdb", f"--names applies only to a store, not to --format {format}.")
    require(isinstance(names, str | os.PathLike | None), f"names must be the path of a file, not {names!r:.60}.")
    fit_workers(1, memory_budget(memory), lambda _: _MEMORY)
    with open_native(Path(source), epoch) as vectors, explained(f"write {output}"), locks.writing(output):
        if vectors.warning:
            progress(Notice(vectors.warning, warning=True))
        found = found_content(output)
        old = open_file(output).manifest if found and is_store(output) else None
        copied = vectors.store if format == "lmdb" else None
        if precision is None:
            precision = copied.precision if copied else 16 if format == "lmdb" else 32
        if index is None:
            index = copied.indexed if copied else True
        about = vectors.about._replace(names=_names_for(vectors, old, names))
        if old and output.samefile(store_in(Path(source))) and precision == old.precision:  # so it is no copy
            about = about._replace(provenance=old.provenance)
        is_table = f".{format}" in TABLE_SUFFIXES
        content = [about.provenance, sorted(about.names.items())] if is_table else about.provenance
        name = content_digest(format, content, precision, index)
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
                elif is_table:
                    write_frame(file, f".{format}", batches(), _feature_names(Path(source), vectors, about))
                else:
                    write_word2vec(file, batches(), vectors.words, vectors.dim, format == "word2vec-binary")
    return output


def _feature_names(source: Path, vectors: NativeVectors, about: Description) -> list[str]:
    """The names of a table's columns. For a run, they come from a temporary store of its common words."""
    if vectors.store:
        return Store(source).feature_names()
    with temporary_folder() as folder:
        common = islice(vectors.batches(), math.ceil(COMMON / batch_words(vectors.dim)))
        write_store(folder / "common", common, Description(vectors.dim, None, {}, names=about.names))
        return Store(folder / "common").feature_names()


def _names_for(vectors: NativeVectors, old: StoreManifest | None, file: StrPath | None) -> Mapping[int, str]:
    """The names in the file, or else those of the `old` output if it has the same dimensions, or else the source's."""
    if file is not None:
        return read_names(os.fspath(file), vectors.dim)
    if old and old.names and _origin(old.provenance) == _origin(vectors.about.provenance):
        return dict(old.names)
    return inherited_names(vectors.run) if vectors.run else vectors.about.names


def _origin(provenance: dict[str, Any]) -> str:
    """What is equal for vectors with the same dimensions: their snapshot, or for other vectors all that is known."""
    return provenance.get("snapshot") or digest(provenance)


def chosen_format(output: Path, format: Format | None) -> Format:
    suffix = output.suffix.lower()
    require(suffix not in _COMPRESSED, f"export does not compress. Leave out {suffix}, and compress the file after.")
    require(
        format in (None, *get_args(Format)), f"--format must be one of {', '.join(get_args(Format))}, not {format!r}."
    )
    require(
        bool(format) or suffix not in _NOT_WRITTEN,
        f"export writes no {suffix} files. End the name with .lmdb for a store, or with {', '.join(_BY_SUFFIX)}.",
    )
    return format or _BY_SUFFIX.get(suffix, "lmdb")


def require_store_name(output: Path) -> None:
    """Refuse to give a store the suffix of another format."""
    suffix = output.suffix.lower()
    require(
        suffix not in (*_BY_SUFFIX, *_NOT_WRITTEN, *_COMPRESSED),
        f"This command writes a store, not a {suffix} file. End the name with .lmdb. "
        f"`streamvec export` then converts it to {', '.join(_BY_SUFFIX)}.",
    )


def _batches(source: NativeVectors, precision: Precision, progress: Listener) -> Iterator[Batch]:
    done = 0
    for batch in source.batches():
        yield batch._replace(rows=Scaled.of(batch.rows, precision).unscaled()) if precision < 32 else batch
        done += len(batch.words)
        progress(Progress("exporting", done, source.words, "words"))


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
    receipts = _receipts(output) if output.is_file() else {}
    name = receipts.get(checksum(output)) if receipts else None
    if name:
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
