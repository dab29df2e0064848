"""A corpus, as a user sees it."""

from collections.abc import Iterator

from streamvec.atomic import StrPath
from streamvec.corpus.folder import CorpusFolder
from streamvec.errors import require_whole


class Corpus:
    """Text that `encode` has turned into integers. `streamvec.info` describes it."""

    def __init__(self, path: StrPath) -> None:
        self._folder = CorpusFolder(path)
        self.path = self._folder.path

    def __fspath__(self) -> str:
        return str(self.path)

    def __repr__(self) -> str:
        return f"Corpus({str(self.path)!r}, tokens={self.tokens}, words={self.words})"

    @property
    def words(self) -> int:
        """The number of distinct words."""
        return self._folder.words

    @property
    def tokens(self) -> int:
        return self._folder.tokens

    def vocab(self, *, top: int | None = None, min_count: int = 1) -> Iterator[tuple[str, int]]:
        """Words with their counts, most frequent first, and ties in byte order."""
        require_whole("--min-count", min_count)
        if top is not None:
            require_whole("--top", top, 0)
        return self._folder.vocab(top, min_count)
