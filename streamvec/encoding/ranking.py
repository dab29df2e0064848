"""Step 3: ranks from a histogram of the counts, with no sort of the whole vocabulary.

Words with one count take consecutive ranks. They arrive in byte order, so each goes to the next free rank of its count.
"""

from pathlib import Path

import numpy as np

from streamvec.arrays import Array, ArrayFile, offsets_of
from streamvec.corpus.vocabulary import BATCH, Vocabulary, Words
from streamvec.encoding.pieces import select_words


def rank_words(merged: Vocabulary, folder: Path, ranks: ArrayFile) -> None:
    """Write the words of `merged` to `folder` by rank, and the rank of each to `ranks`."""
    spectrum = merged.spectrum()

    def classes_of(words: Words) -> Array:
        return np.searchsorted(-spectrum.counts, -words.counts)

    # The frequent words have thousands of different counts, so they are gathered in memory, and written at once.
    frequent = max(int(np.searchsorted(spectrum.first_ranks, BATCH, "right")) - 1, 0)
    text_bytes, gathered = np.zeros(len(spectrum.counts), np.int64), []
    for words in merged.batches():
        np.add.at(text_bytes, classes := classes_of(words), np.diff(words.offsets))
        gathered.append(_picked(words, np.flatnonzero(classes < frequent)))
    next_rank, next_byte = spectrum.first_ranks.copy(), offsets_of(text_bytes)
    ranked = Vocabulary.create(folder, spectrum.words, int(text_bytes.sum()))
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
                ranked.write(next_rank[group], next_byte[group], alike := _picked(words, order[start:stop]))
                next_byte[group] += len(alike.text)
        next_rank[present] += sizes


def _picked(words: Words, places: Array) -> Words:
    return select_words(words.text, words.offsets[places], words.offsets[places + 1], words.counts[places])
