"""What `encode` writes: a vocabulary, and the text as its ranks."""

from collections.abc import Iterator
from pathlib import Path

from streamvec.atomic import StrPath
from streamvec.corpus.shards import Shards
from streamvec.corpus.vocabulary import Vocabulary
from streamvec.errors import explained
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


class CorpusFolder:
    def __init__(self, path: StrPath) -> None:
        self.path = Path(path)
        self.manifest = CorpusManifest.read(self.path)
        self._folder = self.path.absolute()

    def __fspath__(self) -> str:
        return str(self.path)

    @property
    def words(self) -> int:
        return self.manifest.words

    @property
    def tokens(self) -> int:
        return self.manifest.tokens

    def vocab(self, top: int | None = None, min_count: int = 1) -> Iterator[tuple[str, int]]:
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
