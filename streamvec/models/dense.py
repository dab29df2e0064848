"""The dense baselines of Mikolov et al., 2013, on the same trainer and kernels as the sparse models."""

from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar

import numpy as np

from streamvec import kernels
from streamvec.config.option import default
from streamvec.models.layout import RowLayout, RowPart
from streamvec.models.model import M, Model, RunSize
from streamvec.models.rule import ColdProblem, Needs, Rule, Stage, Workspace
from streamvec.models.sgd import SGD, Slice, word2vec_rows
from streamvec.sparsifying.matrix import DenseMatrix
from streamvec.sparsifying.pipeline import Pipeline
from streamvec.system.arrays import Array

HOLD = 64  # positions that share a radius in CBOW, whose kernel is fastest while the window only slides


@dataclass(frozen=True, kw_only=True)
class CBOW(Model):
    """Sparse CBOW with no threshold."""

    NAME = "cbow"


@dataclass(frozen=True, kw_only=True)
class SkipGram(Model):
    """Each word predicts each of its neighbours."""

    NAME = "skipgram"

    dim: int = default(200)
    window: int = default(8)
    negatives: int = default(8)


@dataclass(frozen=True)
class CBOWStage(Stage):
    """The mean of the context vectors around a word predicts its word vector."""

    sgd: SGD
    layout: RowLayout
    until: float = 1.0

    def train(self, space: Workspace, work: Slice) -> tuple[float, int]:
        p = self.sgd.parameters(space.rows, self.layout.columns("context"), space.constants, work)
        return kernels.cbow.train(p, work.stream, work.draw_negatives)


@dataclass(frozen=True)
class SkipGramStage(Stage):
    """A word's vector predicts the context vector of each of its neighbours."""

    sgd: SGD
    layout: RowLayout
    until: float = 1.0

    def train(self, space: Workspace, work: Slice) -> tuple[float, int]:
        p = self.sgd.parameters(space.rows, self.layout.columns("word"), space.constants, work)
        steps = kernels.skipgram.arrange(*kernels.skipgram.pairs(work.stream), work.draw_negatives)
        return kernels.skipgram.train(p, steps)


class DenseRule(Rule[M]):
    PARTS: ClassVar[tuple[str, str]]  # a row is the vector that is predicted, and then the one that predicts

    @property
    def layout(self) -> RowLayout:
        return RowLayout(*(RowPart(name, self.model.dim) for name in self.PARTS))

    def initial_rows(self, words: int, random: np.random.Generator) -> Array:
        return word2vec_rows(self.layout, self.PARTS[1], words, random)

    def cold_problem(self, state: Any, sample: Array) -> ColdProblem:
        return ColdProblem(layout=self.layout, averages=self.PARTS[0] == "word", sgd=self.sgd)

    def pipeline(self, state: Any, matrix: DenseMatrix) -> Pipeline:
        return Pipeline(self.model.dim, partial(self.layout.view, "word"), spelling_weight=self.model.spelling_weight)


class CBOWRule(DenseRule[CBOW]):
    PARTS = "word", "context"

    @classmethod
    def default_steps(cls, model: CBOW, size: RunSize) -> tuple[float, float]:
        return size.falling_step(0.3), size.decay(0.5)

    @property
    def stages(self) -> list[Stage]:
        return [CBOWStage(self.sgd, self.layout)]

    def needs(self, words: int) -> Needs:
        return Needs(("cbow", "merging"), 32 + self.model.negatives, copies=True, hold=HOLD)


class SkipGramRule(DenseRule[SkipGram]):
    PARTS = "context", "word"

    @classmethod
    def default_steps(cls, model: SkipGram, size: RunSize) -> tuple[float, float]:
        return size.falling_step(0.045), size.decay(0.8)

    @property
    def stages(self) -> list[Stage]:
        return [SkipGramStage(self.sgd, self.layout)]

    def needs(self, words: int) -> Needs:
        return Needs(("skipgram",), (self.model.window + 1) * (32 + self.model.negatives))
