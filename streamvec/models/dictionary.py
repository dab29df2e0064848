"""How both of SPVEC's rules end a dense start: a dictionary is fitted to the dense vectors of skip-gram."""

from functools import partial
from typing import NamedTuple

import numpy as np

from streamvec.models.layout import RowLayout
from streamvec.sparsifying.matrix import DenseMatrix
from streamvec.sparsifying.rotation import orthonormal, readable_axes
from streamvec.system.arrays import Array

SIDES = "context", "word"
_SAMPLED = 1000  # words


class FirstDictionary(NamedTuple):
    """Each array is laid out like the dense rows, with a part for each of the `SIDES`."""

    atoms: Array  # on each side a tight frame: BBᵀ = I
    mean: Array
    sample: Array  # some words' vectors, less the mean


def fit_dictionary(
    matrix: DenseMatrix, layout: RowLayout, count: int, shared: bool, iterations: int
) -> FirstDictionary:
    """`count` atoms. If codes are `shared`, the two sides of an atom are fitted as one vector."""
    atoms, width = layout.zeros(count), layout.columns(SIDES[-1]).stop
    for sides in [SIDES] if shared else [(side,) for side in SIDES]:
        axes = readable_axes(matrix, partial(_joined, layout, sides), iterations, count)
        for side, part in zip(sides, np.hsplit(axes, len(sides)), strict=True):
            layout.view(side, atoms)[:] = orthonormal(part)
    mean = matrix.mean(np.asarray)[:width]
    return FirstDictionary(atoms[:, :width], mean, matrix.read(0, min(matrix.words, _SAMPLED))[:, :width] - mean)


def fitting_bytes(count: int, atom_dim: int) -> int:
    """What a worker allocates to fit so many atoms, and to put them in order."""
    return 48 * count * atom_dim + 6 * count**2


def _joined(layout: RowLayout, sides: tuple[str, ...], rows: Array) -> Array:
    return np.hstack([layout.view(side, rows) for side in sides])
