"""A corpus folder."""

from collections.abc import Iterator
from pathlib import Path

from streamvec.atomic import StrPath
from streamvec.corpus.shards import Shards
from streamvec.corpus.vocabulary import Vocabulary
from streamvec.errors import explained, require_whole
from streamvec.manifest import Count, Manifest, digest, verify_files
from streamvec.tokenizer import Tokenizer


class CorpusManifest(Manifest, frozen=True, kw_only=True):
    KIND = "corpus"

    tokenizer: Tokenizer
    words: Count
    tokens: Count
    lines: Count
    overlong_tokens: Count
    shard_length: Count
    files: dict[str, str]


class Corpus:
    """Text that `encode` has turned into integers."""

    def __init__(self, path: StrPath) -> None:
        self.path = Path(path)
        self.manifest = CorpusManifest.read(self.path)
        self._folder = self.path.absolute()

    def __fspath__(self) -> str:
        return str(self.path)

    def __repr__(self) -> str:
        return f"Corpus({str(self.path)!r}, tokens={self.tokens}, words={self.words})"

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
        verify_files(self.path, {name: value for name, value in self.manifest.files.items() if "vocabulary" in name})
        with explained(f"read the corpus {self.path}"):
            for batch in self.vocabulary.batches(top):
                for word, count in zip(batch.spellings(), batch.counts.tolist(), strict=True):
                    if count < min_count:
                        return
                    yield word.decode(), count

    @property
    def fingerprint(self) -> str:
        """Equal for corpora with the same content, wherever they lie."""
        return digest(self.manifest.files)

    @property
    def vocabulary(self) -> Vocabulary:
        return Vocabulary(self._folder / "vocabulary")

    @property
    def shards(self) -> Shards:
        return Shards(self._folder / "shards", self.tokens + self.manifest.lines, self.manifest.shard_length)

    def verify(self) -> None:
        verify_files(self.path, self.manifest.files)
