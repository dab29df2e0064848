"""A corpus, which is what `encode` writes: a vocabulary, and the text as ids, in shards that are read by block."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from streamvec.corpus.vocabulary import Vocabulary
from streamvec.errors import explained, require_whole
from streamvec.system import locks, machine
from streamvec.system.arrays import Array, ArrayFile, read_into
from streamvec.system.atomic import StrPath, opened, resolved
from streamvec.system.manifest import Count, Manifest, digest, part_of_build, verify_files
from streamvec.text.tokenizer import Tokenizer

END_OF_LINE = 2**32 - 1
BLOCK = 4096
SHARD = 4096 * BLOCK


@dataclass(frozen=True)
class Shards:
    folder: Path
    length: int  # ids in all, line ends included
    shard_length: int

    @property
    def blocks(self) -> int:
        return -(-self.length // BLOCK)

    def file(self, number: int) -> ArrayFile:
        return ArrayFile(self.folder / f"{number:06}.npy", "<u4")

    def read(self, start: int, stop: int) -> Array:
        """The ids in start..stop. Before the first and after the last, there are line ends."""
        ids, at = np.full(stop - start, END_OF_LINE, np.uint32), max(start, 0)
        while at < min(stop, self.length):
            shard, first = divmod(at, self.shard_length)
            size = min(stop - at, self.length - at, self.shard_length - first)
            ids[at - start :][:size] = self.file(shard).read(first, first + size)
            at += size
        return ids

    def read_blocks(self, blocks: Array) -> Array:
        """A row of ids for each block. The corpus's last block is filled up with line ends."""
        ids = np.full((len(blocks), BLOCK), END_OF_LINE, np.uint32)
        shards, starts = np.divmod(blocks.astype(np.int64) * BLOCK, self.shard_length)
        for shard in set(shards.tolist()):
            file = self.file(shard)
            with opened(file.path) as descriptor:
                for row in np.flatnonzero(shards == shard).tolist():
                    size = self.length - blocks.item(row) * BLOCK
                    read_into(descriptor, ids[row, :size], file.offset(starts[row]), file.path)
        return ids

    def request_blocks(self, blocks: Array) -> None:
        shards, starts = np.divmod(np.sort(blocks) * BLOCK, self.shard_length)
        for shard in np.unique(shards).tolist():
            file = self.file(shard)
            with opened(file.path) as descriptor:
                machine.request_reads(descriptor, ((file.offset(at), 4 * BLOCK) for at in starts[shards == shard]))


class CorpusManifest(Manifest, frozen=True, kw_only=True):
    KIND, VERSION = "corpus", 2

    tokenizer: Tokenizer
    words: Count
    tokens: Count
    lines: Count
    overlong_tokens: Count
    shard_length: Count
    files: dict[str, str]
    phrases: Count = 0  # among the words


class Corpus:
    """Text that `encode` has turned into integers, or that of a build's folder. `streamvec.info` describes it."""

    def __init__(self, path: StrPath) -> None:
        self.path = part_of_build(Path(path), CorpusManifest.KIND)
        self.manifest = CorpusManifest.read(self.path)
        self._folder = resolved(self.path)  # a link may come to point elsewhere

    def __getstate__(self) -> dict[str, Any]:
        return {"path": str(self.path), "folder": str(self._folder), "manifest": self.manifest.encode()}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.path = Path(state["path"])
        self.manifest = CorpusManifest.decode(state["manifest"], self.path)
        self._folder = Path(state["folder"])

    def __fspath__(self) -> str:
        return str(self.path)

    def __repr__(self) -> str:
        return f"Corpus({str(self.path)!r}, tokens={self.tokens}, words={self.words})"

    @contextmanager
    def in_use(self) -> Iterator[None]:
        """Lock the corpus, so that no command replaces it during this block."""
        with locks.reading(self._folder):
            self.require_unchanged()
            yield

    def require_unchanged(self) -> None:
        self.manifest.require_unchanged(self._folder)

    @property
    def words(self) -> int:
        """The number of distinct words."""
        return self.manifest.words

    @property
    def tokens(self) -> int:
        return self.manifest.tokens

    def vocab(self, *, top: int | None = None, min_count: int = 1) -> Iterator[tuple[str, int]]:
        """Words with their counts, most frequent first, and ties in byte order."""
        require_whole("--min-count", min_count)
        if top is not None:
            require_whole("--top", top, 0)
        return self._vocab(top, min_count)

    def _vocab(self, top: int | None, min_count: int) -> Iterator[tuple[str, int]]:
        with explained(f"read the corpus {self.path}"), self.in_use():
            self.verify(shards=())
            for batch in self.vocabulary.batches(top):
                self.require_unchanged()
                for word, count in zip(batch.spellings(), batch.counts.tolist(), strict=True):
                    if count < min_count:
                        return
                    yield word.decode(), count

    @property
    def fingerprint(self) -> str:
        """A digest that is equal for corpora with the same content, wherever they are stored."""
        return digest(self.manifest.files)

    @property
    def vocabulary(self) -> Vocabulary:
        return Vocabulary(self._folder / "vocabulary")

    @property
    def shards(self) -> Shards:
        return Shards(self._folder / "shards", self.tokens + self.manifest.lines, self.manifest.shard_length)

    def verify(self, shards: Collection[str] | None = None) -> None:
        """Check the vocabulary, and the shards of these names or else all."""
        files = self.manifest.files.items()
        verify_files(
            self._folder, {n: v for n, v in files if shards is None or "vocabulary" in n or Path(n).name in shards}
        )
