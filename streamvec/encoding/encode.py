"""`encode`. Every step publishes its results in a work folder beside the output, so a repeated call continues."""

import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import zip_longest
from pathlib import Path
from typing import Any

import msgspec
import xxhash

from streamvec import manifest
from streamvec.atomic import StrPath, aside, discard, locked, publishing, remove, require_replaceable
from streamvec.corpus.corpus import Corpus, CorpusManifest
from streamvec.corpus.shards import END_OF_LINE, SHARD, Shards
from streamvec.corpus.vocabulary import Vocabulary
from streamvec.encoding.cutting import Cut, cut_pieces
from streamvec.encoding.merging import Merge, hand_down_ranks, merge_tree, ranks_of, write_merge
from streamvec.encoding.pieces import Piece, write_piece
from streamvec.encoding.ranking import rank_words
from streamvec.encoding.sharding import lay_out, write_shard
from streamvec.encoding.sources import find_sources, signature
from streamvec.errors import DamagedError, StreamvecError, TimeLimitReached, explained
from streamvec.events import Listener, Notice, Progress, ignore
from streamvec.stopping import Deadline
from streamvec.streams import source_name
from streamvec.tokenizer import MAX_WORD_BYTES, Tokenizer, TokenizerName
from streamvec.units import MIB
from streamvec.workers.budget import fit_workers, interpreter_bytes, memory_budget
from streamvec.workers.pool import Pool, open_pool

_ORIGIN = "origin.json"
_FILES = (manifest.NAME, _ORIGIN, "vocabulary/*.npy", "shards/[0-9]*.npy")
_READER_BYTES = 100 * MIB  # pieces on their way, and a decompressor with a window as large as xz -9's
_WORKER_BYTES = 90 * MIB  # a piece in which no word repeats


class _Origin(msgspec.Struct):
    """What was read. It is kept apart from the manifest, which depends on the words alone."""

    tokenizer: Tokenizer
    signature: str | None
    pieces: list[str]

    @classmethod
    def find(cls, folder: Path) -> "_Origin | None":
        with suppress(FileNotFoundError, msgspec.DecodeError):
            return msgspec.json.decode((folder / _ORIGIN).read_bytes(), type=cls)
        return None

    def write(self, folder: Path) -> None:
        with publishing(folder / _ORIGIN) as draft:
            draft.write_bytes(msgspec.json.encode(self))


def encode(
    inputs: StrPath | Iterable[StrPath],
    output: StrPath,
    *,
    tokenizer: TokenizerName = "unicode",
    lowercase: bool | None = None,
    workers: int | None = None,
    memory: str | int | None = None,
    time_limit: str | float | None = None,
    force: bool = False,
    progress: Listener | None = None,
) -> Corpus:
    """Turn text files and folders, plain or compressed, into a corpus. "-" is standard input.

    An unfinished call continues when repeated, and a corpus that is already current is returned as it is.
    """
    output, progress, deadline = Path(output), progress or ignore, Deadline(time_limit)
    workers = fit_workers(
        workers, memory_budget(memory), lambda count: interpreter_bytes(count) + _READER_BYTES + count * _WORKER_BYTES
    )
    sources = find_sources([inputs] if isinstance(inputs, str | os.PathLike) else inputs)
    origin = _Origin(Tokenizer.named(tokenizer, lowercase), signature(sources), [])
    work = aside(output, "work")
    with explained(f"write the corpus {output}"), locked(output):
        if not manifest.is_vacant(output):
            if not force and manifest.kind_of(output) == CorpusManifest.KIND:
                _require_current(output, origin, sources)
                _clear_away(output)
                progress(Notice(f"{output} is up to date."))
                return Corpus(output)
            manifest.require_ours(output, CorpusManifest.KIND, _FILES)
        require_replaceable(output)
        with open_pool(workers, ["text"], progress) as pool:
            draft = _Encoder(work, origin, pool, deadline, progress).run(sources)
        if not manifest.is_vacant(output):  # again, for the user may have put something there meanwhile
            manifest.require_ours(output, CorpusManifest.KIND, _FILES)
        with publishing(output) as outside:  # a swap must not leave the old corpus among the finished work
            draft.rename(outside)
        _clear_away(output)
    corpus = Corpus(output)
    if dropped := corpus.manifest.overlong_tokens:
        progress(Notice(f"Tokens dropped for being over {MAX_WORD_BYTES} bytes long: {dropped:,}.", warning=True))
    return corpus


def _clear_away(output: Path) -> None:
    """Whatever this or a killed attempt has left beside a whole output."""
    if (work := aside(output, "work")).exists():
        discard(work)
    for path in (aside(work, "old"), aside(output, "draft")):
        remove(path)


def _name(number: int, cut: Cut) -> str:
    return f"{number:08}-{xxhash.xxh3_128_hexdigest(cut.text)}"


def _require_current(output: Path, wanted: _Origin, sources: list[str]) -> None:
    """Unchanged files are taken on trust. Streams and touched files are read and compared."""
    try:
        Corpus(output).verify()
    except DamagedError as error:
        raise DamagedError(f"{error} Add --force to encode the text again.") from error
    found = _Origin.find(output)
    if found and found.tokenizer == wanted.tokenizer:
        names = (_name(*numbered) for numbered in enumerate(cut_pieces(sources, 0, wanted.tokenizer)))
        unchanged = wanted.signature is not None and found.signature == wanted.signature
        if unchanged or all(new == old for new, old in zip_longest(names, found.pieces)):
            return
    raise StreamvecError(f"{output} holds a corpus of other text or options. Add --force to replace it.")


