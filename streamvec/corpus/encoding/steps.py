"""The steps of encoding in order. Each publishes its results in a work folder, so a repeated call continues.

The last is here too: the pieces are rewritten under their words' ranks, into shards of a fixed length.
"""

from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import numpy as np

from streamvec.corpus.corpus import END_OF_LINE, SHARD, CorpusManifest, Shards
from streamvec.corpus.encoding.counting import Merge, hand_down_ranks, merge_tree, rank_words, ranks_of, write_merge
from streamvec.corpus.encoding.inputs import ORIGIN_FILE, Origin
from streamvec.corpus.encoding.pieces import Piece, local_ids
from streamvec.corpus.vocabulary import Vocabulary
from streamvec.errors import StreamvecError, TimeLimitReached
from streamvec.events import Listener, Progress
from streamvec.migrate.manifests import upgraded_origin
from streamvec.system import manifest
from streamvec.system.arrays import ArrayFile
from streamvec.system.atomic import discard, publishing_once
from streamvec.system.manifest import record_checksums
from streamvec.system.stopping import Deadline
from streamvec.text.phrases import Phrases
from streamvec.text.tokenizer import Tokenizer
from streamvec.workers.pool import Pool


def read_origin(folder: Path) -> Origin | None:
    """What the corpus or the work in a folder was made from, or None if that record is missing or damaged."""
    with suppress(FileNotFoundError, msgspec.DecodeError, UnicodeError, RecursionError):
        fields = msgspec.json.decode((folder / ORIGIN_FILE).read_bytes(), type=dict)
        return msgspec.convert(upgraded_origin(fields), Origin)
    return None


def begin_work(work: Path, origin: Origin) -> None:
    """Make a work folder, or keep the one that an earlier attempt has left for the same input."""
    if work.exists() and read_origin(work) != origin:
        discard(work)
    work.mkdir(exist_ok=True)
    origin.write(work)


@dataclass
class Steps:
    work: Path
    pool: Pool
    deadline: Deadline
    progress: Listener
    advanced: bool = False  # every attempt does some new work, however short its time limit

    def run(self, stage: str, task: Callable[..., None], calls: list[tuple[Path, tuple[Any, ...]]]) -> None:
        """Run `task` for each (result path, arguments) in `calls` whose result does not exist yet."""
        missing = [arguments for result, arguments in calls if not result.exists()]
        done = len(calls) - len(missing)
        self.progress(Progress(stage, done, len(calls), "parts"))
        for _ in self.pool.map(task, (arguments for arguments in missing if self.may_start())):
            done += 1
            self.progress(Progress(stage, done, len(calls), "parts"))
        if done < len(calls):
            raise out_of_time()

    def may_start(self) -> bool:
        allowed = self.deadline.left > 0 or not self.advanced
        self.advanced = True
        return allowed

    def discard_damaged(self) -> None:
        for result in self.work.glob("[!.]*"):
            if result.is_dir() and not manifest.is_intact(result):
                discard(result)

    def assemble(
        self, pieces: list[Piece], tokenizer: Tokenizer, phrases: Phrases | None = None, dropped_before: int = 0
    ) -> Path:
        """Build a corpus from its pieces, inside the work folder, and return where."""
        levels = merge_tree([piece.name for piece in pieces])
        tokens = sum(piece.tokens for piece in pieces)
        for level in levels:
            self.run("counting", write_merge, [(self.work / merge.name, (self.work, merge)) for merge in level])

        everything = levels[-1][0].name
        ranks = self.work / f"ranks-{everything}"
        words = len(Vocabulary(self.work / everything))
        if words >= END_OF_LINE:
            raise StreamvecError(f"The text has {words:,} distinct words, and a corpus holds under {END_OF_LINE:,}.")
        self.run("ranking", _rank, [(ranks, (self.work, levels, ranks))])

        layout, length = lay_out(pieces, SHARD)
        files = [Shards(self.work / f"shard-{n}-{everything}", length, SHARD).file(n) for n in range(len(layout))]
        calls = [(file.path, (self.work, ranks, file, excerpts)) for file, excerpts in zip(files, layout, strict=True)]
        self.run("writing", write_shard, calls)

        draft = self.work / "corpus"
        draft.mkdir()
        (ranks / "vocabulary").rename(draft / "vocabulary")
        (draft / "shards").mkdir()
        for file in files:
            file.path.rename(draft / "shards" / file.path.name)
        vocabulary = Vocabulary(draft / "vocabulary")
        vocabulary.keep_phrases(phrases)
        CorpusManifest(
            tokenizer=tokenizer,
            words=words,
            tokens=tokens,
            lines=length - tokens,
            overlong_tokens=dropped_before + sum(piece.overlong_tokens for piece in pieces),
            phrases=vocabulary.count_phrases(),
            shard_length=SHARD,
            files=manifest.checksums(draft),
        ).write(draft)
        return draft


def out_of_time() -> TimeLimitReached:
    return TimeLimitReached("Stopped at the time limit.")


def _rank(work: Path, levels: list[list[Merge]], ranks: Path) -> None:
    everything = levels[-1][0].name
    with publishing_once(ranks) as draft:
        rank_words(Vocabulary(work / everything), draft / "vocabulary", ranks_of(draft, everything))
        for level in reversed(levels):
            for merge in level:
                hand_down_ranks(work, draft, merge)
        manifest.record_checksums(draft)


class Excerpt(NamedTuple):
    piece: str
    start: int
    stop: int


def lay_out(pieces: list[Piece], shard_length: int) -> tuple[list[list[Excerpt]], int]:
    """The excerpts of pieces that make up each shard, and the total length of the shards."""
    shards: dict[int, list[Excerpt]] = defaultdict(list)
    length, line_is_empty = 0, True
    for piece in pieces:
        start = int(line_is_empty and piece.opens_with_line_end)
        size = piece.tokens + piece.line_ends
        while start < size:
            stop = min(size, start + shard_length - length % shard_length)
            shards[length // shard_length].append(Excerpt(piece.name, start, stop))
            length += stop - start
            start = stop
            line_is_empty = piece.closes_with_line_end
    return list(shards.values()), length


def write_shard(work: Path, ranks_folder: Path, shard: ArrayFile, excerpts: list[Excerpt]) -> None:
    """Write the excerpts as ranks to one shard, in a folder of its own that also holds its checksum."""
    with publishing_once(shard.path.parent) as draft:
        draft.mkdir()
        for piece, start, stop in excerpts:
            ranks = ranks_of(ranks_folder, piece)
            table = np.append(ranks.read(0, len(ranks)), np.uint32(END_OF_LINE))
            ids = table.take(local_ids(work / piece).read(start, stop), mode="clip")
            ArrayFile(draft / shard.path.name, shard.dtype).append(ids)
        record_checksums(draft)
