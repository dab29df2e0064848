"""`encode` and `encode_texts`: check the options and the output, run the steps, and publish the corpus."""

import os
from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from functools import partial
from itertools import zip_longest
from pathlib import Path

from streamvec.config.units import MIB
from streamvec.corpus.corpus import Corpus, CorpusManifest
from streamvec.corpus.encoding.encoder import Encoder, piece_names
from streamvec.corpus.encoding.inputs import ORIGIN_FILE, Files, Input, Origin, Texts
from streamvec.corpus.encoding.steps import Steps, read_origin
from streamvec.corpus.reading.files import InputSummary, find_sources
from streamvec.corpus.reading.formats import Boundary, Format, ReadOptions
from streamvec.errors import DamagedError, StreamvecError, advising, explained, require_whole
from streamvec.events import Listener, Notice, default_listener
from streamvec.system import locks, manifest
from streamvec.system.atomic import StrPath, discard, hidden_sibling, publishing, remove, require_replaceable, resolved
from streamvec.system.stopping import Deadline
from streamvec.text.streams import Decoding, Errors
from streamvec.text.tokenizer import Tokenizer, TokenizerName
from streamvec.workers.local import open_pool
from streamvec.workers.pool import Pool, fit_workers, interpreter_bytes, memory_budget
from streamvec.workers.remote import Requirements, require_address

Memory = str | int | None
PoolOpener = AbstractContextManager[Pool]

_FILES = (manifest.NAME, ORIGIN_FILE, "vocabulary/*.npy", "shards/[0-9]*.npy")
_READER_BYTES = 100 * MIB  # queued pieces, and pyarrow or a decompressor with a window as large as xz -9's
_WORKER_BYTES = 96 * MIB  # enough for a piece in which no word repeats


def encode(
    inputs: StrPath | Iterable[StrPath],
    output: StrPath,
    *,
    tokenizer: TokenizerName | None = None,
    token_pattern: str | None = None,
    language: str | None = None,
    lowercase: bool | None = None,
    boundary: Boundary = "line",
    format: Format | None = None,
    field: str | Iterable[str] | None = None,
    where: str | Iterable[str] = (),
    encoding: str | None = None,
    errors: Errors | None = None,
    workers: int | None = None,
    memory: str | int | None = None,
    dask: str | None = None,
    time_limit: str | float | None = None,
    force: bool = False,
    progress: Listener | None = None,
) -> Corpus:
    """Turn files and folders into a corpus. "-" is standard input. docs/inputs.md says what they may hold.

    An unfinished call continues when repeated, and a corpus that is already current is returned as it is.
    """
    deadline = Deadline(time_limit)
    words = Tokenizer.named(tokenizer, lowercase, token_pattern, language)
    reading = ReadOptions.of(
        boundary=boundary, format=format, field=field, where=where, encoding=encoding, errors=errors
    )
    summary = InputSummary()
    sources = find_sources([inputs] if isinstance(inputs, str | os.PathLike) else inputs, summary)
    files = Files(words, reading, words.splitting, summary, sources=sources)
    if all(os.path.isfile(source) and not os.path.getsize(source) for source in sources):
        raise files.no_words()
    progress = progress or default_listener
    pool = open_workers(Path(output), workers, memory, dask, deadline, progress)
    return _encode(files, Path(output), pool, deadline, force, progress)


def encode_texts(
    texts: Iterable[str] | Iterable[Sequence[str]],
    output: StrPath,
    *,
    tokenizer: TokenizerName | None = None,
    token_pattern: str | None = None,
    language: str | None = None,
    lowercase: bool | None = None,
    boundary: Boundary = "line",
    workers: int | None = None,
    memory: str | int | None = None,
    dask: str | None = None,
    time_limit: str | float | None = None,
    force: bool = False,
    progress: Listener | None = None,
) -> Corpus:
    """Turn strings, or lists of words, into a corpus, in one pass. No window crosses from one to the next.

    A list's words stay as they are, unless a tokenizer is named.
    """
    deadline = Deadline(time_limit)
    items, lists = Texts.peek(texts)
    given = lists and tokenizer is None and token_pattern is None
    words = Tokenizer.named("whitespace" if given else tokenizer, lowercase, token_pattern, language)
    reading = ReadOptions(Decoding(), ("text",), boundary)
    source = Texts(words, reading, "given" if given else words.splitting, texts=items, lists=lists, as_given=given)
    progress = progress or default_listener
    pool = open_workers(Path(output), workers, memory, dask, deadline, progress)
    corpus = _encode(source, Path(output), pool, deadline, force, progress)
    if source.check.untrimmed:
        progress(Notice(source.check.warning, warning=True))
    return corpus


