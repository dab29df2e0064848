"""`themes`: check the options, pass the documents through the workers once, and write the outputs."""

from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import IO, Any

from streamvec.analysis.themes import batches, chance, groups
from streamvec.analysis.themes.inputs import documents_of
from streamvec.analysis.themes.summary import Entry, Summary
from streamvec.config.units import MIB, format_size
from streamvec.corpus.reading.documents import Document, Unit
from streamvec.corpus.reading.files import InputSummary, describe_skipped
from streamvec.corpus.reading.formats import Format, ReadOptions
from streamvec.corpus.reading.values import as_text
from streamvec.errors import StreamvecError, explained, needing, require, require_whole
from streamvec.events import Listener, Notice, Progress, default_listener
from streamvec.store.file import verify_file
from streamvec.store.shares import background_of
from streamvec.store.store import Store, theme_pooler
from streamvec.system import locks
from streamvec.system.atomic import StrPath
from streamvec.system.temporary import temporary_folder
from streamvec.text.streams import Errors
from streamvec.vectors.tables import table_suffix, writing_table
from streamvec.workers.local import open_pool
from streamvec.workers.pool import fit_workers, interpreter_bytes, memory_budget

_BATCH_CHARACTERS = 3 << 20
_BATCH_SHARES = 1 << 21
_MAIN_BYTES = 140 * MIB  # a reader, a table's writer, and the sums of one batch
_WORKER_BYTES = 130 * MIB  # a batch, its words' vectors, and the results that wait
_BYTES_PER_CHARACTER = 16  # of a document that is larger than a batch
_CHECKED_TOKENS = 2_000_000  # after which an unsuitable store is refused, without reading the rest
_OPENING = 160  # characters
_DIGITS = 5  # of a share in CSV


