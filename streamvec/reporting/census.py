"""Where a store's non-zeros are, from one pass over it."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from streamvec.arrays import Array
from streamvec.store.bands import read_batches
from streamvec.store.file import open_file

_GROUPS = 50


class Census(NamedTuple):
    ranks: Array  # the middle of each group of words, counted from 1
    sizes: Array  # the 10th, 50th and 90th percentile of the number of non-zeros, in each group
    use: Array  # the share of all words that are not zero in each dimension


def take_census(store: Path) -> Census:
    file = open_file(store)
    words, dim, done = file.manifest.words, file.manifest.dim, 0
    ends = np.unique(np.geomspace(min(10, words), words, _GROUPS).round().astype(np.int64))
    histograms, use = np.zeros((len(ends), dim + 1), np.int64), np.zeros(dim, np.int64)
    for batch in read_batches(file):
        groups = np.searchsorted(ends, np.arange(done, done := done + len(batch.words)), side="right")
        np.add.at(histograms, (groups, np.diff(batch.rows.indptr)), 1)
        use += np.bincount(batch.rows.indices, minlength=dim)
    shares = histograms.cumsum(axis=1) / histograms.sum(axis=1, keepdims=True)
    sizes = np.array([(shares >= share).argmax(axis=1) for share in (0.1, 0.5, 0.9)])
    return Census((np.append(0, ends[:-1]) + 1 + ends) / 2, sizes, use / words)
