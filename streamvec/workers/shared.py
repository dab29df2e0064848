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

from streamvec.system import machine
from streamvec.system.arrays import Array

_ALIGNMENT = 64  # of each array: a cache line

worker_number = ContextVar("worker_number", default=0)  # for a task that keeps an array for each worker


def worker_numbering() -> Callable[[], object]:
    """An initializer for a thread pool, which gives each thread its own `worker_number`."""
    numbers = count()
    return lambda: worker_number.set(next(numbers))


class SharedMemory:
    def __init__(self, descriptor: int) -> None:
        self.memory = machine.map_shared(descriptor)
        self._descriptor, self._used = descriptor, 0

    def allocate(self, shape: tuple[int, ...], dtype: DTypeLike) -> Array:
        array: Array = np.ndarray(shape, dtype, self.memory, self._used)
        self._used += -(-array.nbytes // _ALIGNMENT) * _ALIGNMENT
        return array

    def release(self) -> None:
        """Give the memory back to the system. Its arrays must not be used again."""
        machine.empty_shared(self._descriptor)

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
