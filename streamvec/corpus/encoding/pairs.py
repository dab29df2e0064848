"""Exact counts of the pairs of adjacent words in a corpus, and the choice of those that are phrases.

A pair's key is its two ranks in 64 bits. Parts of the corpus are counted apart, and their sorted keys merge on disk.
The score is normalised pointwise mutual information (Bouma, 2009), which runs from 0 for chance to 1 for two words
that only occur together, whatever the size of the corpus:

    NPMI = log(p(a, b) / (p(a) p(b))) / -log p(a, b)
"""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from streamvec.corpus.corpus import Shards
from streamvec.corpus.encoding.counting import Merge
from streamvec.corpus.vocabulary import BATCH, CountHistogram
from streamvec.system.arrays import Array, ArrayFile, spans
from streamvec.system.atomic import publishing_once
from streamvec.system.manifest import record_checksums

PART = 1 << 21  # ids that one task counts
_WINDOW = 1 << 14  # keys of each part that a merge holds
_DOUBT = 1.0  # standard deviations


def keys_of(left: Array, right: Array) -> Array:
    keys = left.astype(np.uint64)
    keys <<= 32
    keys |= right.astype(np.uint32, copy=False)
    return keys


def ranks_in(keys: Array) -> tuple[Array, Array]:
    return (keys >> 32).astype(np.uint32), keys.astype(np.uint32)


@dataclass(frozen=True)
class Scoring:
    histogram: CountHistogram
    threshold: float
    min_count: int

    def npmi(self, together: Array, left: Array, right: Array) -> Array:
        """From the counts of pairs and of their words. A few meetings may be luck, so a pair's count is discounted."""
        joint = np.log(np.maximum(together - _DOUBT * np.sqrt(together), 0.1) / self.histogram.tokens)
        return (np.log(left / self.histogram.tokens) + np.log(right / self.histogram.tokens)) / joint - 1

    def of(self, keys: Array, counts: Array) -> Array:
        return self.npmi(counts, *map(self.histogram.counts_of, ranks_in(keys)))


def _files(folder: Path) -> tuple[ArrayFile, ArrayFile]:
    return ArrayFile(folder / "keys.npy", "<u8"), ArrayFile(folder / "counts.npy", "<i8")


def _write(folder: Path, batches: Iterator[tuple[Array, Array]]) -> None:
    with publishing_once(folder) as draft:
        draft.mkdir()
        files = [file.resize(0) for file in _files(draft)]
        for batch in batches:
            for file, values in zip(files, batch, strict=True):
                file.append(values)
        record_checksums(draft)


def count_pairs(folder: Path, shards: Shards, start: int, stop: int, words: int) -> None:
    """Count the pairs that begin in start..stop, among the `words` most frequent words. A line end is none of them."""
    ids = shards.read(start, stop + 1)
    keys = keys_of(ids[:-1], ids[1:])[(ids[:-1] < words) & (ids[1:] < words)]
    _write(folder, iter([np.unique(keys, return_counts=True)]))


def merge_pairs(work: Path, merge: Merge) -> None:
    _write(work / merge.name, _merged([_files(work / name) for name in merge.parts]))


def _merged(parts: list[tuple[ArrayFile, ArrayFile]]) -> Iterator[tuple[Array, Array]]:
    sizes = np.array([len(keys) for keys, _ in parts])
    done: Array = np.zeros(len(parts), np.int64)
    while (done < sizes).any():
        until = np.minimum(done + _WINDOW, sizes)
        windows = [keys.read(start, stop) for (keys, _), start, stop in zip(parts, done, until, strict=True)]
        # Keys past the end of a window that has more to come must wait for it.
        last = min((windows[part][-1] for part in np.flatnonzero(until < sizes)), default=np.uint64(2**64 - 1))
        windows = [window[window <= last] for window in windows]
        until = done + np.array(list(map(len, windows)))
        counts = np.concatenate([file.read(a, b) for (_, file), a, b in zip(parts, done, until, strict=True)])
        keys, done = np.concatenate(windows), until
        order = np.argsort(keys, kind="stable")
        keys = keys[order]
        firsts = np.flatnonzero(np.append(True, keys[1:] != keys[:-1]))
        yield keys[firsts], np.add.reduceat(counts[order], firsts)


def strongest_pairs(folder: Path, scoring: Scoring, most: int) -> Array:
    """The keys of the counted pairs that pass the threshold, strongest first, and at most `most` of them."""
    files = _files(folder)
    keys, scores = np.empty(0, np.uint64), np.empty(0)
    for span in spans(len(files[0]), 16 * BATCH):
        found, counts = (file.read(*span) for file in files)
        frequent = counts >= scoring.min_count
        found, counts = found[frequent], counts[frequent]
        score = scoring.of(found, counts)
        passes = score >= scoring.threshold
        keys, scores = np.append(keys, found[passes]), np.append(scores, score[passes])
        order = np.argsort(-scores, kind="stable")[:most]
        keys, scores = keys[order], scores[order]
    return keys
