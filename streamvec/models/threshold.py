"""Dual averaging, as both sparse models' default rules do it.

A sparse vector is never stored. It is a soft threshold τ applied to the word's summed gradients, and τ is set after
each round: to the quantile that gives `--sparsity`, or to what the penalty `--l1` has added up to.
"""

from dataclasses import dataclass

import numpy as np

from streamvec.models.model import Config, SparseModel
from streamvec.models.sgd import SGD
from streamvec.sparsifying.thresholds import quantile, strengths
from streamvec.system.arrays import Array

_FIRST_SPARSITY, _RAMP = 0.5, 0.05  # the share of zeros at the start, and the fraction of the run over which it rises


@dataclass(frozen=True)
class Threshold:
    config: Config[SparseModel]
    least_use: float  # a dimension with under this share of the mean one's words gets a lower τ

    def set(self, thresholds: Array, sums: Array, fraction_done: float) -> float:
        """Give each dimension τ, or less if it is dying. Return the share of zeros among the sampled `sums`."""
        strength = strengths(sums, self.config.model.signed)
        thresholds[:] = self._tau(strength, fraction_done)
        use = (strength > thresholds).sum(axis=0)
        least = int(self.least_use * use.mean())
        dying = use < least
        thresholds[dying] = np.maximum(np.partition(strength[:, dying], -least - 1, axis=0)[-least - 1], 0)
        return float(np.mean(strength <= thresholds))

    def _tau(self, strength: Array, fraction_done: float) -> float:
        """Vectors must start dense: while they are zero, no gradient reaches their partners."""
        model, parent = self.config.model, self.config.parent
        sparsity = self.config.hot_sparsity
        target = 1 if sparsity is None else sparsity
        first = target if parent else min(_FIRST_SPARSITY, target)
        ramped = quantile(strength, float(np.interp(fraction_done, [0, _RAMP], [first, target])))
        if model.l1 is None:
            return ramped
        return min(self._paid(model.l1, fraction_done), ramped if fraction_done < _RAMP else np.inf)

    def _paid(self, l1: float, fraction_done: float) -> float:
        """Each epoch pays λ once, at the step of its time. Decay shrinks what has been paid, as it does the sums."""
        sgd, parent = SGD.of(self.config), self.config.parent
        steps = sgd.lr * self.config.schedule.epochs * (1 / sgd.scale(fraction_done) - 1 / sgd.scale(0))
        paid = l1 * steps / (2 * sgd.decay)
        return parent.threshold + paid / (1 + parent.length) if parent else paid  # the old text has paid its share


def tau_growth(first: Array, now: Array) -> float | None:
    """A row that is not trained keeps its non-zeros if it grows as τ has. None if either τ is zero."""
    return float(now.max()) / float(first.max()) if first.max() and now.max() else None
