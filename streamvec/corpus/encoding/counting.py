"""Steps 2 and 3: exact counts of all words, and their ranks, with no sort of the whole vocabulary.

The pieces' sorted words merge level by level. Each merge records which of its parts had each word, which is enough to
hand the final ranks back down the tree. The ranks come from a histogram of the counts: words with one count take
consecutive ranks, and they arrive in byte order, so each goes to the next free rank of its count.
"""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from streamvec import kernels
from streamvec.corpus.encoding.pieces import select_words
from streamvec.corpus.vocabulary import BATCH, Vocabulary, Words
from streamvec.system.arrays import Array, ArrayFile, offsets_of, spans
from streamvec.system.atomic import publishing_once
from streamvec.system.manifest import digest, record_checksums

FAN_IN = 32  # one bit for each part
_WINDOW = 2048


class Merge(NamedTuple):
    name: str
    parts: list[str]


def merge_tree(names: list[str]) -> list[list[Merge]]:
    """The merges of each level. The last level has one, of everything."""
    levels: list[list[Merge]] = []
    while not levels or len(names) > 1:
        groups = [names[start:stop] for start, stop in spans(len(names), FAN_IN)]
        levels.append([Merge(f"merge-{digest(group)}", group) for group in groups])
        names = [merge.name for merge in levels[-1]]
    return levels


def _origins(folder: Path) -> ArrayFile:
    return ArrayFile(folder / "origins.npy", "<u4")


def ranks_of(folder: Path, name: str) -> ArrayFile:
    """The final rank of each word of a piece or a merge."""
    return ArrayFile(folder / f"{name}.npy", "<u4")


def write_merge(work: Path, merge: Merge) -> None:
    parts = [Vocabulary(work / name) for name in merge.parts]
    sizes, done = np.array([len(part) for part in parts]), np.zeros(len(parts), np.int64)
    with publishing_once(work / merge.name) as draft:
        merged, origins = Vocabulary.create(draft), _origins(draft).resize(0)
        while (done < sizes).any():
            until = np.minimum(done + _WINDOW, sizes)
            windows = list(map(Vocabulary.read, parts, done.tolist(), until.tolist()))
            text, offsets, _ = Words.joined(windows)
            distinct, places = kernels.text.sort_distinct(text, offsets[:-1], offsets[1:])

            # Words past the end of a window that has more to come must wait for it.
            bounds = offsets_of(until - done)
            ready = places[bounds[1:][until < sizes] - 1].min(initial=len(distinct) - 1) + 1
            counts, bits = np.zeros(ready, np.int64), np.zeros(ready, np.uint32)
            for part, window in enumerate(windows):
                own = places[bounds[part] : bounds[part + 1]]
                own = own[own < ready]
                counts[own] += window.counts[: len(own)]
                bits[own] |= 1 << part
                done[part] += len(own)
            merged.append(select_words(text, offsets[distinct[:ready]], offsets[distinct[:ready] + 1], counts))
            origins.append(bits)
        record_checksums(draft)


def hand_down_ranks(work: Path, ranks_folder: Path, merge: Merge) -> None:
    """Give each part of a merge the ranks of its words."""
    ranks, origins = ranks_of(ranks_folder, merge.name), _origins(work / merge.name)
    outputs = [ranks_of(ranks_folder, name).resize(0) for name in merge.parts]
    for span in spans(len(ranks), 4 * BATCH):
        batch, bits = ranks.read(*span), origins.read(*span)
        for part, output in enumerate(outputs):
            output.append(batch.compress(bits & (1 << part) != 0))


def rank_words(merged: Vocabulary, folder: Path, ranks: ArrayFile) -> None:
    """Write the words of `merged` to `folder` by rank, and the rank of each to `ranks`."""
    histogram = merged.histogram()

    def classes_of(words: Words) -> Array:
        return np.searchsorted(-histogram.counts, -words.counts)

    # The frequent words have thousands of different counts, so they are gathered in memory, and written at once.
    frequent = max(int(np.searchsorted(histogram.first_ranks, BATCH, "right")) - 1, 0)
    text_bytes, gathered = np.zeros(len(histogram.counts), np.int64), []
    for words in merged.batches():
        classes = classes_of(words)
        np.add.at(text_bytes, classes, np.diff(words.offsets))
        gathered.append(_picked(words, np.flatnonzero(classes < frequent)))
    next_rank, next_byte = histogram.first_ranks.copy(), offsets_of(text_bytes)
    ranked = Vocabulary.create(folder, histogram.words, int(text_bytes.sum()))
    first = Words.joined(gathered)
    ranked.write(0, 0, _picked(first, np.argsort(-first.counts, kind="stable")))

    for words in merged.batches():
        classes = classes_of(words)
        order = np.argsort(classes, kind="stable")
        present, sizes = np.unique(classes, return_counts=True)
        bounds = offsets_of(sizes)
        batch_ranks = np.empty(len(order), np.uint32)
        batch_ranks[order] = np.repeat(next_rank[present] - bounds[:-1], sizes) + np.arange(len(order))
        ranks.append(batch_ranks)
        for group, start, stop in zip(present.tolist(), bounds[:-1].tolist(), bounds[1:].tolist(), strict=True):
            if group >= frequent:
                alike = _picked(words, order[start:stop])
                ranked.write(next_rank[group], next_byte[group], alike)
                next_byte[group] += len(alike.text)
        next_rank[present] += sizes


def _picked(words: Words, places: Array) -> Words:
    return select_words(words.text, words.offsets[places], words.offsets[places + 1], words.counts[places])
