"""`encode` and `encode_texts`: check the options and the output, run the steps, and publish the corpus."""

import os
from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager
from itertools import zip_longest
from pathlib import Path

from streamvec import locks, manifest
from streamvec.atomic import StrPath, aside, discard, publishing, remove, require_replaceable, resolved
from streamvec.corpus.corpus import Corpus
from streamvec.corpus.folder import CorpusFolder, CorpusManifest
from streamvec.decoding import Decoding, Errors
from streamvec.encoding import origin
from streamvec.encoding.inputs import Files, Input, Texts
from streamvec.encoding.origin import Origin
from streamvec.encoding.reading import Boundary, Reading
from streamvec.encoding.sources import find_sources
from streamvec.encoding.steps import Encoder, piece_name
from streamvec.encoding.tally import Tally
from streamvec.errors import DamagedError, StreamvecError, advising, explained, require_whole
from streamvec.events import Listener, Notice, ignore
from streamvec.stopping import Deadline
from streamvec.tokenizer import MAX_WORD_BYTES, Tokenizer, TokenizerName
from streamvec.units import MIB
from streamvec.workers.budget import fit_workers, interpreter_bytes, memory_budget
from streamvec.workers.local import open_pool
from streamvec.workers.pool import Pool
from streamvec.workers.terms import Terms

_FILES = (manifest.NAME, origin.NAME, "vocabulary/*.npy", "shards/[0-9]*.npy")
_READER_BYTES = 100 * MIB  # pieces on their way, and pyarrow or a decompressor with a window as large as xz -9's
_WORKER_BYTES = 96 * MIB  # a piece in which no word repeats


def encode(
    inputs: StrPath | Iterable[StrPath],
    output: StrPath,
    *,
    tokenizer: TokenizerName | None = None,
    token_pattern: str | None = None,
    lowercase: bool | None = None,
    boundary: Boundary = "line",
    field: str | Iterable[str] = "text",
    encoding: str = "utf-8",
    errors: Errors = "strict",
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
    deadline, words = Deadline(time_limit), Tokenizer.named(tokenizer, lowercase, token_pattern)
    fields = (field,) if isinstance(field, str) else tuple(dict.fromkeys(field))
    reading, tally = Reading(Decoding.of(encoding, errors), fields, boundary), Tally()
    sources = find_sources([inputs] if isinstance(inputs, str | os.PathLike) else inputs, tally)
    files = Files(words, reading, words.splitting, tally, sources=sources)
    if all(os.path.isfile(source) and not os.path.getsize(source) for source in sources):
        raise files.no_words()
    return _encode(files, Path(output), workers, memory, dask, deadline, force, progress or ignore)


def encode_texts(
    texts: Iterable[str] | Iterable[Sequence[str]],
    output: StrPath,
    *,
    tokenizer: TokenizerName | None = None,
    token_pattern: str | None = None,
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
    deadline, (items, lists) = Deadline(time_limit), Texts.peek(texts)
    given = lists and tokenizer is None and token_pattern is None
    words = Tokenizer.named("whitespace" if given else tokenizer, lowercase, token_pattern)
    reading = Reading(Decoding(), ("text",), boundary)
    source = Texts(words, reading, "given" if given else words.splitting, texts=items, lists=lists, as_given=given)
    return _encode(source, Path(output), workers, memory, dask, deadline, force, progress or ignore)


def _encode(
    input: Input,
    output: Path,
    workers: int | None,
    memory: str | int | None,
    dask: str | None,
    deadline: Deadline,
    force: bool,
    progress: Listener,
) -> Corpus:
    pool = _pool(output, workers, memory, dask, deadline, progress)
    wanted = Origin(input.tokenizer, input.reading, input.signature())
    with explained(f"write the corpus {output}"), locks.writing(output):
        if not manifest.is_vacant(output):
            if not force and manifest.kind_of(output) == CorpusManifest.KIND:
                _require_current(output, wanted, input)
                _clear_away(output)
                progress(Notice(f"{output} is up to date."))
                return Corpus(output)
            manifest.require_ours(output, CorpusManifest.KIND, _FILES)
        require_replaceable(output)
        with locks.replacing(output):
            with advising(lambda: "Repeat the command to continue."), pool as opened:
                draft = Encoder(aside(output, "work"), input, wanted, opened, deadline, progress).run()
            if not manifest.is_vacant(output):  # again, for the user may have put something there meanwhile
                manifest.require_ours(output, CorpusManifest.KIND, _FILES)
            with publishing(output) as outside:  # a swap must not leave the old corpus among the finished work
                draft.rename(outside)
        _clear_away(output)
        _warn(CorpusFolder(output), wanted, progress)
        return Corpus(output)


def _memory_for(workers: int) -> int:
    return interpreter_bytes(workers) + _READER_BYTES + workers * _WORKER_BYTES


def _pool(
    output: Path,
    workers: int | None,
    memory: str | int | None,
    dask: str | None,
    deadline: Deadline,
    progress: Listener,
) -> AbstractContextManager[Pool]:
    """Its options are checked at once, and it starts when it is entered."""
    if dask is None:
        return open_pool(fit_workers(workers, memory_budget(memory), _memory_for), ["text"], progress)
    from streamvec.workers.cluster import open_cluster  # late, because Dask is an extra

    require_whole("--workers", 1 if workers is None else workers)
    fit_workers(1, budget := memory_budget(memory), _memory_for)
    terms = Terms(None if memory is None else budget, _memory_for, ("text",))
    return open_cluster(dask, output, terms, workers, deadline, progress)


def _warn(corpus: CorpusFolder, made_from: Origin, progress: Listener) -> None:
    tally, dropped = made_from.tally, corpus.manifest.overlong_tokens
    idle_fields = made_from.reading.fields != ("text",) and not tally.fields_read
    warnings = {
        "--field was not used: no input is JSON Lines or Parquet.": idle_fields,
        f"Broken bytes replaced: {tally.replaced:,}. If that is many, the --encoding is wrong.": tally.replaced,
        f"Tokens dropped for being over {MAX_WORD_BYTES} bytes long: {dropped:,}.": dropped,
        "Much of the text is Chinese, Japanese, Thai or the like without spaces, so whole phrases became words. "
        "Segment it first, as with jieba, MeCab or PyThaiNLP.": made_from.unsegmented,
    }
    for message, due in warnings.items():
        if due:
            progress(Notice(message, warning=True))


def _clear_away(output: Path) -> None:
    """Whatever this or a killed attempt has left beside a whole output."""
    if (work := aside(output, "work")).exists():
        discard(work)
    for path in (aside(work, "old"), aside(output, "draft")):
        remove(path)


def _require_current(output: Path, wanted: Origin, input: Input) -> None:
    """Unchanged files are taken on trust. Streams and touched files are read and compared."""
    try:
        CorpusFolder(output).verify()
        if not (found := Origin.find(output)):
            raise DamagedError(f"{output / origin.NAME} is missing or damaged.")
    except DamagedError as error:
        # With --force, `build` would discard its training too.
        raise DamagedError(f"{error} Delete {output}, and repeat the command to encode the text again.") from error
    if found.tokenizer.has_options_of(wanted.tokenizer) and found.reading == wanted.reading:
        names = (piece_name(*numbered) for numbered in enumerate(input.cuts(0, resolved(output).parent)))
        unchanged = wanted.signature is not None and found.signature == wanted.signature
        if unchanged or all(new == old for new, old in zip_longest(names, found.pieces)):
            return
    raise StreamvecError(f"{output} holds a corpus of other text or options. Add --force to replace it.")
