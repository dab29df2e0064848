"""Sparse CBOW's optimiser as published: regularised dual averaging, a position at a time.

After a word's t updates, its vector is w = η · soft(G, λ · t / count). `kernels/rda.py` has the update.
With a target sparsity in place of a penalty, each round sets λ.
"""

from dataclasses import dataclass
from functools import partial
from typing import Self

import numpy as np

from streamvec import kernels
from streamvec.config.models import SparseCBOW
from streamvec.models.frequencies import Frequencies
from streamvec.models.layout import Allocate, RowLayout, RowPart, State, mean_of, merged_by
from streamvec.models.rule import Needs, ParentRun, RoundContext, Rounds, Rule, Sampling, Slice, Workspace
from streamvec.models.sgd import RunSize, word2vec_rows
from streamvec.sparsifying.matrix import DenseMatrix, DenseRows, Exporter
from streamvec.sparsifying.thresholds import Sparsifier, quantile, strengths
from streamvec.store.vectors import SparseRows
from streamvec.system.arrays import Array


@dataclass(frozen=True)
class PenaltyState(State):
    l1: Array = merged_by(mean_of)  # λ


class SparseCBOWPaperRule(Rule[PenaltyState], frozen=True, kw_only=True):
    TAG = "published-cbow"

    lr: float  # η
    context_lr: float  # α
    sparsity: float | None
    l1: float | None
    signed: bool

    @classmethod
    def of(cls, model: SparseCBOW, run: RunSize) -> Self:
        return cls(
            **{name: getattr(model, name) for name in ("dim", "sparsity", "l1", "signed")},
            sampling=Sampling(model.window, model.negatives),
            rounds=Rounds(sampled_rows=2000),
            lr=run.step(0.05),
            context_lr=model.context_lr or 0.05,
        )

    @property
    def layout(self) -> RowLayout:
        """G, c, and t / count as the sum of two floats."""
        return RowLayout(RowPart("word", self.dim), RowPart("context", self.dim), RowPart("passes", 2, "count"))

    @property
    def needs(self) -> Needs:
        return Needs(("rda",), 1, 32 + 4 * self.sampling.negatives)

    def new_state(self, new: Allocate, words: int) -> PenaltyState:
        return PenaltyState(new((1,), "f8"))

    def initialize_state(self, state: PenaltyState, random: np.random.Generator) -> None:
        state.l1[:] = self.l1 or 0

    def initial_rows(self, words: int, random: np.random.Generator) -> Array:
        return word2vec_rows(self.layout, "context", words, random)

    def word_constants(self, counts: Array, novelty: Array | None, frequencies: Frequencies) -> Array:
        return 1 / counts[:, None]

    def train(self, space: Workspace[PenaltyState], work: Slice) -> tuple[float, int]:
        context, passes = (self.layout.columns(name).start for name in ("context", "passes"))
        steps = self.lr, self.context_lr * (1 - work.fraction_done)
        p = kernels.rda.Parameters(
            space.rows, context, passes, space.constants, space.state.l1.item(), self.signed, *steps
        )
        return kernels.rda.train(p, work.stream, work.draw_negatives)

    def adjust(self, state: PenaltyState, rows: Array, sample: Array, now: RoundContext) -> float:
        strength = strengths(self._averages(rows[sample]), self.signed)
        if self.sparsity is not None:
            state.l1[:] = quantile(strength, self.sparsity)
        return float(np.mean(strength <= state.l1))

    def exporter(self, state: PenaltyState, matrix: DenseMatrix) -> Exporter:
        sparsifier = Sparsifier(self._averages, self.signed, state.l1.item())
        sparsifier = sparsifier if self.sparsity is None else sparsifier.fitted(self.sparsity, matrix)
        sparsifier.mean_passing(matrix)
        return partial(self._vectors, sparsifier)

    def _passes(self, rows: Array) -> Array:
        """t / count, as a column."""
        return self.layout.view("passes", rows).sum(axis=1, keepdims=True)

    def _averages(self, rows: Array) -> Array:
        """G / (t / count), which is what λ is compared with."""
        return self.layout.view("word", rows) / np.maximum(self._passes(rows), np.finfo(np.float32).tiny)

    def _vectors(self, sparsifier: Sparsifier, rows: DenseRows) -> SparseRows:
        averages = sparsifier(rows)
        return averages._replace(values=averages.per_value(self.lr * self._passes(rows.values)[:, 0]) * averages.values)

    def warm_start(self, parent: ParentRun, state: PenaltyState) -> tuple[Self, float]:
        state.l1[:] = parent.state.l1
        return self, 1.0
