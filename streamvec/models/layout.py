"""What a model stores: a row for each word, of which only its `RowLayout` knows the parts, and one `State`."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, fields
from itertools import accumulate, pairwise
from typing import Any, Literal, NamedTuple, Self

import numpy as np
from numpy.typing import DTypeLike

from streamvec import kernels
from streamvec.system.arrays import Array

Allocate = Callable[[tuple[int, ...], DTypeLike], Array]  # gives zeros of a shape and a type, as `np.zeros` does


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


def mean_of(replicas: Iterable[Array]) -> Array:
    """The usual way to merge a field of a state."""
    total, count = np.zeros(()), 0
    for values in replicas:
        total, count = total + values.astype(np.float64), count + 1
    return total / count


def merged_by(merge: Callable[[Iterable[Array]], Array] | None) -> Any:
    """Declare a field of a `State`, and how replicas' values become one. With None, `Rule.after_merge` rebuilds it."""
    return field(metadata={"merge": merge})


@dataclass(frozen=True)
class State:
    """What a rule learns beside the rows, such as thresholds. Its arrays are shared by the workers and change in place.

    A field is an array that is declared with `merged_by`, or an optional state within this one.
    """

    def _leaves(self) -> Iterator[tuple[str, Array, Any]]:
        for each in fields(self):
            if "merge" in each.metadata:
                yield each.name, getattr(self, each.name), each.metadata["merge"]
            elif inner := getattr(self, each.name):
                yield from inner._leaves()

    def arrays(self) -> dict[str, Array]:
        """Every array by its name, as a checkpoint keeps them."""
        return {name: values for name, values, _ in self._leaves()}

    def load(self, arrays: Mapping[str, Array]) -> Self:
        for name, values in self.arrays().items():
            values[:] = arrays[name]
        return self

    def merge(self, replicas: Sequence[Mapping[str, Array]]) -> None:
        for name, values, merge in self._leaves():
            if merge:
                values[:] = merge(replica[name] for replica in replicas)
