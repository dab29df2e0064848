"""The one pass over all vectors, which keeps only the few that the scores need."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from streamvec.arrays import Array
from streamvec.evaluation.sets import folded
from streamvec.evaluation.sources import DenseBatch

TOP = 30_000


@dataclass(frozen=True)
class Survey:
    words: int
    nonzeros: int
    empty: int  # vectors that are all zero
    top: DenseBatch  # the most frequent words
    ranks: dict[str, int]  # of each wanted word's most frequent form
    vectors: dict[str, Array]  # of the same


def survey(batches: Iterable[DenseBatch], wanted: set[str], top: int) -> Survey:
    words = nonzeros = empty = 0
    top_words: list[str] = []
    top_vectors, ranks, vectors = [], {}, {}
    for batch in batches:
        if words < top:
            top_words += batch.words[: top - words]
            top_vectors.append(batch.vectors[: top - words])
        for row, word in enumerate(map(folded, batch.words)):
            if word in wanted and word not in ranks:
                ranks[word], vectors[word] = words + row, batch.vectors[row].copy()
        sizes = np.count_nonzero(batch.vectors, axis=1)
        words, nonzeros, empty = words + len(sizes), nonzeros + int(sizes.sum()), empty + int((sizes == 0).sum())
    return Survey(words, nonzeros, empty, DenseBatch(top_words, np.concatenate(top_vectors)), ranks, vectors)
