"""Twins: dimensions that share five of their top ten words with another. Many are a sign of too little training."""

from collections.abc import Iterable

import numpy as np

from streamvec.system.arrays import Array

TOP_WORDS = 10


def top_ranks(batches: Iterable[Array]) -> Array:
    """A row for each dimension that has ten positive values, with the ranks of its ten largest."""
    values, ranks, done = np.empty((0, TOP_WORDS)), np.empty((0, TOP_WORDS), np.int64), 0
    for batch in batches:
        if not done:
            values, ranks = np.zeros(shape := (batch.shape[1], TOP_WORDS), batch.dtype), np.zeros(shape, np.int64)
        [rows] = np.nonzero((batch > values.min(axis=1)).any(axis=1))  # few words enter any top ten
        values = np.hstack([values, batch[rows].T])
        ranks = np.hstack([ranks, np.broadcast_to(done + rows, (len(ranks), len(rows)))])
        places, done = np.argpartition(-values, TOP_WORDS - 1, axis=1)[:, :TOP_WORDS], done + len(batch)
        values, ranks = np.take_along_axis(values, places, axis=1), np.take_along_axis(ranks, places, axis=1)
    return ranks[values.min(axis=1) > 0]


def count_twins(tops: Array) -> int:
    return sum(int(np.sum(np.isin(tops, own).sum(axis=1) >= TOP_WORDS // 2)) > 1 for own in tops)
