"""Projecting dense vectors onto atoms, in such a way that a threshold afterwards loses less of them."""

from collections.abc import Callable
from dataclasses import dataclass
from statistics import NormalDist

import numpy as np

from streamvec.system.arrays import Array

_TRIAL_SHRINKAGE = 0.4  # of the trial's threshold, as the export has it after debiasing
_RELIABILITY_POWER = 0.25


@dataclass(frozen=True)
class Projection:
    """Bᵀ(x + η·r), where r is the part of x that a trial code of it fails to decode to.

    The trial code keeps twice the share of values that `sparsity` allows, as a common word's does. A rare word keeps
    far fewer and would only gain noise, so η is `step` times the square root of the word's reliability.

    Vectors of one length would all get equally many values over a threshold. Common words make better use of more, so
    each word's projections are also multiplied by a power of its reliability.
    """

    atoms: Callable[[], Array]  # a tight frame, with an atom in each row
    sparsity: float
    step: float = 0.35  # a larger one lets atoms compete for a word, and similar words then share fewer

    def __call__(self, x: Array, reliability: Array) -> Array:
        atoms = self.atoms()
        if self.step:
            x = x + self.step * reliability**0.5 * self._residual(x, atoms)
        return (x * reliability**_RELIABILITY_POWER) @ atoms.T

    def _residual(self, x: Array, atoms: Array) -> Array:
        code = x @ atoms.T
        deviations = NormalDist().inv_cdf(min(max(2 * self.sparsity - 1, 0.5), 0.999))
        thresholds = deviations * np.linalg.norm(x, axis=1, keepdims=True) / len(atoms) ** 0.5
        passes = code > thresholds
        code -= _TRIAL_SHRINKAGE * thresholds
        code *= passes
        decoded = code @ atoms
        along, squares = (np.sum(each * x, axis=1, keepdims=True) for each in (decoded, x))
        # Scaled like this, `decoded` differs from x only at right angles to it.
        return x - np.divide(decoded * squares, along, out=x.copy(), where=along > 0)
