"""Projecting dense vectors onto atoms, in such a way that a threshold afterwards loses less of them."""

from collections.abc import Callable
from dataclasses import dataclass
from statistics import NormalDist

import numpy as np

from streamvec.system.arrays import Array


@dataclass(frozen=True)
class Projection:
    """Bᵀ(x + η·r), where r is the part of x that a trial code of it fails to decode to.

    The trial code keeps twice the share of values that `sparsity` allows, as a common word's does. A rare word keeps
    far fewer and would only gain noise, so η is `step` times the square root of the word's reliability.
    """

    atoms: Callable[[], Array]  # a tight frame, with an atom in each row
    sparsity: float
    step: float = 0.35  # a larger one lets atoms compete for a word, and similar words then share fewer
    give_back: float = 0.6  # of the trial's threshold, as in the export

    def __call__(self, x: Array, reliability: Array) -> Array:
        code = x @ (atoms := self.atoms()).T
        if not self.step:
            return code
        deviations = NormalDist().inv_cdf(min(max(2 * self.sparsity - 1, 0.5), 0.999))
        thresholds = deviations * np.linalg.norm(code, axis=1, keepdims=True) / len(atoms) ** 0.5
        passes = code > thresholds
        code -= (1 - self.give_back) * thresholds
        code *= passes
        decoded = code @ atoms
        along, squares = (np.sum(each * x, axis=1, keepdims=True) for each in (decoded, x))
        # Scaled like this, `decoded` differs from x only at right angles to it.
        decoded = np.divide(decoded * squares, along, out=x.copy(), where=along > 0)
        return (x + self.step * reliability[:, None] ** 0.5 * (x - decoded)) @ atoms.T
