"""Sparse CBOW: Sun, Guo, Lan, Xu and Cheng, "Sparse Word Embeddings Using ℓ1 Regularized Online Learning", 2016.

The mean h of the context vectors predicts a word through that word's sparse vector w. Maximise

    Σ_positions [ log σ(w·h + b) + Σ_negatives log σ(-w'·h - b') ] - λ Σ_words ‖w‖₁

Plain SGD never lands on exact zeros. So, as in regularised dual averaging, w is not stored: it is a threshold
applied to the word's summed gradients G. docs/models.md gives the reasons for each departure from the paper.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from streamvec import kernels
from streamvec.arrays import Array
from streamvec.errors import require_number
from streamvec.models.base import Model, Recipe, Scan, Slice, State
from streamvec.models.frequencies import Frequencies
from streamvec.models.thresholds import Sparsifier, quantile


@dataclass(frozen=True, kw_only=True)
class SparseCBOW(Model):
    """`sparsity` is the share of zeros in the exported vectors, and `context_lr` the context vectors' step α."""

    NAME = "sparse-cbow"

    sparsity: float = 0.9
    context_lr: float | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        require_number("--sparsity", self.sparsity, zero=True, below=1)
        if self.context_lr is not None:
            require_number("--context-lr", self.context_lr)

    def _recipe(self, lr: float | None, epochs: int, frequencies: Frequencies) -> Recipe:
        return Thresholded(
            dim=self.dim,
            window=self.window,
            negatives=self.negatives,
            sparsity=self.sparsity,
            lr=lr or 0.25,
            context_lr=self.context_lr or 0.25,
            rounds_per_epoch=30,
            sampled_rows=2000,
            rate_power=-0.3,
            ramp_from=0.5,
            ramp_until=0.05,
            export_shrink=0.7,
            export_floor=0.4,
        )


class Thresholded(Recipe, frozen=True, kw_only=True, tag="thresholded-cbow"):
    """w = max(G - τ, 0), where τ follows a target share of zeros. A row is G and then the context vector c."""

    KERNELS = ("cbow",)
    CONSTANTS = 4

    sparsity: float
    context_lr: float
    rate_power: float
    ramp_from: float
    ramp_until: float
    export_shrink: float
    export_floor: float

    @property
    def width(self) -> int:
        return 2 * kernels.padded(self.dim)

    @property
    def expected_nonzeros(self) -> int:
        return round((1 - self.sparsity) * self.dim)

    def initial_rows(self, count: int, random: np.random.Generator) -> Array:
        rows = np.zeros((count, 2, self.width // 2), np.float32)
        rows[:, 1, : self.dim] = (random.random((count, self.dim), np.float32) - 0.5) / self.dim
        return rows.reshape(count, self.width)

    def initial_state(self) -> State:
        return {"threshold": np.zeros(1)}

    def constants(self, counts: Array, frequencies: Frequencies) -> Array:
        rate = frequencies.commonness(counts) ** self.rate_power
        return np.column_stack([rate, rate, frequencies.bias(counts, self.negatives), np.ones(len(counts))])

    def train(self, work: Slice, state: State) -> float:
        decay = 1 - work.progress
        parameters = kernels.prediction.Parameters(
            work.rows, work.constants, -np.inf, float(state["threshold"][0]), self.lr * decay, self.context_lr * decay
        )
        negatives = work.draw_negatives(-(-len(work.stream.words) // kernels.LANES))
        return kernels.cbow.train(parameters, work.stream, negatives)

    def finish(self, sample: Array, state: State, progress: float) -> tuple[State, float]:
        share = np.interp(progress, [0, self.ramp_until], [min(self.ramp_from, self.sparsity), self.sparsity])
        accumulators = sample[:, : self.dim]
        threshold = quantile(accumulators, float(share))
        return {"threshold": np.array([threshold])}, float(np.mean(accumulators <= threshold))

    def exporter(self, state: State, scan: Scan) -> Callable[[Array], Array]:
        floor = max(round(self.export_floor * self.expected_nonzeros), 1)
        return Sparsifier(self.dim, floor, self.export_shrink).fitted(self.sparsity, scan)