def themes(
    store: StrPath,
    inputs: StrPath | Iterable[Any],
    *,
    k: int = 20,
    by: str | None = None,
    keep: str | Iterable[str] = (),
    document: Unit | None = None,
    output: StrPath | None = None,
    plot: StrPath | None = None,
    format: Format | None = None,
    field: str | Iterable[str] | None = None,
    where: str | Iterable[str] = (),
    encoding: str | None = None,
    errors: Errors | None = None,
    workers: int | None = None,
    memory: str | int | None = None,
    force: bool = False,
    progress: Listener | None = None,
) -> dict[str, Any]:
    """The k most telling themes of some documents, or with `by` those in which that field's groups differ most.

    A theme is a dimension of the store. `inputs` are files and folders as for `encode`, or strings, dicts or a pandas
    table. In plain text a `document` is a line, a paragraph or a file. `output` is a table (.csv, .tsv, .parquet) of
    each document's shares and its fields of `keep`. `plot` is a picture (.png, .svg, .pdf).
    """
    progress = progress or default_listener
    require_whole("-k", k, 0)
    kept = list(dict.fromkeys([keep] if isinstance(keep, str) else keep))
    fields = kept if by is None else [*kept, by]
    for name in fields:
        require(isinstance(name, str) and bool(name), f"--by and --keep take a field's name, not {name!r:.60}.")
    reading = ReadOptions.of(format=format, field=field, where=where, encoding=encoding, errors=errors)
    suffix = None if output is None else table_suffix(Path(output))
    if plot is not None:
        require(k > 0, "--plot needs a -k of at least 1.")
        with needing("report", "--plot"):
            from streamvec.analysis.themes import picture
        picture_format = picture.format_of(Path(plot))

    with ExitStack() as stack:
        vectors = stack.enter_context(Store(store))
        verify_file(vectors.path)
        file = theme_pooler(vectors).file
        background, budget = background_of(file), memory_budget(memory)
        need = partial(_memory_for, vectors.dim, by is not None)
        workers = fit_workers(workers, budget, need)
        read = InputSummary()
        documents = documents_of(inputs, reading, stack.enter_context(temporary_folder()), read, fields, document)
        picture_file = None if plot is None else stack.enter_context(_replacing(Path(plot), force))
        write_rows = None
        if output is not None and suffix:
            require("document" not in kept, "--keep document would hide the table's own column. Rename that field.")
            table_file, labels = stack.enter_context(_replacing(Path(output), force)), ["document", *kept]
            table = writing_table(table_file, suffix, dict.fromkeys(labels, str), vectors.feature_names(), _DIGITS)
            write_rows = stack.enter_context(table)

        summary, waiting = Summary(file, background, by), deque[list[Entry]]()

        def calls() -> Iterator[tuple[Any, ...]]:
            for batch in _batches(documents, _BATCH_SHARES // vectors.dim + 1, budget, need(workers)):
                waiting.append([_entry(each, kept) for each in batch])
                yield [each.text for each in batch], [each.markup for each in batch]

        with open_pool(workers, batches.KERNELS, progress) as pool:
            for measured in pool.map(batches.Measurer(vectors, background), calls()):
                entries = waiting.popleft()
                summary.add(entries, measured)
                if summary.tokens >= _CHECKED_TOKENS:
                    summary.require_known_words()
                if write_rows:
                    write_rows([(each.place, *each.kept.values()) for each in entries], measured.shares)
                progress(Progress("reading", summary.documents, None, "documents"))
            if not summary.documents:
                raise StreamvecError("--where leaves out every document." if where else "There are no documents.")
            summary.require_known_words()
            progress(Progress("reading", summary.documents, summary.documents, "documents"))
            results, found_groups, beyond = summary.results(k)
        if read.skipped:
            progress(Notice(f"Skipped: {describe_skipped(read.skipped)}."))
        if read.replaced:
            progress(Notice(f"Broken bytes replaced: {read.replaced:,}. If that is many, --encoding is wrong.", True))
        if picture_file:
            with explained(f"write {plot}"):
                picture.draw(picture_file, picture_format, results, found_groups, by, progress)

    counts = {"documents": summary.documents, "empty": summary.empty, "tokens": summary.tokens}
    counts |= {"unknown_tokens": summary.unknown} | ({} if by is None else {"beyond_chance": beyond})
    return counts | {"results": results}


def _memory_for(dim: int, grouped: bool, workers: int) -> int:
    of_groups = 16 * dim * (chance.SAMPLE + 2 * groups.MOST_NAMES + 2 * groups.MOST_NARROW_BINS) if grouped else 0
    return interpreter_bytes(workers) + _MAIN_BYTES + workers * _WORKER_BYTES + of_groups


def _batches(documents: Iterable[Document], most: int, budget: int, used: int) -> Iterator[list[Document]]:
    """Lists of at most `most` documents. They do not depend on the resources, and so neither do the results."""
    batch: list[Document] = []
    characters = 0
    for document in documents:
        need = used + (len(document.text) - _BATCH_CHARACTERS) * _BYTES_PER_CHARACTER
        if need > budget:
            raise StreamvecError(
                f"{_place(document)} is too long for one document. Give --memory {format_size(need)} or more, or for "
                "plain text --document line or paragraph."
            )
        if batch and (len(batch) == most or characters + len(document.text) > _BATCH_CHARACTERS):
            yield batch
            batch, characters = [], 0
        batch.append(document)
        characters += len(document.text)
    if batch:
        yield batch


def _place(document: Document) -> str:
    return f"{document.file}, {document.place}" if document.file and document.place else document.file or document.place


def _entry(document: Document, kept: Sequence[str]) -> Entry:
    """The document's values are those of the `kept` fields, and then that of --by, if any."""
    cells = dict(zip(kept, map(_cell, document.values), strict=False))
    return Entry(_place(document), document.text[:_OPENING], cells, document.values[-1] if document.values else None)


def _cell(value: Any) -> str | None:
    if isinstance(value, list):
        return "; ".join(map(as_text, value))
    return value if isinstance(value, str | None) else as_text(value)


@contextmanager
def _replacing(output: Path, force: bool) -> Iterator[IO[bytes]]:
    """A file that becomes `output` if the block ends well. Only with `force` does it replace one, and only ours."""
    from streamvec.vectors.export import found_content, publishing_with_receipt  # late, because it loads zarr

    with explained(f"write {output}"), locks.writing(output):
        if found_content(output) is not None and not force:
            raise StreamvecError(f"{output} exists. Add --force to replace it.")
        with publishing_with_receipt(output, "themes") as draft, draft.open("wb") as file:
            yield file
