"""Bring a worker's own copy of some rows and the shared ones back together.

Since they were last equal, at b, the worker has moved a vector by d and the other workers by o. All three become

    b + (d + o) / max(1, ‖d + o‖² / (‖d‖² + ‖o‖²))

So moves at right angles add, and equal ones are averaged: a plain sum would take the same step once for each worker.
"""

import numpy as np

from streamvec.kernels import ALIGNMENT
from streamvec.kernels.compiler import Longs, Matrix, bare_kernel
from streamvec.kernels.simd import load_line, prefetch_write, store, total, zero_line


@bare_kernel
def reconcile(shared: Matrix, own: Matrix, base: Matrix, bounds: Longs) -> None:
    """Each row's vectors lie between the `bounds`, and each is merged by itself."""
    for i in range(len(own)):
        theirs, ours, before, soon = shared[i], own[i], base[i], shared[min(i + 2, len(own) - 1)]
        for n in range(len(bounds) - 1):
            products, squares = zero_line(), zero_line()
            for j in range(bounds[n], bounds[n + 1], ALIGNMENT):
                prefetch_write(soon, j)
                d, o = load_line(ours, j) - load_line(before, j), load_line(theirs, j) - load_line(before, j)
                products += d * o
                squares += d * d + o * o
            share = np.float32(1 / max(1, 1 + 2 * total(products) / (total(squares) + 1e-30)))
            for j in range(bounds[n], bounds[n + 1], ALIGNMENT):
                b = load_line(before, j)
                merged = b + ((load_line(ours, j) - b) + (load_line(theirs, j) - b)) * share
                store(theirs, j, merged)
                store(ours, j, merged)
                store(before, j, merged)
