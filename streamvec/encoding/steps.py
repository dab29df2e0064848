"""The steps of encoding in order. Each publishes its results in a work folder, so a repeated call continues."""

import copy
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import xxhash

from streamvec.corpus.corpus import CorpusManifest
from streamvec.corpus.shards import END_OF_LINE, SHARD, Shards
from streamvec.corpus.vocabulary import Vocabulary
from streamvec.encoding.counting import Merge, hand_down_ranks, merge_tree, rank_words, ranks_of, write_merge
from streamvec.encoding.cutting import RawPiece
from streamvec.encoding.inputs import Input, Origin
from streamvec.encoding.pieces import Piece, write_piece
from streamvec.encoding.sharding import lay_out, write_shard
from streamvec.errors import StreamvecError, TimeLimitReached
from streamvec.events import Listener, Progress
from streamvec.files import manifest
from streamvec.files.atomic import discard, publishing_once
from streamvec.system.stopping import Deadline
from streamvec.workers.pool import Pool

_UNSEGMENTED = 0.05  # warn if more than this share of the text has no spaces between words


def piece_name(number: int, cut: RawPiece) -> str:
    return f"{number:08}-{xxhash.xxh3_128_hexdigest(cut.text, cut.markup)}"


@dataclass
class Encoder:
    work: Path
    input: Input
    origin: Origin
    pool: Pool
    deadline: Deadline
    progress: Listener
    advanced: bool = False  # every attempt does some new work, however short its time limit

    def run(self) -> Path:
        """Build the corpus inside the work folder, and return where."""
        pieces = self._tokenize()
        tokens = sum(piece.tokens for piece in pieces)
        if not tokens:
            discard(self.work)
            raise self.input.no_words()

        self.origin.pieces, self.origin.summary = [piece.name for piece in pieces], self.input.summary
        unsegmented = sum(piece.unsegmented * piece.size for piece in pieces)
        self.origin.unsegmented = unsegmented > _UNSEGMENTED * sum(piece.size for piece in pieces)
        levels = merge_tree(self.origin.pieces)
        for level in levels:
            self._step("counting", write_merge, [(self.work / merge.name, (self.work, merge)) for merge in level])

        everything = levels[-1][0].name
        ranks = self.work / f"ranks-{everything}"
        words = len(Vocabulary(self.work / everything))
        if words >= END_OF_LINE:
            raise StreamvecError(f"The text has {words:,} distinct words, and a corpus holds under {END_OF_LINE:,}.")
        self._step("ranking", _rank, [(ranks, (self.work, levels, ranks))])

        layout, length = lay_out(pieces, SHARD)
        files = [Shards(self.work / f"shard-{n}-{everything}", length, SHARD).file(n) for n in range(len(layout))]
        calls = [(file.path, (self.work, ranks, file, excerpts)) for file, excerpts in zip(files, layout, strict=True)]
        self._step("writing", write_shard, calls)

        (draft := self.work / "corpus").mkdir()
        (ranks / "vocabulary").rename(draft / "vocabulary")
        (draft / "shards").mkdir()
        for file in files:
            file.path.rename(draft / "shards" / file.path.name)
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

    def _tokenize(self) -> list[Piece]:
        pieces = self._recover()
        first_source, finished = 0, False
        if pieces:
            first_source, self.input.summary = pieces[-1].next_source or 0, copy.deepcopy(pieces[-1].summary)

        def calls() -> Iterator[tuple[Any, ...]]:
            nonlocal finished
            for number, cut in enumerate(self.input.cuts(first_source, self.work), len(pieces)):
                if not (self.work / (name := piece_name(number, cut))).exists() and not self._may_start():
                    return
                how = self.input.tokenizer, self.input.splitting, self.input.reading.boundary
                yield self.work, name, cut, copy.deepcopy(self.input.summary), *how
            finished = True

        tokens = sum(piece.tokens for piece in pieces)
        for piece in self.pool.map(write_piece, calls()):
            pieces.append(piece)
            tokens += piece.tokens
            self.progress(Progress("reading", tokens, None, "words"))
        if not finished:
            raise _out_of_time()
        self.progress(Progress("reading", tokens, tokens, "words"))
        return pieces

    def _recover(self) -> list[Piece]:
        """The pieces of the files that an earlier attempt finished, which need not be read again.

        Its other pieces, and all pieces of streams, are known again by their text. Damaged results are done again.
        """
        if self.work.exists() and Origin.find(self.work) != self.origin:
            discard(self.work)
        self.work.mkdir(exist_ok=True)
        self.origin.write(self.work)
        for result in self.work.glob("[!.]*"):
            if result.is_dir() and not manifest.is_intact(result):
                discard(result)
        pieces: list[Piece] = []
        for number, name in enumerate(sorted(path.name for path in self.work.glob("[0-9]*-*"))):
            if self.origin.signature and name.startswith(f"{number:08}-") and (piece := Piece.find(self.work, name)):
                pieces.append(piece)
            else:
                break
        while pieces and pieces[-1].next_source is None:
            pieces.pop()
        return pieces

    def _step(self, stage: str, task: Callable[..., None], calls: list[tuple[Path, tuple[Any, ...]]]) -> None:
        """Run `task` for each (result path, arguments) in `calls` whose result does not exist yet."""
        missing = [arguments for result, arguments in calls if not result.exists()]
        done = len(calls) - len(missing)
        self.progress(Progress(stage, done, len(calls), "parts"))
        for _ in self.pool.map(task, (arguments for arguments in missing if self._may_start())):
            done += 1
            self.progress(Progress(stage, done, len(calls), "parts"))
        if done < len(calls):
            raise _out_of_time()

    def _may_start(self) -> bool:
        allowed, self.advanced = self.deadline.left > 0 or not self.advanced, True
        return allowed


def _out_of_time() -> TimeLimitReached:
    return TimeLimitReached("Stopped at the time limit.")


def _rank(work: Path, levels: list[list[Merge]], ranks: Path) -> None:
    everything = levels[-1][0].name
    with publishing_once(ranks) as draft:
        rank_words(Vocabulary(work / everything), draft / "vocabulary", ranks_of(draft, everything))
        for level in reversed(levels):
            for merge in level:
                hand_down_ranks(work, draft, merge)
        manifest.record_checksums(draft)