@dataclass
class _Encoder:
    work: Path
    origin: _Origin
    pool: Pool
    deadline: Deadline
    progress: Listener
    advanced: bool = False  # every attempt does some new work, however short its time limit

    def run(self, sources: list[str]) -> Path:
        """Build the corpus inside the work folder, and return where."""
        pieces = self._tokenize(sources)
        tokens = sum(piece.tokens for piece in pieces)
        if not tokens:
            discard(self.work)
            others = f" and {len(sources) - 1:,} other files" if len(sources) > 1 else ""
            raise StreamvecError(f"There are no words in {source_name(sources[0])}{others}.")

        self.origin.pieces = [piece.name for piece in pieces]
        levels = merge_tree(self.origin.pieces)
        for level in levels:
            self._step("counting", write_merge, [(self.work / merge.name, (self.work, merge)) for merge in level])

        everything = levels[-1][0].name
        draft, ranks = self.work / f"corpus-{everything}", self.work / f"ranks-{everything}"
        words = len(Vocabulary(self.work / everything))
        if words >= END_OF_LINE:
            raise StreamvecError(f"The text has {words:,} distinct words, and a corpus holds under {END_OF_LINE:,}.")
        if ranks.exists() and not draft.exists():  # an attempt stopped while it was publishing the draft
            discard(ranks)
        self._step("ranking", _rank, [(ranks, (self.work, levels, draft, ranks))])

        layout, length = lay_out(pieces, SHARD)
        files = [Shards(draft / "shards", length, SHARD).file(number) for number in range(len(layout))]
        jobs = [(file.path, (self.work, ranks, file, excerpts)) for file, excerpts in zip(files, layout, strict=True)]
        self._step("writing", write_shard, jobs)

        for name in (manifest.NAME, _ORIGIN):  # left by an attempt that stopped just before publishing
            remove(draft / name)
            remove(aside(draft / name, "draft"))
        CorpusManifest(
            tokenizer=self.origin.tokenizer,
            words=words,
            tokens=tokens,
            lines=length - tokens,
            overlong_tokens=sum(piece.overlong_tokens for piece in pieces),
            shard_length=SHARD,
            files=manifest.checksums(draft),
        ).write(draft)
        self.origin.write(draft)
        return draft

    def _tokenize(self, sources: list[str]) -> list[Piece]:
        pieces = self._recover()
        first_source = (pieces[-1].next_source or 0) if pieces else 0
        finished = False

        def jobs() -> Iterator[tuple[Any, ...]]:
            nonlocal finished
            for number, cut in enumerate(cut_pieces(sources, first_source, self.origin.tokenizer), len(pieces)):
                if not (self.work / (name := _name(number, cut))).exists() and not self._may_start():
                    return
                yield self.work, name, cut.text, cut.next_source, self.origin.tokenizer
            finished = True

        tokens = sum(piece.tokens for piece in pieces)
        for piece in self.pool.map(write_piece, jobs()):
            pieces.append(piece)
            tokens += piece.tokens
            self.progress(Progress("reading", tokens, None, "words"))
        if not finished:
            raise _out_of_time()
        self.progress(Progress("reading", tokens, tokens, "words"))
        return pieces

    def _recover(self) -> list[Piece]:
        """The pieces of the files that an earlier attempt finished, which need not be read again.

        Its other pieces, and all pieces of streams, are known again by their text.
        """
        if self.work.exists() and _Origin.find(self.work) != self.origin:
            discard(self.work)
        self.work.mkdir(exist_ok=True)
        self.origin.write(self.work)
        pieces: list[Piece] = []
        for number, name in enumerate(sorted(path.name for path in self.work.glob("[0-9]*-*"))):
            if self.origin.signature and name.startswith(f"{number:08}-") and (piece := Piece.find(self.work, name)):
                pieces.append(piece)
            else:
                break
        while pieces and pieces[-1].next_source is None:
            pieces.pop()
        return pieces

    def _step(self, stage: str, task: Callable[..., None], jobs: list[tuple[Path, tuple[Any, ...]]]) -> None:
        """Run those jobs whose result, the path beside each, is not there yet."""
        missing = [job for result, job in jobs if not result.exists()]
        done = len(jobs) - len(missing)
        self.progress(Progress(stage, done, len(jobs), "parts"))
        for _ in self.pool.map(task, (job for job in missing if self._may_start())):
            done += 1
            self.progress(Progress(stage, done, len(jobs), "parts"))
        if done < len(jobs):
            raise _out_of_time()

    def _may_start(self) -> bool:
        allowed, self.advanced = self.deadline.left > 0 or not self.advanced, True
        return allowed


def _out_of_time() -> TimeLimitReached:
    return TimeLimitReached("Stopped at the time limit. Repeat the command to continue.")


def _rank(work: Path, levels: list[list[Merge]], corpus: Path, ranks: Path) -> None:
    everything = levels[-1][0].name
    remove(corpus)
    with publishing(ranks) as ranks_draft, publishing(corpus) as corpus_draft:
        ranks_draft.mkdir()
        (corpus_draft / "shards").mkdir(parents=True)
        rank_words(Vocabulary(work / everything), corpus_draft / "vocabulary", ranks_of(ranks_draft, everything))
        for level in reversed(levels):
            for merge in level:
                hand_down_ranks(work, ranks_draft, merge)
