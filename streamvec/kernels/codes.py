"""From a word's projections, one for each atom, through its sparse code to its dense vector.

    code = projections - clip(projections, low, high)
    dense = Σ code[j] · atoms[j]
    gradient[best] += (code[best] - code[second best]) · x          for the first `voting` words

So a word moves only the atom of its largest value, which keeps the atoms distinct.
"""

from typing import NamedTuple

import numpy as np

from streamvec.kernels import ALIGNMENT
from streamvec.kernels.compiler import Floats, Ids, Matrix, bare_kernel
from streamvec.kernels.simd import load_line, splat, store, zero_line


class Dictionary(NamedTuple):
    atoms: Matrix
    start: int  # only the columns start..stop of the atoms, of x and of the results take part
    stop: int
    low: Floats  # for each atom
    high: Floats


@bare_kernel
def _decode(
    d: Dictionary, projections: Matrix, x: Matrix, voting: int, dense: Matrix, gradient: Matrix, used: Ids, code: Floats
) -> None:
    for i in range(len(projections)):
        values, out, count = projections[i], dense[i], np.uint32(0)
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
        if count and i < voting:
            best, second = 0, np.float32(0)
            for n in range(1, count):
                second = max(second, min(abs(code[n]), abs(code[best])))
                best = n if abs(code[n]) > abs(code[best]) else best
            moved, excess = gradient[used[best]], splat(code[best] - np.sign(code[best]) * second)
            for j in range(d.start, d.stop, ALIGNMENT):
                store(moved, j, load_line(moved, j) + excess * load_line(x[i], j))


def decode(d: Dictionary, x: Matrix, voting: int, dense: Matrix, gradient: Matrix) -> None:
    """Set `dense`, and add to `gradient`."""
    projections = x[:, d.start : d.stop] @ d.atoms[:, d.start : d.stop].T
    room = len(d.atoms) + 1
    _decode(d, projections, x, voting, dense, gradient, np.empty(room, np.uint32), np.empty(room, np.float32))
