"""One-dimensional .npy files, read and written in pieces.

Pages of a mapped file count as the process's memory, so whatever streams through a large file copies instead.
"""

import math
import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import DTypeLike, NDArray

from streamvec.errors import DamagedError
from streamvec.system import machine
from streamvec.system.atomic import opened

Array = NDArray[Any]
HEADER = 128  # NumPy pads every one-dimensional header to this, whatever the length


def spans(stop: int, size: int, start: int = 0) -> Iterator[tuple[int, int]]:
    """Cut start..stop into consecutive (start, stop) pairs of at most `size`."""
    return ((first, min(first + size, stop)) for first in range(start, stop, size))


def offsets_of(lengths: Array) -> Array:
    """Where each item starts, and the last ends, when items of these lengths follow one another."""
    return np.concatenate([[0], np.cumsum(lengths, dtype=np.int64)])


def placeholder(shape: tuple[int, ...], dtype: DTypeLike) -> Array:
    """An array that takes no memory, for finding out how many bytes a real one would."""
    return np.broadcast_to(np.zeros((), dtype), shape)


def total_bytes(arrays: Iterable[Array]) -> int:
    return sum(array.nbytes for array in arrays)


def aligned(*shape: int, boundary: int = 64, dtype: DTypeLike = np.float32) -> Array:
    """An array of zeros whose address is a multiple of `boundary` bytes: by default, on a cache line."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    memory = np.zeros(size + boundary, np.uint8)
    return memory[-memory.ctypes.data % boundary :][:size].view(dtype).reshape(shape)


def unit(vectors: Array) -> Array:
    """Scale each row to length 1. An all-zero row stays zero, and so has cosine 0 with everything."""
    with np.errstate(all="ignore"):
        lengths = np.sqrt(np.einsum("ij,ij->i", vectors, vectors))
    if vectors[~((lengths > 1e-15) & (lengths < 1e15))].any():  # their squares are beyond float32, which is quicker
        lengths = np.linalg.norm(vectors.astype(np.float64), axis=1)
    return (vectors / np.where(lengths > 0, lengths, 1)[:, None]).astype(np.float32, copy=False)


def widened(rows: Array) -> Array:
    """A copy as float32. From float16, moving the bits is five times as quick as NumPy's own conversion.

    What was infinite or NaN in 16 bits comes out as 65,536 or more.
    """
    if rows.dtype != np.float16:
        return rows.astype(np.float32)
    bits = np.left_shift(rows.view(np.int16), 13, dtype=np.int32)
    bits &= ~0x70000000
    values = bits.view(np.float32)
    values *= np.float32(2.0**112)
    return values


def _seek_and_read(descriptor: int, buffers: list[memoryview], offset: int) -> int:
    os.lseek(descriptor, offset, os.SEEK_SET)
    if content := os.read(descriptor, buffers[0].nbytes):
        buffers[0].cast("B")[: len(content)] = content
    return len(content)


def _seek_and_write(descriptor: int, content: memoryview, offset: int) -> int:
    os.lseek(descriptor, offset, os.SEEK_SET)
    return os.write(descriptor, content)


# Windows must seek, so threads may not share a descriptor.
_preadv, _pwrite = (_seek_and_read, _seek_and_write) if machine.WINDOWS else (os.preadv, os.pwrite)


def read_into(descriptor: int, out: Array, offset: int, path: Path) -> None:
    if _preadv(descriptor, [out.data], offset) != out.nbytes:
        raise DamagedError(f"{path} is damaged: it has been cut short.")


def write_from(descriptor: int, values: Array, offset: int) -> None:
    written = _pwrite(descriptor, values.data, offset)
    while written < values.nbytes:  # a disk that fills takes a part, and raises at the next try
        written += _pwrite(descriptor, values.data.cast("B")[written:], offset + written)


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
