"""Sparse CBOW: Sun, Guo, Lan, Xu and Cheng, "Sparse Word Embeddings Using ℓ1 Regularized Online Learning", 2016.

The mean h of the context vectors predicts a word through that word's sparse vector w. Maximise

    Σ_positions [ log σ(w·h) + Σ_negatives log σ(-w'·h) ] - λ Σ_words ‖w‖₁

Plain SGD never lands on exact zeros. So, as in regularised dual averaging, w is not stored: it is a threshold
applied to the word's summed gradients G. docs/models.md gives the reasons for each departure from the paper.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Literal

import numpy as np

from streamvec import kernels
from streamvec.arrays import Array
from streamvec.errors import require, require_number
from streamvec.models.base import Model, Recipe, Scan, Slice, State
from streamvec.models.frequencies import Frequencies
from streamvec.models.prediction import Tuned, TwoVectors, default_decay, default_step
from streamvec.models.thresholds import Sparsifier, by_dimension, quantile, strengths


@dataclass(frozen=True, kw_only=True)
class SparseCBOW(Model):
    """Give `sparsity`, the share of zeros in the exported vectors (0.9 by default), or `l1`, the penalty λ.

    Vectors are non-negative unless `signed`, which is the default of `rule="paper"`. `context_lr` is the step α.
    """

    NAME = "sparse-cbow"

    sparsity: float | None = None
    l1: float | None = None
    signed: bool | None = None
    rule: Literal["default", "paper"] = "default"
    context_lr: float | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        require(self.rule in ("default", "paper"), f"--rule must be default or paper, not {self.rule!r}.")
        require(self.sparsity is None or self.l1 is None, "Give --sparsity or --l1, not both.")
        require(self.signed in (None, True, False), f"--signed must be True or False, not {self.signed!r}.")
        object.__setattr__(self, "signed", self.rule == "paper" if self.signed is None else bool(self.signed))
        if self.l1 is None:
            object.__setattr__(self, "sparsity", 0.9 if self.sparsity is None else self.sparsity)
            require_number("--sparsity", self.sparsity, zero=True, below=1)
        else:
            require_number("--l1", self.l1, zero=True)
        if self.context_lr is not None:
            require_number("--context-lr", self.context_lr)

    def _recipe(self, lr: float | None, epochs: int, frequencies: Frequencies) -> Recipe:
        names = ("dim", "window", "negatives", "sparsity", "l1", "signed")
        chosen: dict[str, Any] = {name: getattr(self, name) for name in names} | {"sampled_rows": 2000}
        if self.rule == "paper":
            return Published(**chosen, lr=lr or 0.05, context_lr=self.context_lr or 0.05)
        lr = lr or default_step(0.6, epochs, frequencies)
        return Thresholded(
            **chosen,
            lr=lr,
            context_lr=self.context_lr or lr,
            epochs=epochs,
            rate_power=-0.3,
            context_rate_power=-0.35,
            least_use=0.3,
            decay=default_decay(1.4, epochs, frequencies),
            ramp_from=0.5,
            ramp_until=0.05,
            export_give_back=0.37,
            export_most_back=0.6,
            export_floor=0.4,
        )


class Thresholded(Tuned, frozen=True, kw_only=True, tag="thresholded-cbow"):
    """The default rule: w = soft(G, τ), with τ set after each round. Only a dimension that is dying has its own."""

    KERNELS = ("cbow",)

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

    def initial_state(self) -> State:
        return {"thresholds": np.zeros(self.dim, np.float32)}

    def train(self, work: Slice, state: State) -> tuple[float, int]:
        thresholds = state["thresholds"]
        parameters = self.parameters(work, -thresholds if self.signed else -np.inf, thresholds)
        return kernels.cbow.train(parameters, work.stream, work.draw_negatives)

    def finish(self, sample: Array, state: State, progress: float) -> tuple[State, float]:
        strength = strengths(self.accumulators(sample), self.signed)
        thresholds = by_dimension(strength, self._threshold(strength, progress), self.least_use)
        return {"thresholds": thresholds}, float(np.mean(strength <= thresholds))

    def _threshold(self, strength: Array, progress: float) -> float:
        """Vectors must start dense: while w is zero, no gradient reaches the context vectors."""
        target = 1 if self.sparsity is None else self.sparsity
        ramped = quantile(
            strength, float(np.interp(progress, [0, self.ramp_until], [min(self.ramp_from, target), target]))
        )
        if self.l1 is None:
            return ramped
        # Each epoch pays λ once, at the step of its time. Decay shrinks what has been paid, as it does G.
        paid = self.l1 * self.lr * self.epochs * (1 / self.scale(progress) - 1) / (2 * self.decay)
        return min(paid, ramped) if progress < self.ramp_until else paid

    def exporter(self, state: State, scan: Scan) -> Callable[[Array], Array]:
        threshold = float(state["thresholds"].max())
        relative = np.maximum(state["thresholds"] / threshold, 1e-6) if threshold else 1.0
        plain = Sparsifier(self.accumulators, self.signed, threshold, relative)
        mean = plain.mean_passing(scan) if self.sparsity is None else (1 - self.sparsity) * self.dim
        floor = max(round(self.export_floor * mean), 1)
        tuned = replace(plain, floor=floor, give_back=self.export_give_back * mean, most_back=self.export_most_back)
        return tuned if self.sparsity is None else tuned.fitted(self.sparsity, scan)


class Published(TwoVectors, frozen=True, kw_only=True, tag="published-cbow"):
    """The paper's rule: w = η · soft(G, λ · t / count), after t updates. A target sparsity sets λ each round."""

    KERNELS = ("rda",)
    CONSTANTS = 1

    sparsity: float | None
    l1: float | None
    signed: bool

    @property
    def width(self) -> int:
        return super().width + kernels.ALIGNMENT

    @property
    def scratch_per_token(self) -> int:
        return 32 + 4 * self.negatives

    def initial_state(self) -> State:
        return {"l1": np.array([self.l1 or 0.0], np.float64)}

    def constants(self, counts: Array, frequencies: Frequencies) -> Array:
        return 1 / counts[:, None]

    def train(self, work: Slice, state: State) -> tuple[float, int]:
        steps = self.lr, self.context_lr * (1 - work.progress)
        parameters = kernels.rda.Parameters(work.rows, work.constants, state["l1"].item(), self.signed, *steps)
        return kernels.rda.train(parameters, work.stream, work.draw_negatives)

    def finish(self, sample: Array, state: State, progress: float) -> tuple[State, float]:
        strength = strengths(self._averages(sample), self.signed)
        l1 = state["l1"].item() if self.sparsity is None else quantile(strength, self.sparsity)
        return {"l1": np.array([l1])}, float(np.mean(strength <= l1))

    def exporter(self, state: State, scan: Scan) -> Callable[[Array], Array]:
        sparsifier = Sparsifier(self._averages, self.signed, state["l1"].item())
        sparsifier = sparsifier if self.sparsity is None else sparsifier.fitted(self.sparsity, scan)
        sparsifier.mean_passing(scan)
        return partial(self._vectors, sparsifier)

    def _passes(self, rows: Array) -> Array:
        """t / count."""
        low, high, inverse_count = np.hsplit(rows[:, -kernels.ALIGNMENT :][:, :3], 3)
        return (low + high * kernels.CARRY) * inverse_count

    def _averages(self, rows: Array) -> Array:
        """G / (t / count), which is what λ is compared with."""
        return self.accumulators(rows) / np.maximum(self._passes(rows), np.finfo(np.float32).tiny)

    def _vectors(self, sparsifier: Sparsifier, rows: Array) -> Array:
        return self.lr * self._passes(rows) * sparsifier(rows)
