"""Memory that every worker maps, and messages in which its arrays travel as references.

The messages are pickles. They only ever cross a socket pair between one call's own processes.
"""

import io
import pickle
from collections.abc import Callable
from contextvars import ContextVar
from functools import partial
from itertools import count
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from streamvec import system
from streamvec.arrays import Array, Layout
from streamvec.direct import SECTOR

worker_number = ContextVar("worker_number", default=0)  # for a task that keeps an array of its own for each


def numbering() -> Callable[[], object]:
    """The initializer of threads that are workers."""
    numbers = count()
    return lambda: worker_number.set(next(numbers))


class SharedMemory:
    def __init__(self, descriptor: int) -> None:
        self.memory = system.map_shared(descriptor)
        self._used = 0

    def allocate(self, shape: tuple[int, ...], dtype: DTypeLike) -> Array:
        array: Array = np.ndarray(shape, dtype, self.memory, self._used)
        self._used += -(-array.nbytes // SECTOR) * SECTOR
        return array

    def allocate_all(self, layout: Layout) -> dict[str, Array]:
        return {name: self.allocate(*array) for name, array in layout.items()}

    def pack(self, message: object) -> bytes:
        buffer = io.BytesIO()
        packer = _Packer(buffer, pickle.HIGHEST_PROTOCOL)
        packer.memory = self.memory
        packer.dump(message)
        return buffer.getvalue()

    def unpack(self, packed: bytes) -> Any:
        unpacker = _Unpacker(io.BytesIO(packed))
        unpacker.memory = self.memory
        return unpacker.load()


def _view(memory: Array, shape: tuple[int, ...], dtype: str, offset: int, strides: tuple[int, ...]) -> Array:
    return np.ndarray(shape, dtype, memory, offset, strides)


class _Packer(pickle.Pickler):
    memory: Array

    def reducer_override(self, value: object) -> Any:
        if isinstance(value, np.ndarray) and np.may_share_memory(value, self.memory):
            return _view, (value.shape, value.dtype.str, value.ctypes.data - self.memory.ctypes.data, value.strides)
        return NotImplemented


class _Unpacker(pickle.Unpickler):
    memory: Array

    def find_class(self, module: str, name: str) -> Any:
        found = super().find_class(module, name)
        return partial(_view, self.memory) if found is _view else found
