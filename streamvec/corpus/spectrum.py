"""The counts of a vocabulary in a few kilobytes, however many words it has."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from streamvec.arrays import Array, offsets_of


@dataclass(frozen=True)
class Spectrum:
    """`sizes[i]` words have the count `counts[i]`. Counts descend, so each is a range of ranks."""

    counts: Array
    sizes: Array

    @classmethod
    def of(cls, batches: Iterable[Array]) -> "Spectrum":
        tally: Counter[int] = Counter()
        for batch in batches:
            counts, sizes = np.unique(batch, return_counts=True)
            tally.update(dict(zip(counts.tolist(), sizes.tolist(), strict=True)))
        return cls(*np.array(sorted(tally.items(), reverse=True), np.int64).reshape(-1, 2).T.copy())

    @cached_property
    def first_ranks(self) -> Array:
        return offsets_of(self.sizes)

    @property
    def words(self) -> int:
        return int(self.sizes.sum())

    @property
    def tokens(self) -> int:
        return int(self.counts @ self.sizes)

    def counts_of(self, ranks: Array) -> Array:
        return self.counts[np.searchsorted(self.first_ranks, ranks, "right") - 1]

    def words_with_at_least(self, count: float) -> int:
        return int(self.sizes[self.counts >= count].sum())

    def between(self, start: int, stop: int) -> "Spectrum":
        """Of the words ranked start..stop."""
        sizes = np.diff(np.clip(self.first_ranks, start, stop))
        return Spectrum(self.counts[sizes > 0], sizes[sizes > 0])
