"""Twins: dimensions that share five of their top ten words with another. Many are a sign of too little training."""

from collections.abc import Iterable

import numpy as np

from streamvec.files.arrays import Array

TOP_WORDS = 10


def top_ranks(batches: Iterable[Array]) -> Array:
    """A row for each dimension that has ten positive values, with the ranks of its ten largest."""
    values, ranks, done = None, np.empty((0, 0), np.int64), 0
    for batch in batches:
        if values is None:
            values, ranks = (
                np.zeros((batch.shape[1], TOP_WORDS), batch.dtype),
                np.zeros((batch.shape[1], TOP_WORDS), np.int64),
            )
        values = np.hstack([values, batch.T])
        places = np.argpartition(values, -TOP_WORDS, axis=1)[:, -TOP_WORDS:]
        earlier = np.take_along_axis(ranks, places.clip(max=TOP_WORDS - 1), axis=1)
        values, ranks = (
            np.take_along_axis(values, places, axis=1),
            np.where(places < TOP_WORDS, earlier, done + places - TOP_WORDS),
        )
        done += len(batch)
    return ranks if values is None else ranks[values.min(axis=1) > 0]


def count_twins(tops: Array) -> int:
    return sum(int(np.sum(np.isin(tops, own).sum(axis=1) >= TOP_WORDS // 2)) > 1 for own in tops)
