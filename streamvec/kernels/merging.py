"""Merging the moves that several workers or replicas have made to the same rows.

For each part of a row, such as G or c, with the deltas d of all of them since they were last equal:

    r = max(1, ‖Σ d‖² / Σ ‖d‖²)
    row += Σ d / r                      for one machine's workers
    row += Σ d / min(2r - 1, n)         for n replicas

So deltas at right angles add, and if all are equal they are averaged: a sum would take one step many times.
Replicas stay apart much longer. Their noise then hides about half of their agreement, and r alone would overshoot.
"""

import numpy as np

from streamvec.kernels import ALIGNMENT
from streamvec.kernels.compiler import Floats, Halves, Ids, Longs, Matrix, bare_kernel, inline, kernel
from streamvec.kernels.simd import load_line, prefetch_write, store, total, zero_line


@bare_kernel
def reconcile(shared: Halves, own: Halves, base: Halves, bounds: Longs) -> None:
    """Merge a worker's `own` rows with the `shared` ones, both once equal to `base`. Parts lie between `bounds`."""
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


@kernel
def difference(rows: Matrix, base: Matrix) -> tuple[Ids, Matrix]:
    """The rows that have moved, and their deltas."""
    moved, deltas, count = np.empty(len(rows), np.uint32), np.empty(rows.shape, np.float32), 0
    bits = deltas.view(np.uint32)
    for i in range(len(rows)):
        for j in range(rows.shape[1]):
            deltas[count, j] = rows[i, j] - base[i, j]
        any_bit = np.uint32(0)
        for j in range(rows.shape[1]):
            any_bit = np.uint32(any_bit | bits[count, j])
        moved[count] = i
        count += 1 if any_bit else 0
    return moved[:count], deltas[:count]


@inline
def _square(values: Floats) -> np.float32:
    whole, lines = len(values) - len(values) % ALIGNMENT, zero_line()
    for j in range(0, whole, ALIGNMENT):
        lines += load_line(values, j) * load_line(values, j)
    square = total(lines)
    for j in range(whole, len(values)):
        square += values[j] * values[j]
    return square


@kernel
def accumulate(sums: Matrix, squares: Matrix, parts: Longs, moved: Ids, deltas: Matrix) -> None:
    """Add one replica's d and ‖d‖². Part n has the columns parts[n]..parts[n + 1]."""
    for i in range(len(moved)):
        summed, delta = sums[moved[i]], deltas[i]
        for j in range(len(delta)):
            summed[j] += delta[j]
        for n in range(len(parts) - 1):
            squares[moved[i], n] += _square(delta[parts[n] : parts[n + 1]])


@kernel
def apply(rows: Matrix, sums: Matrix, squares: Matrix, parts: Longs, replicas: int) -> None:
    """Columns beyond the last part are counts, which simply add."""
    for i in range(len(rows)):
        for j in range(parts[-1], rows.shape[1]):
            rows[i, j] += sums[i, j]
        for n in range(len(parts) - 1):
            if squares[i, n] != 0:
                row, summed = rows[i, parts[n] : parts[n + 1]], sums[i, parts[n] : parts[n + 1]]
                share = np.float32(1 / min(2 * max(1, _square(summed) / squares[i, n]) - 1, replicas))
                for j in range(len(row)):
                    row[j] += share * summed[j]
