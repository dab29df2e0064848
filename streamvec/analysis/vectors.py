"""Runs, stores and other tools' files as batches of dense vectors, and the one pass that keeps what the scores need."""

from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from streamvec.analysis.sets import folded
from streamvec.errors import StreamvecError, explained
from streamvec.store.file import is_lmdb
from streamvec.store.guessing import TYPO_WORDS, guess_from
from streamvec.store.spelling import SpellingTable
from streamvec.store.typos import TypoIndex
from streamvec.system.arrays import Array
from streamvec.text.streams import STANDARD_INPUT, Decoding
from streamvec.vectors.export import NativeVectors, open_native
from streamvec.vectors.importing import ForeignFile
from streamvec.vectors.ranking import peek_ranked

_LENIENT = Decoding(errors="replace")  # a broken word is in no test set
TOP = 30_000


class DenseBatch(NamedTuple):
    words: list[str]
    vectors: Array


class Vectors:
    """Vectors that can be read again and again, and are the same each time."""

    def __init__(self, path: Path, source: NativeVectors | ForeignFile) -> None:
        self.path, self._source, self._stamp = path, source, _stamp(path)
        self.is_ranked = True  # whether frequent words come first, which is known from the first batch on
        self.warning, self.spelling = (
            (source.warning, source.about.spelling) if isinstance(source, NativeVectors) else ("", None)
        )

    def batches(self, limit: int | None = None) -> Iterator[DenseBatch]:
        """Yield the first `limit` words, or all of them, with their dense vectors."""
        with explained(f"read {self.path}"):
            self.is_ranked, batches = peek_ranked(self._source.batches())
            for batch in batches:
                if isinstance(self._source, ForeignFile) and _stamp(self.path) != self._stamp:
                    raise StreamvecError(f"{self.path} was changed while it was being scored.")
                words = [word.decode() for word in batch.words[:limit]]
                yield DenseBatch(words, batch.rows.to_dense(self._source.dim)[:limit])
                if limit is not None:
                    limit -= len(words)
                    if not limit:
                        return


def is_stream(path: Path) -> bool:
    return str(path) == STANDARD_INPUT or path.is_fifo()


def _stamp(path: Path) -> tuple[int, ...]:
    if is_stream(path):
        return ()
    status = path.stat()
    return status.st_ino, status.st_size, status.st_mtime_ns


@contextmanager
def open_vectors(path: Path) -> Iterator[Vectors]:
    """Open a run, a store or another tool's file. One that is missing or holds no vectors is refused at once."""
    with ExitStack() as stack:
        with explained(f"read {path}"):
            ours = path.is_dir() or is_lmdb(path)
            found = Vectors(
                path,
                stack.enter_context(open_native(path, unfinished=True)) if ours else ForeignFile(str(path), _LENIENT),
            )
        if not is_stream(path):
            list(found.batches(1))
        yield found


@dataclass(frozen=True)
class VectorSample:
    words: int
    nonzeros: int
    empty: int  # vectors that are all zero
    top: DenseBatch  # the most frequent words, or where those are not known, a random sample
    ranks: dict[str, int]  # of each wanted word's most frequent form
    vectors: dict[str, Array]  # of those same forms


def sample_vectors(source: Vectors, batches: Iterable[DenseBatch], wanted: set[str], top: int) -> VectorSample:
    words = nonzeros = empty = 0
    kept_words: list[str] = []
    kept_vectors, random = np.empty(0), np.random.default_rng(0)
    ranks, vectors, capitals = {}, {}, dict[str, int]()
    for batch in batches:
        if not words:
            kept_vectors = np.zeros((top, batch.vectors.shape[1]), np.float32)
        places = np.arange(words, words + len(batch.words))
        if not source.is_ranked:  # reservoir sampling
            places = np.where(places < top, places, random.integers(places + 1))
        kept_words += [""] * min(len(places), top - len(kept_words))
        for row in np.flatnonzero(places < top).tolist():
            kept_words[places[row]], kept_vectors[places[row]] = batch.words[row], batch.vectors[row]
        for row, word in enumerate(map(folded, batch.words)):
            if word in wanted:
                # Sorting puts KING before king, so without ranks the form with the fewest capitals is taken.
                count = 0 if source.is_ranked else sum(map(str.isupper, batch.words[row]))
                if word not in ranks or count < capitals[word]:
                    ranks[word], vectors[word], capitals[word] = words + row, batch.vectors[row].copy(), count
        sizes = np.count_nonzero(batch.vectors, axis=1)
        words, nonzeros, empty = words + len(sizes), nonzeros + int(sizes.sum()), empty + int((sizes == 0).sum())
    return VectorSample(words, nonzeros, empty, DenseBatch(kept_words, kept_vectors[:words]), ranks, vectors)


def add_guesses(found: VectorSample, wanted: set[str], table: SpellingTable, is_ranked: bool) -> None:
    """Give `found.vectors` a guess at each wanted word that it lacks, where there is one. They get no rank."""
    common = TypoIndex(found.top.words[:TYPO_WORDS] if is_ranked else [])
    for word in wanted - found.vectors.keys():
        if (guess := guess_from(word, common, table)) and guess.typo_of:
            found.vectors[word] = found.top.vectors[found.top.words.index(guess.typo_of)]
        elif guess and guess.vector is not None:
            found.vectors[word] = guess.vector
