"""How cold rows reach the spare slots: through a staging area, which trades contents with them between rounds.

A row that two rounds in succession need does not go back to its table between them.
"""

import numpy as np

from streamvec.files.arrays import Array, spans
from streamvec.models.layout import RowLayout
from streamvec.training.paging.cold import ColdRows, padded_rows
from streamvec.workers.pool import Pool

_BATCH_BYTES = 1 << 18


class Staging:
    """Each round calls `load`, `trade` and `unload`, in that order. Only `trade` needs training to have stopped."""

    def __init__(self, table: ColdRows, hot: int, slots: Array, area: Array, layout: RowLayout) -> None:
        """The `slots` follow the rows of the `hot` words, and the `area` has a padded row for each."""
        self._table, self._hot, self._slots, self._area, self._layout = table, hot, slots, area, layout
        self._width, self._batch = layout.width, max(_BATCH_BYTES // layout.row_bytes, 1)
        self._held = self._leaving = np.empty(0, np.uint32)  # the words in the slots, and those traded out

    def load(self, words: Array) -> int:
        """Read the next round's rows into the staging area, but for those in the slots. Return how many that took."""
        places = self._not_held(words)
        self._table.gather(words[places] - self._hot, self._area, places)
        return len(places)

    def trade(self, words: Array, pool: Pool) -> None:
        """Swap the contents of the slots and the staging area, so that the slots hold the rows of `words`."""
        staged = self._area[:, : self._width]
        _, old, new = np.intersect1d(self._held, words, assume_unique=True, return_indices=True)
        for start, stop in spans(len(old), self._batch):
            staged[new[start:stop]] = self._slots[old[start:stop]]
        used = max(len(self._held), len(words))
        shares = (np.array_split(rows[:used], pool.size) for rows in (self._slots, staged))
        pool.map_all(_swap, ((*pair, self._batch) for pair in zip(*shares, strict=True)))
        self._held, self._leaving = words, self._held

    def unload(self) -> None:
        """Write back the rows that the last `trade` took out of the slots."""
        places = self._not_held(self._leaving)
        self._table.scatter(self._leaving[places] - self._hot, self._area, places)

    def write_held(self) -> None:
        """After `unload`, this brings the table up to date."""
        for start, stop in spans(len(self._held), 4 * self._batch):
            rows = padded_rows(stop - start, self._layout)
            rows[:, : self._width] = self._slots[start:stop]
            self._table.scatter(self._held[start:stop] - self._hot, rows, np.arange(stop - start))

    def _not_held(self, words: Array) -> Array:
        return np.flatnonzero(np.isin(words, self._held, assume_unique=True, invert=True, kind="sort"))


def _swap(first: Array, second: Array, batch: int) -> None:
    for start, stop in spans(len(first), batch):
        first[start:stop], second[start:stop] = second[start:stop], first[start:stop].copy()
