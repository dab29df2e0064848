"""What the two sparse models share: their options, and how their default rules set a threshold and export."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import ClassVar, Literal

import numpy as np

from streamvec.arrays import Array
from streamvec.errors import require, require_number
from streamvec.models.base import Model, Scan
from streamvec.models.prediction import Tuned
from streamvec.models.thresholds import Sparsifier, by_dimension, quantile, strengths


@dataclass(frozen=True, kw_only=True)
class SparseModel(Model):
    _SPARSITY: ClassVar[float]

    sparsity: float | None = None
    l1: float | None = None
    signed: bool | None = None
    rule: Literal["default", "paper"] = "default"

    def __post_init__(self) -> None:
        super().__post_init__()
        require(self.rule in ("default", "paper"), f"--rule must be default or paper, not {self.rule!r}.")
        require(self.sparsity is None or self.l1 is None, "Give --sparsity or --l1, not both.")
        require(self.signed in (None, True, False), f"--signed must be True or False, not {self.signed!r}.")
        object.__setattr__(self, "signed", self.rule == "paper" if self.signed is None else bool(self.signed))
        if self.l1 is None:
            object.__setattr__(self, "sparsity", self._SPARSITY if self.sparsity is None else self.sparsity)
            require_number("--sparsity", self.sparsity, zero=True, below=1)
        else:
            require_number("--l1", self.l1, zero=True)


class Sparse(Tuned, frozen=True, kw_only=True):
    """Dual averaging: a sparse vector is never stored, but is a soft threshold τ applied to summed gradients."""

    sparsity: float | None
    l1: float | None
    signed: bool
    epochs: int
    least_use: float
    ramp_from: float
    ramp_until: float
    export_give_back: float
    export_most_back: float
    export_floor: float

    def set_thresholds(self, thresholds: Array, sample: Array, progress: float) -> float:
        """Give each dimension τ, or less if it is dying. Return the sparsity of the sampled sums under those."""
        strength = strengths(sample, self.signed)
        thresholds[:] = by_dimension(strength, self._threshold(strength, progress), self.least_use)
        return float(np.mean(strength <= thresholds))

    def _threshold(self, strength: Array, progress: float) -> float:
        """Vectors must start dense: while they are zero, no gradient reaches their partners."""
        target = 1 if self.sparsity is None else self.sparsity
        ramped = quantile(
            strength, float(np.interp(progress, [0, self.ramp_until], [min(self.ramp_from, target), target]))
        )
        if self.l1 is None:
            return ramped
        # Each epoch pays λ once, at the step of its time. Decay shrinks what has been paid, as it does the sums.
        paid = self.l1 * self.lr * self.epochs * (1 / self.scale(progress) - 1) / (2 * self.decay)
        return min(paid, ramped) if progress < self.ramp_until else paid

    def sparsifier(self, sums_of: Callable[[Array], Array], thresholds: Array, scan: Scan) -> Sparsifier:
        threshold = float(thresholds.max())
        relative = np.maximum(thresholds / threshold, 1e-6) if threshold else 1.0
        plain = Sparsifier(sums_of, self.signed, threshold, relative)
        mean = plain.mean_passing(scan) if self.sparsity is None else (1 - self.sparsity) * self.dim
        floor = max(round(self.export_floor * mean), 1)
        tuned = replace(plain, floor=floor, give_back=self.export_give_back * mean, most_back=self.export_most_back)
        return tuned if self.sparsity is None else tuned.fitted(self.sparsity, scan)
