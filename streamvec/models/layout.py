"""What a model stores: a row for each word, of which only its `RowLayout` knows the parts, and one `State`."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, fields
from functools import reduce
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
    """The parts follow one another, with any count last. If `padded`, each is a multiple of what kernels load at once.

    Rows are kept as `dtype`, and computed with as float32.
    """

    def __init__(self, *parts: RowPart, dtype: str = "<f2", padded: bool = True) -> None:
        bounds = list(accumulate((kernels.padded(part.size) if padded else part.size for part in parts), initial=0))
        self._parts = {part.name: (part, slice(*span)) for part, span in zip(parts, pairwise(bounds), strict=True)}
        self.dtype, self.width = np.dtype(dtype), bounds[-1]
        self.row_bytes = self.width * self.dtype.itemsize
        # The edges of the parts that are each merged as one, when workers or replicas have moved the same row.
        self.merge_bounds = np.array(bounds[: 1 + sum(part.kind != "count" for part in parts)], np.int64)

    def zeros(self, words: int) -> Array:
        return np.zeros((words, self.width), np.float32)

    def narrowed(self, rows: Array) -> Array:
        """Rows of float32, in the type that they are kept in."""
        return kernels.halves.narrowed(rows, self.dtype)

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
    total, count = np.zeros(()), 0
    for values in replicas:
        total, count = total + values.astype(np.float64), count + 1
    return total / count


def _any_of(replicas: Iterable[Array]) -> Array:
    return reduce(np.maximum, replicas)


def array(
    merge: Callable[[Iterable[Array]], Array] = mean_of, warm_start: Literal["kept", "scaled", "reset"] = "kept"
) -> Any:
    """Declare a field of a `State`: how replicas' values become one, and what a warm start does with the parent's."""
    return field(metadata={"merge": merge, "warm_start": warm_start})


@dataclass(frozen=True)
class State:
    """What a rule learns beside the rows, such as thresholds. Its arrays are shared by the workers and change in place.

    A field is declared with `array`, or is an optional state within this one.
    """

    def _leaves(self) -> Iterator[tuple[str, Array, Mapping[str, Any]]]:
        for each in fields(self):
            value = getattr(self, each.name)
            if each.metadata:
                yield each.name, value, each.metadata
            elif value:
                yield from value._leaves()

    def arrays(self) -> dict[str, Array]:
        """Every array by its name, as a checkpoint keeps them."""
        return {name: values for name, values, _ in self._leaves()}

    def load(self, arrays: Mapping[str, Array]) -> Self:
        """Take these values. If the run has fewer hot words than it had, those of the others are left out."""
        for name, values in self.arrays().items():
            if name in arrays:
                values[:] = arrays[name][..., : values.shape[-1]]
        return self

    def merge(self, replicas: Sequence[Mapping[str, Array]]) -> None:
        for name, values, how in self._leaves():
            values[:] = how["merge"](replica[name] for replica in replicas)

    def continue_from(self, parent: Mapping[str, Array], factor: float) -> None:
        """Take the state of a run whose rows have been multiplied by `factor`."""
        for name, values, how in self._leaves():
            if how["warm_start"] != "reset":
                values[:] = parent[name] * (factor if how["warm_start"] == "scaled" else 1)


@dataclass(frozen=True)
class RunState(State):
    """A rule's state, and what the trainer adds to it."""

    model: Any
    trained: Array = array(_any_of, "reset")  # whether each hot word has had a context. The others get no vector.
