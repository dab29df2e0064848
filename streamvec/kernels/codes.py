"""From a word's sums, one for each atom, through its sparse code to its dense vector.

    code = sums - clip(sums, low, high)
    dense = Σ code[j] · atoms[j]
    pull[j] += code[j] · row          for the first `pulling` words

With `nearest`, a word pulls only the atom of its largest value, by that value's excess over the second largest.

Only the columns start..stop of the rows, the atoms and the results take part.
"""

from typing import NamedTuple

import numpy as np

from streamvec.kernels import ALIGNMENT
from streamvec.kernels.compiler import Floats, Ids, Matrix, bare_kernel
from streamvec.kernels.simd import load_line, splat, store, zero_line


class Dictionary(NamedTuple):
    atoms: Matrix
    start: int
    stop: int
    low: Floats  # for each atom
    high: Floats
    nearest: bool


@bare_kernel
def _decode(
    d: Dictionary, sums: Matrix, rows: Matrix, pulling: int, dense: Matrix, pull: Matrix, used: Ids, code: Floats
) -> None:
    for i in range(len(sums)):
        values, row, out, count = sums[i], rows[i], dense[i], np.uint32(0)
        for j in range(len(values)):
            values[j] -= min(max(values[j], d.low[j]), d.high[j])
        for j in range(len(values)):
            used[count], code[count] = j, values[j]
            count += np.uint32(values[j] != 0)
        for j in range(d.start, d.stop, ALIGNMENT):
            store(out, j, zero_line())
        for n in range(count):
            atom, value = d.atoms[used[n]], splat(code[n])
            for j in range(d.start, d.stop, ALIGNMENT):
                store(out, j, load_line(out, j) + value * load_line(atom, j))
        if d.nearest and count:
            best, second = 0, np.float32(0)
            for n in range(1, count):
                second = max(second, min(abs(code[n]), abs(code[best])))
                best = n if abs(code[n]) > abs(code[best]) else best
            used[0], code[0], count = used[best], code[best] - np.sign(code[best]) * second, np.uint32(1)
        for n in range(count if i < pulling else 0):
            pulled, value = pull[used[n]], splat(code[n])
            for j in range(d.start, d.stop, ALIGNMENT):
                store(pulled, j, load_line(pulled, j) + value * load_line(row, j))


def decode(d: Dictionary, sums: Matrix, rows: Matrix, pulling: int, dense: Matrix, pull: Matrix) -> None:
    """Turn `sums` into the codes, set `dense`, and add to `pull`."""
    room = sums.shape[1] + 1
    _decode(d, sums, rows, pulling, dense, pull, np.empty(room, np.uint32), np.empty(room, np.float32))
