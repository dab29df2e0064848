"""Writing rows of 16 bits, which NumPy does a value at a time."""

import numpy as np

from streamvec.kernels import ALIGNMENT
from streamvec.kernels.compiler import Halves, Matrix, bare_kernel
from streamvec.kernels.simd import load_line, store
from streamvec.system.arrays import Array


@bare_kernel
def _narrow(rows: Matrix, out: Halves) -> None:
    for i in range(len(rows)):
        for j in range(0, rows.shape[1], ALIGNMENT):
            store(out[i], j, load_line(rows[i], j))


def narrowed(rows: Array, dtype: np.dtype) -> Array:
    """Padded rows of float32, in the type that they are kept in. What is too large for it becomes infinite."""
    if dtype != np.float16:
        return rows
    out = np.empty(rows.shape, np.uint16)
    _narrow(np.ascontiguousarray(rows, np.float32), out)
    return out.view(dtype)
