"""Sparse CBOW: Sun, Guo, Lan, Xu and Cheng, "Sparse Word Embeddings Using ℓ1 Regularized Online Learning", 2016.

The mean h of the context vectors predicts a word through that word's sparse vector w. Maximise

    Σ_positions [ log σ(w·h) + Σ_negatives log σ(-w'·h) ] - λ Σ_words ‖w‖₁

Plain SGD never lands on exact zeros. So, as in regularised dual averaging, w is not stored: it is a threshold
applied to the word's summed gradients G. docs/models.md gives the reasons for each departure from the paper.
"""

from functools import partial
from typing import Any

import numpy as np

from streamvec import kernels
from streamvec.arrays import Array, Layout
from streamvec.errors import require_number
from streamvec.models.base import Exporter, Map, Past, Recipe, Scan, Slice, State, Workspace, options
from streamvec.models.frequencies import Frequencies
from streamvec.models.prediction import HOLD, TwoVectors, default_decay, default_step, haste
from streamvec.models.sparse import Sparse, SparseModel
from streamvec.models.thresholds import Sparsifier, quantile, strengths
from streamvec.store.vectors import SparseRows


@options
class SparseCBOW(SparseModel):
    """Give `sparsity`, the share of zeros in the exported vectors (0.9 by default), or `l1`, the penalty λ.

    Vectors are non-negative unless `signed`, which is the default of `rule="paper"`. `context_lr` is the step α.
    """

    _NAME = "sparse-cbow"
    _SPARSITY = 0.9

    context_lr: float | None = None

    def _resolve(self) -> None:
        super()._resolve()
        if self.context_lr is not None:
            require_number("--context-lr", self.context_lr)

    def _recipe(self, lr: float | None, epochs: int, frequencies: Frequencies) -> Recipe:
        names = ("dim", "window", "negatives", "sparsity", "l1", "signed")
        chosen: dict[str, Any] = {name: getattr(self, name) for name in names} | {"sampled_rows": 2000}
        if self.rule == "paper":
            return Published(**chosen, lr=lr or 0.05, context_lr=self.context_lr or 0.05)
        lr = lr or default_step(0.6 * haste(epochs, frequencies), epochs, frequencies)
        return Thresholded(
            **chosen,
            lr=lr,
            context_lr=self.context_lr or lr,
            epochs=epochs,
            hold=HOLD,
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


class Thresholded(Sparse, frozen=True, kw_only=True, tag="thresholded-cbow"):
    """The default rule: w = soft(G, τ), with τ set after each round. Only a dimension that is dying has its own."""

    KERNELS = ("cbow", "copies")
    COPIES = True

    def state_layout(self, words: int) -> Layout:
        return {"thresholds": ((self.dim,), "f4")}

    def train(self, space: Workspace, work: Slice) -> tuple[float, int]:
        high = space.state["thresholds"]
        parameters = self.parameters(
            space.rows, space.constants, work.progress, -high if self.signed else -np.inf, high
        )
        return kernels.cbow.train(parameters, work.stream, work.draw_negatives)

    def adjust(self, state: State, rows: Array, sample: Array, progress: float, run: Map) -> float:
        return self.set_thresholds(state["thresholds"], self.accumulators(rows[sample]), progress)

    def exporter(self, state: State, scan: Scan) -> Exporter:
        return self.sparsifier(self.accumulators, state["thresholds"], scan)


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

    def state_layout(self, words: int) -> Layout:
        return {"l1": ((1,), "f8")}

    def initialize_state(self, state: State, random: np.random.Generator) -> None:
        state["l1"][:] = self.l1 or 0

    def inherit_state(self, state: State, past: Past) -> None:
        state["l1"][:] = past.state["l1"]

    def constants(self, counts: Array, frequencies: Frequencies) -> Array:
        return 1 / counts[:, None]

    def train(self, space: Workspace, work: Slice) -> tuple[float, int]:
        l1, steps = space.state["l1"].item(), (self.lr, self.context_lr * (1 - work.progress))
        parameters = kernels.rda.Parameters(space.rows, space.constants, l1, self.signed, *steps)
        return kernels.rda.train(parameters, work.stream, work.draw_negatives)

    def adjust(self, state: State, rows: Array, sample: Array, progress: float, run: Map) -> float:
        strength = strengths(self._averages(rows[sample]), self.signed)
        if self.sparsity is not None:
            state["l1"][:] = quantile(strength, self.sparsity)
        return float(np.mean(strength <= state["l1"]))

    def exporter(self, state: State, scan: Scan) -> Exporter:
        sparsifier = Sparsifier(self._averages, self.signed, state["l1"].item())
        sparsifier = sparsifier if self.sparsity is None else sparsifier.fitted(self.sparsity, scan)
        sparsifier.mean_passing(scan)
        return partial(self._vectors, sparsifier)

    def _passes(self, rows: Array) -> Array:
        """t / count."""
        return rows[:, -kernels.ALIGNMENT :].sum(axis=1, keepdims=True)

    def _averages(self, rows: Array) -> Array:
        """G / (t / count), which is what λ is compared with."""
        return self.accumulators(rows) / np.maximum(self._passes(rows), np.finfo(np.float32).tiny)

    def _vectors(self, sparsifier: Sparsifier, rows: Array) -> SparseRows:
        averages = sparsifier(rows)
        return averages._replace(values=averages.spread(self.lr * self._passes(rows)[:, 0]) * averages.values)
