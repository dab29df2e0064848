"""Each worker trains on its own copy of the most frequent rows, and reconciles it with them after every slice.

Otherwise those rows would pass from core to core all the time, which is slow between cores that share no cache.
"""

from dataclasses import dataclass

import numpy as np

from streamvec import kernels
from streamvec.arrays import Array
from streamvec.models.base import Slice


@dataclass(frozen=True)
class Copy:
    """One worker's."""

    rows: Array  # all of them: the copy lies among these, so that a kernel need not know of it
    start: int
    base: Array  # the copied rows as they were last reconciled

    @property
    def slots(self) -> slice:
        return slice(self.start, self.start + len(self.base))

    def redirected(self, work: Slice) -> Slice:
        def moved(slots: Array) -> Array:
            return slots + (slots < len(self.base)) * np.uint32(self.start) if len(self.base) else slots

        stream = work.stream._replace(words=moved(work.stream.words))
        return work._replace(stream=stream, draw_negatives=lambda count: moved(work.draw_negatives(count)))

    def reset(self) -> None:
        self.base[:] = self.rows[self.slots] = self.rows[: len(self.base)]

    def reconcile(self) -> None:
        if len(self.base):
            each = self.rows[: len(self.base)], self.rows[self.slots], self.base
            kernels.copies.reconcile(*(rows.reshape(2 * len(rows), -1) for rows in each))
