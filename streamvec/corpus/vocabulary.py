"""A list of words with their counts, on disk and read in batches, and the histogram of those counts."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np

from streamvec.system.arrays import Array, ArrayFile, offsets_of, spans
from streamvec.text.phrases import Phrases
from streamvec.text.tokenizer import JOINER

BATCH = 1 << 16
_NEAR = 1 << 14  # ranks, within which one read is quicker than two


@dataclass(frozen=True)
class CountHistogram:
    """`sizes[i]` words have the count `counts[i]`. Counts descend, so each is a range of ranks."""

    counts: Array
    sizes: Array

    @classmethod
    def of(cls, batches: Iterable[Array]) -> "CountHistogram":
        tally: Counter[int] = Counter()
        for batch in batches:
            counts, sizes = np.unique(batch, return_counts=True)
            tally.update(dict(zip(counts.tolist(), sizes.tolist(), strict=True)))
        return cls(*np.array(sorted(tally.items(), reverse=True), np.int64).reshape(-1, 2).T.copy())

    @cached_property
    def first_ranks(self) -> Array:
        return offsets_of(self.sizes)

    @property
    def words(self) -> int:
        return int(self.sizes.sum())

    @property
    def tokens(self) -> int:
        return int(self.counts @ self.sizes)

    def counts_of(self, ranks: Array) -> Array:
        return self.counts[np.searchsorted(self.first_ranks, ranks, "right") - 1]

    def words_with_at_least(self, count: float) -> int:
        return int(self.sizes[self.counts >= count].sum())

    def between(self, start: int, stop: int) -> "CountHistogram":
        """The histogram of the words whose ranks are in range(start, stop)."""
        sizes = np.diff(np.clip(self.first_ranks, start, stop))
        return CountHistogram(self.counts[sizes > 0], sizes[sizes > 0])


class Words(NamedTuple):
    """A batch of words with their counts. Word i is the UTF-8 text[offsets[i] : offsets[i + 1]]."""

    text: Array
    offsets: Array
    counts: Array

    @staticmethod
    def joined(parts: "list[Words]") -> "Words":
        lengths = np.concatenate([np.diff(part.offsets) for part in parts])
        text, _, counts = map(np.concatenate, zip(*parts, strict=True))
        return Words(text, offsets_of(lengths), counts)

    def decoded(self) -> list[str]:
        return list(map(bytes.decode, self.spellings()))

    def spellings(self) -> list[bytes]:
        text = self.text.tobytes()
        return [text[start:stop] for start, stop in pairwise(self.offsets.tolist())]


class Vocabulary:
    def __init__(self, folder: Path) -> None:
        self.text = ArrayFile(folder / "text.npy", "u1")
        self.offsets = ArrayFile(folder / "offsets.npy", "<i8")
        self.counts = ArrayFile(folder / "counts.npy", "<i8")
        self._phrases = ArrayFile(folder / "phrases.npy", "u1")  # only where some were joined

    @classmethod
    def create(cls, folder: Path, words: int = 0, text_bytes: int = 0) -> "Vocabulary":
        folder.mkdir(parents=True)
        vocabulary = cls(folder)
        vocabulary.text.resize(text_bytes)
        vocabulary.offsets.resize(words + 1)
        vocabulary.counts.resize(words)
        return vocabulary

    def __len__(self) -> int:
        return len(self.counts)

    def read(self, start: int, stop: int) -> Words:
        offsets = self.offsets.read(start, stop + 1)
        return Words(self.text.read(offsets[0], offsets[-1]), offsets - offsets[0], self.counts.read(start, stop))

    def batches(self, stop: int | None = None) -> Iterator[Words]:
        return (self.read(*span) for span in spans(len(self) if stop is None else min(stop, len(self)), BATCH))

    def spellings_at(self, ranks: Array) -> list[bytes]:
        """The words of these ascending ranks, as UTF-8."""
        found: list[bytes] = []
        for near in filter(len, np.split(ranks, np.flatnonzero(np.diff(ranks // _NEAR)) + 1)):
            first = int(near[0])
            text, offsets, _ = self.read(first, int(near[-1]) + 1)
            places = map(slice, offsets[near - first].tolist(), offsets[near - first + 1].tolist())
            found += map(text.tobytes().__getitem__, places)
        return found

    def write(self, rank: int, byte: int, words: Words) -> None:
        self.offsets.write(rank + 1, words.offsets[1:] + byte)
        self.text.write(byte, words.text)
        self.counts.write(rank, words.counts)

    def append(self, words: Words) -> None:
        self.offsets.append(words.offsets[1:] + len(self.text))
        self.text.append(words.text)
        self.counts.append(words.counts)

    def histogram(self) -> CountHistogram:
        return CountHistogram.of(self.counts.read(*span) for span in spans(len(self), BATCH))

    def phrases(self) -> Phrases:
        file = self._phrases
        return Phrases.from_bytes(file.read(0, len(file)).data if file.path.exists() else b"")

    def keep_phrases(self, phrases: Phrases | None) -> None:
        if phrases and phrases.passes:
            self._phrases.append(np.frombuffer(phrases.to_bytes(), np.uint8))

    def count_phrases(self) -> int:
        """How many of the words were joined from others."""
        phrases = self.phrases()
        if not phrases.passes:
            return 0
        pairs = (pair for number in range(len(phrases.passes)) for pair in phrases.pairs(number))
        joined = np.fromiter(map(hash, map(JOINER.join, pairs)), np.int64)  # which take less memory than the words
        return sum(int(np.isin(list(map(hash, batch.decoded())), joined).sum()) for batch in self.batches())
