"""One-dimensional .npy files, read and written in pieces.

Pages of a mapped file count as the process's memory, so whatever streams through a large file copies instead.
"""

import math
import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import DTypeLike, NDArray

from streamvec.atomic import opened
from streamvec.errors import DamagedError

Array = NDArray[Any]
Layout = dict[str, tuple[tuple[int, ...], str]]  # the shape and type of each named array
HEADER = 128  # NumPy pads every one-dimensional header to this, whatever the length


def spans(stop: int, size: int, start: int = 0) -> Iterator[tuple[int, int]]:
    """Cut start..stop into consecutive (start, stop) pairs of at most `size`."""
    return ((first, min(first + size, stop)) for first in range(start, stop, size))


def offsets_of(lengths: Array) -> Array:
    """Where each item starts, and the last ends, when items of these lengths follow one another."""
    return np.concatenate([[0], np.cumsum(lengths, dtype=np.int64)])


def layout_bytes(layout: Layout) -> int:
    return sum(math.prod(shape) * np.dtype(dtype).itemsize for shape, dtype in layout.values())


def aligned(*shape: int, boundary: int = 64) -> Array:
    """Floats, all zero, that start at a multiple of `boundary` bytes: by default on a cache line."""
    memory = np.zeros(math.prod(shape) + boundary // 4, np.float32)
    return memory[-memory.ctypes.data % boundary // 4 :][: math.prod(shape)].reshape(shape)


def read_into(descriptor: int, out: Array, offset: int, path: Path) -> None:
    if os.preadv(descriptor, [out.data], offset) != out.nbytes:
        raise DamagedError(f"{path} is damaged: it has been cut short.")


def write_from(descriptor: int, values: Array, offset: int) -> None:
    written = os.pwrite(descriptor, values.data, offset)
    while written < values.nbytes:  # a disk that fills takes a part, and raises at the next try
        written += os.pwrite(descriptor, values.data.cast("B")[written:], offset + written)


@dataclass(frozen=True)
class ArrayFile:
    path: Path
    dtype: DTypeLike

    @property
    def _item(self) -> int:
        return np.dtype(self.dtype).itemsize

    def __len__(self) -> int:
        return max(self.path.stat().st_size - HEADER, 0) // self._item

    def resize(self, length: int) -> Self:
        """Create the file or change its length. New items are zero."""
        header = {"descr": np.dtype(self.dtype).str, "fortran_order": False, "shape": (int(length),)}
        self.path.touch()
        with self.path.open("r+b") as file:
            np.lib.format.write_array_header_1_0(file, header)
            file.truncate(HEADER + length * self._item)
        return self

    def read(self, start: int, stop: int) -> Array:
        out = np.empty(stop - start, self.dtype)
        with opened(self.path) as descriptor:
            read_into(descriptor, out, self.offset(start), self.path)
        return out

    def write(self, start: int, values: Array) -> None:
        with opened(self.path, os.O_WRONLY) as descriptor:
            write_from(descriptor, np.ascontiguousarray(values, self.dtype), self.offset(start))

    def append(self, values: Array) -> None:
        start = len(self) if self.path.exists() else 0
        self.resize(start + len(values)).write(start, values)

    def offset(self, index: int) -> int:
        return HEADER + int(index) * self._item
