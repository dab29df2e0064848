"""Dual averaging, as both sparse models' default rules do it.

A sparse vector is never stored. It is a soft threshold τ applied to the word's summed gradients, and τ is set after
each round: to the quantile that gives `--sparsity`, or to what the penalty `--l1` has added up to.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Self

import msgspec
import numpy as np

from streamvec.models.rule import Component, ParentRun
from streamvec.models.sgd import SGD
from streamvec.sparsifying.matrix import DenseMatrix
from streamvec.sparsifying.projecting import Projection
from streamvec.sparsifying.thresholds import Sparsifier, by_dimension, quantile, strengths
from streamvec.system.arrays import Array


class Threshold(Component, frozen=True):
    sparsity: float | None
    l1: float | None
    signed: bool
    epochs: int
    least_use: float  # a dimension with under this share of the mean one's words gets a lower τ
    export_floor: float  # `Sparsifier` describes this and the next three
    export_give_back: float = 0.37
    export_most_back: float = 0.6
    export_favour: float = 0.0
    ramp_from: float = 0.5  # the share of zeros at the start
    ramp_until: float = 0.05  # the fraction of the run at which the target is reached
    trained_sparsity: float | None = None  # in a run that inherits words, the others' share of zeros
    paid_before: float = 0.0  # of the penalty, by the parent of a warm start

    def set(self, thresholds: Array, sums: Array, sgd: SGD, fraction_done: float) -> float:
        """Give each dimension τ, or less if it is dying. Return the share of zeros among the sampled `sums`."""
        strength = strengths(sums, self.signed)
        thresholds[:] = by_dimension(strength, self._tau(strength, sgd, fraction_done), self.least_use)
        return float(np.mean(strength <= thresholds))

    def _tau(self, strength: Array, sgd: SGD, fraction_done: float) -> float:
        """Vectors must start dense: while they are zero, no gradient reaches their partners."""
        target = 1 if self.sparsity is None else self.trained_sparsity or self.sparsity
        zeros = np.interp(fraction_done, [0, self.ramp_until], [min(self.ramp_from, target), target])
        ramped = quantile(strength, float(zeros))
        if self.l1 is None:
            return ramped
        # Each epoch pays λ once, at the step of its time. Decay shrinks what has been paid, as it does the sums.
        paid = self.l1 * sgd.lr * self.epochs * (1 / sgd.scale(fraction_done) - 1 / sgd.scale(0)) / (2 * sgd.decay)
        return min(self.paid_before + paid, ramped if fraction_done < self.ramp_until else np.inf)

    def sparsifier(
        self,
        sums_of: Callable[[Array], Array],
        thresholds: Array,
        matrix: DenseMatrix,
        projection: Projection | None = None,
    ) -> Sparsifier:
        """The exporter of the sums that `sums_of` takes from rows. A target sparsity is met over all of `matrix`."""
        tau = float(thresholds.max())
        plain = Sparsifier(sums_of, self.signed, tau, np.maximum(thresholds / tau, 1e-6) if tau else 1.0)
        plain = replace(plain, favour=self.export_favour, projection=projection)
        mean = plain.mean_passing(matrix) if self.sparsity is None else (1 - self.sparsity) * len(thresholds)
        floor = max(round(self.export_floor * mean), 1)
        full = replace(plain, floor=floor, give_back=self.export_give_back * mean, most_back=self.export_most_back)
        return full if self.sparsity is None else full.fitted(self.sparsity, matrix)

    def warm_start(self, parent: ParentRun, tau: float) -> Self:
        """Go on from `tau` with no ramp. Inherited words keep their non-zeros, and the others get the rest."""
        share = self.sparsity
        if share is not None:
            left = (1 - share) * (parent.trained + parent.inherited) - parent.nonzeros / parent.rule.dim
            share = float(1 - np.clip(left / parent.trained, (1 - share) / 2, max(1 - share, self.ramp_from)))
        l1 = self.l1 and self.l1 / (1 + parent.length)  # the old text has paid its share
        return msgspec.structs.replace(self, ramp_from=1.0, trained_sparsity=share, l1=l1, paid_before=tau)


def tau_growth(first: Array, now: Array) -> float | None:
    """An inherited row keeps its non-zeros if it grows as τ has. None if either τ is zero."""
    return float(now.max()) / float(first.max()) if first.max() and now.max() else None
