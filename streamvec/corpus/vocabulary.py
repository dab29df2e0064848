"""A list of words with their counts, on disk and read in batches."""

from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np

from streamvec.arrays import Array, ArrayFile, offsets_of, spans
from streamvec.corpus.spectrum import Spectrum

BATCH = 1 << 16


class Words(NamedTuple):
    """Word i is the UTF-8 text[offsets[i] : offsets[i + 1]]."""

    text: Array
    offsets: Array
    counts: Array

    @staticmethod
    def joined(parts: "list[Words]") -> "Words":
        lengths = np.concatenate([np.diff(part.offsets) for part in parts])
        text, _, counts = map(np.concatenate, zip(*parts, strict=True))
        return Words(text, offsets_of(lengths), counts)

    def spellings(self) -> list[bytes]:
        text = self.text.tobytes()
        return [text[start:stop] for start, stop in pairwise(self.offsets.tolist())]


class Vocabulary:
    def __init__(self, folder: Path) -> None:
        self.text = ArrayFile(folder / "text.npy", "u1")
        self.offsets = ArrayFile(folder / "offsets.npy", "<i8")
        self.counts = ArrayFile(folder / "counts.npy", "<i8")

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

    def write(self, rank: int, byte: int, words: Words) -> None:
        self.offsets.write(rank + 1, words.offsets[1:] + byte)
        self.text.write(byte, words.text)
        self.counts.write(rank, words.counts)

    def append(self, words: Words) -> None:
        self.offsets.append(words.offsets[1:] + len(self.text))
        self.text.append(words.text)
        self.counts.append(words.counts)

    def spectrum(self) -> Spectrum:
        return Spectrum.of(self.counts.read(*span) for span in spans(len(self), BATCH))
