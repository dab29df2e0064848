"""Sparse CBOW: Sun, Guo, Lan, Xu and Cheng, "Sparse Word Embeddings Using ℓ1 Regularized Online Learning", 2016.

The mean h of the context vectors c predicts a word through that word's sparse vector w. Maximise

    Σ_positions [ log σ(w·h) + Σ_negatives log σ(-w'·h) ] - λ Σ_words ‖w‖₁

Plain SGD never lands on exact zeros. So, as in regularised dual averaging, w is not stored: it is a threshold applied
to the word's summed gradients G. This is the default rule. For a position's word (label 1) and each negative (label 0):

    w = max(G - τ, 0)               g = label - σ(w·h + b)          b is the word's fixed bias
    G += η · r · g · h              c += α · r · g · w / contexts   r is the word's rate

The first half of a run has no threshold. Then G and c are rotated to readable axes, which leaves every w·h as it is,
and τ fades in. At the end, each w is blended with what its own c predicts.

docs/models.md gives the reason for each departure from the paper, whose own rule is in `sparse_cbow_paper.py`.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Self

import msgspec
import numpy as np

from streamvec import kernels
from streamvec.config.models import SparseCBOW
from streamvec.models.dense_start import POSITIONS_PER_DIMENSION, DenseStart
from streamvec.models.frequencies import COMMON_WORDS, Frequencies
from streamvec.models.layout import Allocate, RowLayout, RowPart, State, mean_of, merged_by
from streamvec.models.rule import (
    Blending,
    Needs,
    ParentRun,
    Rotation,
    RoundContext,
    Rounds,
    Rule,
    Sampling,
    Slice,
    Workspace,
)
from streamvec.models.sgd import HOLD, SGD, RunSize, word2vec_rows
from streamvec.models.threshold import Threshold, tau_growth
from streamvec.sparsifying.matrix import DenseMatrix, Exporter
from streamvec.sparsifying.rotation import readable_axes
from streamvec.system.arrays import Array


@dataclass(frozen=True)
class SparseCBOWState(State):
    thresholds: Array = merged_by(mean_of)  # τ for each dimension. Only one that is dying has a lower one of its own.


class SparseCBOWRule(Rule[SparseCBOWState], frozen=True, kw_only=True):
    TAG = "thresholded-cbow"

    sgd: SGD
    threshold: Threshold
    dense: DenseStart
    replica_step: float = 1.0  # the factor on the steps of several replicas, whose merges average some of their moves

    @classmethod
    def of(cls, model: SparseCBOW, run: RunSize) -> Self:
        boost = 1 + 0.3 * max(1 - run.length, 0) * (run.epochs == 1)  # one short pass would end before it has learned
        lr = run.falling_step(0.6 * boost)
        is_long = run.positions >= POSITIONS_PER_DIMENSION * model.dim
        has_own_steps = run.given_lr or run.parent_lr or model.context_lr or model.l1 is not None
        return cls(
            dim=model.dim,
            sampling=Sampling(model.window, model.negatives, HOLD),
            dense=DenseStart(run.dense_start(model.dense_start, 0.5 * is_long)),
            blending=Blending(context_weight=0.5, shortening=0.3),
            rounds=Rounds(sampled_rows=2000),
            sgd=SGD(lr, model.context_lr or lr, run.decay(1.4), context_rate_power=-0.35),
            threshold=Threshold(
                model.sparsity, model.l1, bool(model.signed), run.epochs, least_use=0.3, export_floor=0.4
            ),
            replica_step=1.0 if has_own_steps else 1.3,
        )

    @property
    def layout(self) -> RowLayout:
        return RowLayout(RowPart("word", self.dim), RowPart("context", self.dim))  # G, and then c

    @property
    def needs(self) -> Needs:
        names, fitting = (
            ("cbow", "merging", "axes"),
            32 * self.dim**2 * bool(self.rotation_at or self.blending.context_weight),
        )
        return Needs(names, SGD.CONSTANTS, 32 + self.sampling.negatives, copies=True, fitting_bytes=fitting)

    def new_state(self, new: Allocate, words: int) -> SparseCBOWState:
        return SparseCBOWState(new((self.dim,), "f4"))

    def initial_rows(self, words: int, random: np.random.Generator) -> Array:
        return word2vec_rows(self.layout, "context", words, random)

    def word_constants(self, counts: Array, novelty: Array | None, frequencies: Frequencies) -> Array:
        return self.sgd.word_constants(counts, novelty, frequencies, self.sampling.negatives)

    def train(self, space: Workspace[SparseCBOWState], work: Slice) -> tuple[float, int]:
        """The kernel makes the updates above, with w = G - clip(G, low, high)."""
        done, contexts = work.fraction_done, self.layout.columns("context")
        low, high = self.dense.bounds(space.state.thresholds, self.threshold.signed, done)
        p, factor = self.sgd.parameters(space.rows, contexts, space.constants, done, low, high), self.dense.step(done)
        p = p._replace(step=factor * p.step, context_step=factor * p.context_step)
        return kernels.cbow.train(p, work.stream, work.draw_negatives)

    def adjust(self, state: SparseCBOWState, rows: Array, sample: Array, now: RoundContext) -> float:
        if now.fraction_done < self.rotation_at and self.threshold.l1 is None:  # only a penalty's snapshots need τ yet
            return 0.0
        sums = self.layout.view("word", rows[sample])
        zeros = self.threshold.set(state.thresholds, sums, self.sgd, now.fraction_done)
        if self.dense.faded_in(now.fraction_done) == 1:
            return zeros
        low, high = self.dense.bounds(state.thresholds, self.threshold.signed, now.fraction_done)
        return float(np.mean((low <= sums) & (sums <= high)))

    @property
    def rotation_at(self) -> float:
        return self.dense.dense_start

    def rotation(self, matrix: DenseMatrix, provisional: bool = False) -> Rotation:
        words, turns = (COMMON_WORDS // 3, 3) if provisional else (COMMON_WORDS, self.dense.rotation_turns)
        axes = readable_axes(matrix.first(words), partial(self.layout.view, "word"), turns)
        return Rotation(partial(self._rotated, matrix.share(axes), ["word"] if provisional else ["word", "context"]))

    def _rotated(self, axes: Callable[[], Array], parts: list[str], rows: Array) -> Array:
        rotated = self.layout.zeros(len(rows))
        for part in parts:
            self.layout.view(part, rotated)[:] = self.layout.view(part, rows) @ axes().T
        return rotated

    def among_replicas(self) -> Self:
        steps = {"lr": self.replica_step * self.sgd.lr, "context_lr": self.replica_step * self.sgd.context_lr}
        return msgspec.structs.replace(self, sgd=msgspec.structs.replace(self.sgd, **steps))

    def exporter(self, state: SparseCBOWState, matrix: DenseMatrix) -> Exporter:
        return self.threshold.sparsifier(partial(self.layout.view, "word"), state.thresholds, matrix)

    def warm_start(self, parent: ParentRun, state: SparseCBOWState) -> tuple[Self, float]:
        sgd, factor = self.sgd.warm_start(parent)
        state.thresholds[:] = parent.state.thresholds * factor
        threshold = self.threshold.warm_start(parent, float(parent.state.thresholds.max()) * factor)
        return msgspec.structs.replace(self, sgd=sgd, threshold=threshold), factor

    def inherited_growth(self, first: SparseCBOWState, state: SparseCBOWState, fraction_done: float) -> float:
        return tau_growth(first.thresholds, state.thresholds) or self.sgd.growth(fraction_done)
