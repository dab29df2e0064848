"""Step 3: ranks from a histogram of the counts, with no sort of the whole vocabulary.

Words with one count take consecutive ranks. They arrive in byte order, so each goes to the next free rank of its count.
"""

from pathlib import Path

import numpy as np

from streamvec.arrays import Array, ArrayFile, offsets_of
from streamvec.corpus.vocabulary import Vocabulary, Words
from streamvec.encoding.pieces import select_words


def rank_words(merged: Vocabulary, folder: Path, ranks: ArrayFile) -> None:
    """Write the words of `merged` to `folder` by rank, and the rank of each to `ranks`."""
    spectrum = merged.spectrum()

    def classes_of(words: Words) -> Array:
        return np.searchsorted(-spectrum.counts, -words.counts)

    text_bytes = np.zeros(len(spectrum.counts), np.int64)
    for words in merged.batches():
        np.add.at(text_bytes, classes_of(words), np.diff(words.offsets))
    next_rank, next_byte = spectrum.first_ranks.copy(), offsets_of(text_bytes)

    ranked = Vocabulary.create(folder, spectrum.words, int(text_bytes.sum()))
    for words in merged.batches():
        classes = classes_of(words)
        order = np.argsort(classes, kind="stable")
        grouped = select_words(words.text, words.offsets[order], words.offsets[order + 1], words.counts[order])
        present, sizes = np.unique(classes, return_counts=True)
        bounds = offsets_of(sizes)
        batch_ranks = np.empty(len(order), np.uint32)
        batch_ranks[order] = np.repeat(next_rank[present] - bounds[:-1], sizes) + np.arange(len(order))
        ranks.append(batch_ranks)
        for group, start, stop in zip(present.tolist(), bounds[:-1].tolist(), bounds[1:].tolist(), strict=True):
            first, last = grouped.offsets[start], grouped.offsets[stop]
            ranked.text.write(next_byte[group], grouped.text[first:last])
            ranked.offsets.write(next_rank[group] + 1, grouped.offsets[start + 1 : stop + 1] - first + next_byte[group])
            ranked.counts.write(next_rank[group], grouped.counts[start:stop])
            next_rank[group] += stop - start
            next_byte[group] += last - first
