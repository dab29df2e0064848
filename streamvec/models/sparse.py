"""What the two sparse models share: their options, and how their default rules set a threshold and export."""

from collections.abc import Callable
from dataclasses import replace
from typing import ClassVar, Literal, Self

import msgspec
import numpy as np

from streamvec.arrays import Array
from streamvec.errors import require, require_number
from streamvec.models.base import Model, Past, Scan, State, options
from streamvec.models.prediction import Tuned
from streamvec.models.thresholds import Sparsifier, by_dimension, quantile, strengths


@options
class SparseModel(Model):
    _SPARSITY: ClassVar[float]

    sparsity: float | None = None
    l1: float | None = None
    signed: bool | None = None
    rule: Literal["default", "paper"] = "default"

    def _resolve(self) -> None:
        super()._resolve()
        require(self.rule in ("default", "paper"), f"--rule must be default or paper, not {self.rule!r}.")
        require(self.sparsity is None or self.l1 is None, "Give --sparsity or --l1, not both.")
        require(self.signed in (None, True, False), f"--signed must be True or False, not {self.signed!r}.")
        self._imply("signed", self.rule == "paper")
        object.__setattr__(self, "signed", bool(self.signed))
        if self.l1 is None:
            self._imply("sparsity", self._SPARSITY)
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
    trained_sparsity: float | None = None  # in a run that inherits words, the others' share of zeros
    paid_before: float = 0.0  # of the penalty

    def continuing(self, past: Past) -> Self:
        """With no ramp. The inherited words keep their non-zeros, and the others get what is left of the target."""
        share = self.sparsity
        if share is not None:
            left = (1 - share) * (past.trained + past.inherited) - past.nonzeros / self.dim
            share = float(1 - np.clip(left / past.trained, (1 - share) / 2, max(1 - share, self.ramp_from)))
        recipe = super().continuing(past)
        l1 = self.l1 and self.l1 / (1 + past.length)  # the old text has paid its share
        paid = _tau(past.state) * recipe.conversion(past)
        return msgspec.structs.replace(recipe, ramp_from=1.0, trained_sparsity=share, l1=l1, paid_before=paid)

    def inherit_state(self, state: State, past: Past) -> None:
        state["thresholds"][:] = past.state["thresholds"] * self.conversion(past)

    def growth(self, first: State, state: State, progress: float) -> float:
        """That of τ, so that the row keeps its non-zeros."""
        before, now = _tau(first), _tau(state)
        return now / before if before and now else super().growth(first, state, progress)

    def set_thresholds(self, thresholds: Array, sample: Array, progress: float) -> float:
        """Give each dimension τ, or less if it is dying. Return the sparsity of the sampled sums under those."""
        strength = strengths(sample, self.signed)
        thresholds[:] = by_dimension(strength, self._threshold(strength, progress), self.least_use)
        return float(np.mean(strength <= thresholds))

    def _threshold(self, strength: Array, progress: float) -> float:
        """Vectors must start dense: while they are zero, no gradient reaches their partners."""
        target = 1 if self.sparsity is None else self.trained_sparsity or self.sparsity
        ramped = quantile(
            strength, float(np.interp(progress, [0, self.ramp_until], [min(self.ramp_from, target), target]))
        )
        if self.l1 is None:
            return ramped
        # Each epoch pays λ once, at the step of its time. Decay shrinks what has been paid, as it does the sums.
        paid = self.l1 * self.lr * self.epochs * (1 / self.scale(progress) - 1 / self.scale(0)) / (2 * self.decay)
        return min(self.paid_before + paid, ramped if progress < self.ramp_until else np.inf)

    def sparsifier(self, sums_of: Callable[[Array], Array], thresholds: Array, scan: Scan) -> Sparsifier:
        threshold = float(thresholds.max())
        relative = np.maximum(thresholds / threshold, 1e-6) if threshold else 1.0
        plain = Sparsifier(sums_of, self.signed, threshold, relative)
        mean = plain.mean_passing(scan) if self.sparsity is None else (1 - self.sparsity) * self.dim
        floor = max(round(self.export_floor * mean), 1)
        tuned = replace(plain, floor=floor, give_back=self.export_give_back * mean, most_back=self.export_most_back)
        return tuned if self.sparsity is None else tuned.fitted(self.sparsity, scan)


def _tau(state: State) -> float:
    """Of the exported vectors, whose thresholds come last."""
    return float(np.atleast_2d(state["thresholds"])[-1].max())
