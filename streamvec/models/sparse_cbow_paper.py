"""Sparse CBOW's optimiser as published: regularised dual averaging, a position at a time.

After a word's t updates, its vector is w = η · soft(G, λ · t / count). `kernels/rda.py` has the update.
With a target sparsity in place of a penalty, each round sets λ.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np

from streamvec import kernels
from streamvec.models.layout import Allocate, RowLayout, RowPart, State, array
from streamvec.models.model import RunSize
from streamvec.models.rule import ColdProblem, Moment, Needs, Rule, Stage, Workspace
from streamvec.models.sgd import SGD, Slice, word2vec_rows
from streamvec.models.sparse_cbow import SparseCBOW
from streamvec.sparsifying.matrix import DenseMatrix
from streamvec.sparsifying.pipeline import Pipeline
from streamvec.sparsifying.thresholds import Shrinkage, quantile, strengths
from streamvec.system.arrays import Array


@dataclass(frozen=True)
class PenaltyState(State):
    l1: Array = array()  # λ


class SparseCBOWPaperRule(Rule[SparseCBOW], Stage):
    """It is its own only stage."""

    @classmethod
    def default_steps(cls, model: SparseCBOW, size: RunSize) -> tuple[float, float]:
        return 0.05, 0.0

    @property
    def layout(self) -> RowLayout:
        """G, c, and t / count as the sum of two floats. G only grows, so it needs 32 bits."""
        vectors = RowPart("word", self.model.dim), RowPart("context", self.model.dim)
        return RowLayout(*vectors, RowPart("passes", 2, "count"), dtype="<f4")

    @property
    def stages(self) -> list[Stage]:
        return [self]

    def needs(self, words: int) -> Needs:
        return Needs(("rda",), 32 + 4 * self.model.negatives, sampled_rows=2000)

    def new_state(self, new: Allocate, words: int) -> PenaltyState:
        return PenaltyState(new((1,), "f8"))

    def initial_state(self, random: np.random.Generator) -> dict[str, Array]:
        return {"l1": np.array([self.model.l1 or 0])}

    def initial_rows(self, words: int, random: np.random.Generator) -> Array:
        return word2vec_rows(self.layout, "context", words, random)

    def train(self, space: Workspace, work: Slice) -> tuple[float, int]:
        columns = self.layout.columns("context").start, self.layout.columns("passes").start
        penalty = space.state.l1.item(), self.model.signed
        steps = self.config.schedule.lr, self.model.context_lr * (1 - work.fraction_done)
        p = kernels.rda.Parameters(space.rows, *columns, space.constants, *penalty, *steps)
        return kernels.rda.train(p, work.stream, work.draw_negatives)

    def adjust(self, state: PenaltyState, sample: Array, now: Moment) -> float:
        strength = strengths(self._averages(sample), self.model.signed)
        if self.config.hot_sparsity is not None:
            state.l1[:] = quantile(strength, self.config.hot_sparsity)
        return float(np.mean(strength <= state.l1))

    def cold_problem(self, state: PenaltyState, sample: Array) -> ColdProblem:
        """A cold word gets the t / count of the rarest hot ones, which fixes its threshold. Its dense vector is η·G."""
        lr, passes = self.config.schedule.lr, float(np.median(self._passes(sample[len(sample) // 2 :])))
        return ColdProblem(
            layout=self.layout,
            decode=partial(self._rescaled, lr, passes),
            encode=partial(self._rescaled, 1 / lr, passes),
            averages=True,
            sgd=SGD(lr * max(self.config.schedule.epochs / 5, 1), 0, 0, rate_power=0),
            biased=False,
            thresholds=np.full(self.model.dim, lr * state.l1.item() * passes),
            signed=self.model.signed,
        )

    def _rescaled(self, factor: float, passes: float, rows: Array) -> Array:
        """The rows with G multiplied by `factor`, and brought to this t / count."""
        own = self._passes(rows)
        self.layout.view("word", rows)[:] *= factor * np.divide(passes, own, out=np.ones_like(own), where=own > 0)
        self.layout.view("passes", rows)[:] = passes, 0
        return rows

    def pipeline(self, state: PenaltyState, matrix: DenseMatrix) -> Pipeline:
        """w = η · t / count · soft(G / (t / count), λ)"""
        return Pipeline(
            self.model.dim,
            self._averages,
            shrinkage=Shrinkage(self.model.signed, self.model.sparsity, state.l1),
            factors_of=self._factors,
            spelling_weight=self.model.spelling_weight,
        )

    def _passes(self, rows: Array) -> Array:
        """t / count, as a column."""
        return self.layout.view("passes", rows).sum(axis=1, keepdims=True)

    def _factors(self, rows: Array) -> Array:
        return self.config.schedule.lr * self._passes(rows)

    def _averages(self, rows: Array) -> Array:
        """G / (t / count), which is what λ is compared with."""
        return self.layout.view("word", rows) / np.maximum(self._passes(rows), np.finfo(np.float32).tiny)
