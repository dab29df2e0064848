"""The layout of a word's row: its named parts, their widths and its type. Nothing else knows where a part lies."""

from itertools import accumulate, pairwise
from typing import Literal, NamedTuple

import numpy as np

from streamvec import kernels
from streamvec.files.arrays import Array


class RowPart(NamedTuple):
    """A "vector" shrinks under weight decay, and a "scalar" does not. Replicas add up their changes to a "count"."""

    name: str
    size: int
    kind: Literal["vector", "scalar", "count"] = "vector"


class RowLayout:
    """The parts follow one another, with any count last. If `padded`, each fills whole cache lines, as kernels need."""

    dtype = np.dtype("<f4")

    def __init__(self, *parts: RowPart, padded: bool = True) -> None:
        bounds = list(accumulate((kernels.padded(part.size) if padded else part.size for part in parts), initial=0))
        self._parts = {part.name: (part, slice(*span)) for part, span in zip(parts, pairwise(bounds), strict=True)}
        self.width, self.row_bytes = bounds[-1], bounds[-1] * self.dtype.itemsize
        # The edges of the parts that are each merged as one, when workers or replicas have moved the same row.
        self.merge_bounds = np.array(bounds[: 1 + sum(part.kind != "count" for part in parts)], np.int64)

    def zeros(self, words: int) -> Array:
        return np.zeros((words, self.width), self.dtype)

    def columns(self, name: str) -> slice:
        """The columns of a part, with its padding."""
        return self._parts[name][1]

    def view(self, name: str, rows: Array) -> Array:
        """One part of each of these rows, without its padding. Writing to it changes the rows."""
        part, columns = self._parts[name]
        return rows[:, columns.start : columns.start + part.size]

    def scaled(self, factor: float, rows: Array) -> Array:
        """Multiply the vectors of each row by `factor`, in place, and return the rows."""
        for part, columns in self._parts.values():
            if part.kind == "vector":
                rows[:, columns] *= factor
        return rows