def _encode(
    input: Input, output: Path, pool: PoolOpener, deadline: Deadline, force: bool, progress: Listener
) -> Corpus:
    def make(work: Path, workers: Pool) -> Path:
        return Encoder(Steps(work, workers, deadline, progress), input, wanted).run()

    wanted = Origin(input.tokenizer, input.reading, input.signature())
    write_corpus(output, pool, make, partial(_is_current, output, wanted, input), force, progress)
    if input.reading.decoding.errors == "replace" and wanted.summary.replaced:
        message = f"Broken bytes replaced: {wanted.summary.replaced:,}. If that is many, the --encoding is wrong."
        progress(Notice(message, warning=True))
    return Corpus(output)


def write_corpus(
    output: Path,
    pool: PoolOpener,
    make: Callable[[Path, Pool], Path],
    is_current: Callable[[Origin], bool],
    force: bool,
    progress: Listener,
) -> bool:
    """Publish the corpus that `make` builds in a work folder. Return False instead if the output is current."""
    with explained(f"write the corpus {output}"), locks.writing(output):
        if not manifest.is_vacant(output):
            if not force and manifest.kind_of(output) == CorpusManifest.KIND:
                if not is_current(_origin_of(output)):
                    raise StreamvecError(
                        f"{output} holds a corpus of other text or options. Add --force to replace it."
                    )
                _clear_away(output)
                progress(Notice(f"{output} is up to date."))
                return False
            manifest.require_only_our_files(output, CorpusManifest.KIND, _FILES)
        require_replaceable(output)
        with locks.replacing(output):
            with advising(lambda: "Repeat the command to continue."), pool as opened:
                draft = make(hidden_sibling(output, "work"), opened)
            if not manifest.is_vacant(output):  # again, for the user may have put something there meanwhile
                manifest.require_only_our_files(output, CorpusManifest.KIND, _FILES)
            with publishing(output) as outside:  # a swap must not leave the old corpus among the finished work
                draft.rename(outside)
        _clear_away(output)
        return True


def _memory_for(workers: int) -> int:
    return interpreter_bytes(workers) + _READER_BYTES + workers * _WORKER_BYTES


def _memory_for_readers(threads: int) -> int:
    """Each thread of a cluster's worker may read files of its own."""
    return _memory_for(threads) + (threads - 1) * _READER_BYTES


def open_workers(
    output: Path, workers: int | None, memory: Memory, dask: str | None, deadline: Deadline, progress: Listener
) -> PoolOpener:
    """Check the options now, and return a pool of workers that starts when it is entered."""
    if dask is None:
        return open_pool(fit_workers(workers, memory_budget(memory), _memory_for), ["text"], progress)
    from streamvec.workers.cluster import open_cluster  # late, because Dask is an extra

    require_address(dask)
    require_whole("--workers", 1 if workers is None else workers)
    budget = memory_budget(memory)
    fit_workers(1, budget, _memory_for)
    requirements = Requirements(None if memory is None else budget, _memory_for_readers, ("text",))
    return open_cluster(dask, output, requirements, workers, deadline, progress)


def _clear_away(output: Path) -> None:
    """Delete the temporary files that this attempt, or a killed one, has left beside a finished output."""
    work = hidden_sibling(output, "work")
    if work.exists():
        discard(work)
    for path in (hidden_sibling(work, "old"), hidden_sibling(output, "draft")):
        remove(path)


def _origin_of(output: Path) -> Origin:
    """What an intact corpus was made from."""
    try:
        Corpus(output).verify()
        found = read_origin(output)
        if not found:
            raise DamagedError(f"{output / ORIGIN_FILE} is missing or damaged.")
    except DamagedError as error:
        # With --force, `build` would discard its training too.
        raise DamagedError(f"{error} Delete {output}, and repeat the command to encode the text again.") from error
    return found


def _is_current(output: Path, wanted: Origin, input: Input, found: Origin) -> bool:
    """Whether the corpus matches the input. Unchanged files are trusted; streams and touched files are reread."""
    reading = replace(found.reading, given=wanted.reading.given)  # a default that is now given may change nothing
    if not found.tokenizer.has_options_of(wanted.tokenizer) or reading != wanted.reading:
        return False
    names = piece_names(input, found, resolved(output).parent)
    unchanged = wanted.signature is not None and found.signature == wanted.signature and found.reading == reading
    return unchanged or all(new == old for new, old in zip_longest(names, found.pieces))
