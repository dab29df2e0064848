"""A dense start: train with no threshold, rotate to readable axes, and then fade the threshold in.

With a threshold from the first step, each dimension locks onto several unrelated topics. Dense vectors have no such
trap, and a rotation of all of them changes no score.
"""

import numpy as np

from streamvec.models.rule import Component
from streamvec.models.sgd import Bound
from streamvec.system.arrays import Array

POSITIONS_PER_DIMENSION = 60_000  # after fewer, the dense vectors have low rank, and their axes come out as twins


class DenseStart(Component, frozen=True):
    dense_start: float = 0.0  # the fraction of the run before the rotation
    dense_step: float = 0.65  # as a share of the usual one
    rotation_turns: int = 28
    fade: float = 0.1  # the fraction of the run over which the threshold comes in

    def faded_in(self, fraction_done: float) -> float:
        """0 while vectors are dense, rising to 1 once the whole threshold applies."""
        if not self.dense_start:
            return 1.0
        return float(np.clip((fraction_done - self.dense_start) / min(self.fade, (1 - self.dense_start) / 2), 0, 1))

    def step(self, fraction_done: float) -> float:
        """The factor on the step size."""
        return 1 - (1 - self.dense_step) * (1 - self.faded_in(fraction_done))

    def bounds(self, thresholds: Array, signed: bool, fraction_done: float) -> tuple[Bound, Bound]:
        """`low` and `high` in w = G - clip(G, low, high). Without `signed`, negative values fade as `low` falls."""
        high = (share := self.faded_in(fraction_done)) * thresholds
        if signed:
            return -high, high
        return (-high / (1 - share) if share < 1 else -np.inf), high
