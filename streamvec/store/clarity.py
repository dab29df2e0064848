"""Which dimensions to trust, judged by their top ten words and with no test set.

A twin shares five of them with another dimension. A weak dimension's top words are much less alike than is usual among
these vectors, which makes it far more likely that another seed would not find it.
"""

from collections.abc import Iterable, Iterator
from typing import Literal

import numpy as np

from streamvec.store.bands import COMMON, read_batches
from streamvec.store.file import open_file
from streamvec.store.store import Store
from streamvec.system.arrays import Array, unit

TOP_WORDS = 10
_WEAK = 0.85  # of the median dimension's mean cosine between top words

Mark = Literal["weak", "twin"]


def judge_dimensions(store: Store) -> dict[int, Mark]:
    """The mark of each dimension that is not clear. One with under ten words is weak."""

    def batches() -> Iterator[Array]:
        file = open_file(store.path)
        among = COMMON if file.manifest.is_ranked else len(store)
        for batch in read_batches(file):
            vectors = batch.rows.to_dense(store.dim)[: among - len(words)]
            words.extend(batch.words[: len(vectors)])
            yield vectors
            if len(words) == among:
                return

    words: list[bytes] = []
    ranks, is_full = _top_ranks(batches())
    marks: dict[int, Mark] = dict.fromkeys(np.flatnonzero(~is_full).tolist(), "weak")
    if is_full.any():
        dims, tops = np.flatnonzero(is_full), ranks[is_full]
        cosines = np.array([_mean_cosine([store[words[rank].decode()].toarray() for rank in top]) for top in tops])
        marks |= dict.fromkeys(dims[cosines < _WEAK * np.median(cosines)].tolist(), "weak")
        marks |= dict.fromkeys(dims[_matches(tops, tops) > 1].tolist(), "twin")
    return dict(sorted(marks.items()))


def _mean_cosine(vectors: list[Array]) -> float:
    """Over all pairs of them."""
    total = unit(np.array(vectors)).sum(axis=0)
    return float(total @ total - len(vectors)) / (len(vectors) * (len(vectors) - 1))


def top_ranks(batches: Iterable[Array]) -> Array:
    """A row for each dimension that has ten positive values, with the ranks of its ten largest."""
    ranks, is_full = _top_ranks(batches)
    return ranks[is_full]


def _top_ranks(batches: Iterable[Array]) -> tuple[Array, Array]:
    values, ranks, done = np.empty((0, TOP_WORDS)), np.empty((0, TOP_WORDS), np.int64), 0
    for batch in batches:
        if not done:
            values = np.zeros((batch.shape[1], TOP_WORDS), batch.dtype)
            ranks = np.zeros(values.shape, np.int64)
        [rows] = np.nonzero((batch > values.min(axis=1)).any(axis=1))  # few words enter any top ten
        values = np.hstack([values, batch[rows].T])
        ranks = np.hstack([ranks, np.broadcast_to(done + rows, (len(ranks), len(rows)))])
        places, done = np.argpartition(-values, TOP_WORDS - 1, axis=1)[:, :TOP_WORDS], done + len(batch)
        values, ranks = np.take_along_axis(values, places, axis=1), np.take_along_axis(ranks, places, axis=1)
    return ranks, values.min(axis=1) > 0


def count_twins(tops: Array) -> int:
    return int(np.sum(_matches(tops, tops) > 1))


def count_shared(tops: Array, others: Array) -> int:
    """How many of these dimensions have half of their top words in one of the others. Words are any integers."""
    return int(np.sum(_matches(tops, others) > 0))


def _matches(tops: Array, others: Array) -> Array:
    """For each dimension, how many of the others have half of its top words."""
    return np.array([np.sum(np.isin(others, own).sum(axis=1) >= TOP_WORDS // 2) for own in tops])
