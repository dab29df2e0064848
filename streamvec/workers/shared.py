"""Memory that every worker maps, and messages in which its arrays travel as references.

The messages are pickles. They only ever cross a socket pair between one call's own processes.
"""

import io
import pickle
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from streamvec import system
from streamvec.arrays import Array, Layout

_CACHE_LINE = 64


class SharedMemory:
    def __init__(self, descriptor: int) -> None:
        self.memory = system.map_shared(descriptor)
        self._used = 0

    def allocate(self, shape: tuple[int, ...], dtype: DTypeLike) -> Array:
        array: Array = np.ndarray(shape, dtype, self.memory, self._used)
        self._used += -(-array.nbytes // _CACHE_LINE) * _CACHE_LINE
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


class _Packer(pickle.Pickler):
    memory: Array

    def persistent_id(self, value: object) -> object:
        if isinstance(value, np.ndarray) and np.may_share_memory(value, self.memory):
            return value.shape, value.dtype.str, value.ctypes.data - self.memory.ctypes.data, value.strides
        return None


class _Unpacker(pickle.Unpickler):
    memory: Array

    def persistent_load(self, reference: Any) -> Array:
        shape, dtype, offset, strides = reference
        return np.ndarray(shape, dtype, self.memory, offset, strides)
