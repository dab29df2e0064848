"""`export`: a run's snapshot, or a store, to a store or to another tool's format."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Literal, get_args

from streamvec.errors import StreamvecError, explained, require
from streamvec.events import Listener, Notice, Progress, ignore
from streamvec.files import locks
from streamvec.files.atomic import StrPath, publishing
from streamvec.interchange.native import NativeVectors, open_native
from streamvec.interchange.npz import write_npz
from streamvec.interchange.outputs import content_digest, found_content, publishing_with_receipt, warn_of_suffix
from streamvec.interchange.word2vec import write_word2vec
from streamvec.options.units import MIB
from streamvec.store.records import Precision, Scaled, require_precision
from streamvec.store.vectors import Batch
from streamvec.store.writer import Description, write_store
from streamvec.workers.pool import fit_workers, memory_budget

Format = Literal["lmdb", "word2vec", "word2vec-binary", "npz"]
_BY_SUFFIX: dict[str, Format] = {".txt": "word2vec", ".vec": "word2vec", ".bin": "word2vec-binary", ".npz": "npz"}
_COMPRESSED = (".gz", ".bz2", ".xz", ".zst", ".zip")
_MEMORY = 256 * MIB  # the interpreter and one band of the store, whatever the vocabulary


def export(
    source: StrPath,
    output: StrPath,
    *,
    format: Format | None = None,
    epoch: int | None = None,
    precision: Precision | None = None,
    index: bool = True,
    memory: str | int | None = None,
    force: bool = False,
    progress: Listener | None = None,
) -> Path:
    """Write a run's last snapshot, that of `epoch`, or a store's vectors to a file. One that is current is left alone.

    The format follows the suffix (.txt, .vec, .bin, .npz), and is otherwise a store. Values have 16 bits in a store
    and 32 elsewhere. A store without its `index` is half the size, and finds neighbours by a scan.
    """
    output, progress = Path(output), progress or ignore
    named, format = format, chosen_format(output, format)
    if not named and format == "lmdb":
        warn_of_suffix(output, "The other formats are .txt, .vec, .bin and .npz.", progress)
    precision = require_precision((16 if format == "lmdb" else 32) if precision is None else precision)
    require(index or format == "lmdb", f"--no-index applies only to a store, not to --format {format}.")
    fit_workers(1, memory_budget(memory), lambda _: _MEMORY)
    with open_native(Path(source), epoch) as vectors, explained(f"write {output}"), locks.writing(output):
        if vectors.warning:
            progress(Notice(vectors.warning, warning=True))
        name = content_digest(format, vectors.provenance, precision, index)
        batches = partial(_batches, vectors, format != "lmdb" and precision == 16, progress)
        if (found := found_content(output)) is not None and not force:
            if found != name:
                raise StreamvecError(f"{output} holds other vectors, or is damaged. Add --force to replace it.")
            progress(Notice(f"{output} is up to date."))
        elif format == "lmdb":
            with publishing(output) as draft:
                about = Description(vectors.dim, vectors.tokenizer, vectors.provenance)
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
        return found_content(store) == content_digest("lmdb", vectors.provenance, precision, index)


def _batches(source: NativeVectors, rounded: bool, progress: Listener) -> Iterator[Batch]:
    done = 0
    for batch in source.batches():
        yield batch._replace(rows=Scaled.of(batch.rows, 16).unscaled()) if rounded else batch
        progress(Progress("exporting", done := done + len(batch.words), source.words, "words"))
