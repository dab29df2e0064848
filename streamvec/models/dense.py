"""The dense baselines of Mikolov et al., 2013, on the same trainer and kernels as the sparse models."""

from typing import ClassVar, Self

import msgspec
import numpy as np

from streamvec import kernels
from streamvec.config.models import CBOW, SkipGram
from streamvec.models.frequencies import Frequencies
from streamvec.models.layout import RowLayout, RowPart, State
from streamvec.models.rule import Needs, ParentRun, Rule, Sampling, Slice, Workspace
from streamvec.models.sgd import HOLD, SGD, RunSize, word2vec_rows
from streamvec.sparsifying.matrix import DenseMatrix, DenseRows, Exporter
from streamvec.store.vectors import SparseRows
from streamvec.system.arrays import Array


class DenseRule(Rule[State], frozen=True, kw_only=True):
    """A row is the vector that is predicted, and then the one that predicts. `PARTS` names them."""

    PARTS: ClassVar[tuple[str, str]]

    sgd: SGD

    @property
    def layout(self) -> RowLayout:
        return RowLayout(*(RowPart(name, self.dim) for name in self.PARTS))

    def initial_rows(self, words: int, random: np.random.Generator) -> Array:
        return word2vec_rows(self.layout, self.PARTS[1], words, random)

    def word_constants(self, counts: Array, novelty: Array | None, frequencies: Frequencies) -> Array:
        return self.sgd.word_constants(counts, novelty, frequencies, self.sampling.negatives)

    def exporter(self, state: State, matrix: DenseMatrix) -> Exporter:
        return self._word_vectors

    def _word_vectors(self, rows: DenseRows) -> SparseRows:
        return SparseRows.from_dense(self.layout.view("word", rows.values))

    def warm_start(self, parent: ParentRun, state: State) -> tuple[Self, float]:
        sgd, factor = self.sgd.warm_start(parent)
        return msgspec.structs.replace(self, sgd=sgd), factor

    def inherited_growth(self, first: State, state: State, fraction_done: float) -> float:
        return self.sgd.growth(fraction_done)


class CBOWRule(DenseRule, frozen=True, kw_only=True):
    """The mean of the context vectors around a word predicts its word vector."""

    TAG, PARTS = "dense-cbow", ("word", "context")

    @classmethod
    def of(cls, model: CBOW, run: RunSize) -> Self:
        lr, sampling = run.falling_step(0.3), Sampling(model.window, model.negatives, HOLD)
        return cls(dim=model.dim, sampling=sampling, sgd=SGD(lr, lr, run.decay(0.5)))

    @property
    def needs(self) -> Needs:
        return Needs(("cbow", "merging"), SGD.CONSTANTS, 32 + self.sampling.negatives, copies=True)

    def train(self, space: Workspace[State], work: Slice) -> tuple[float, int]:
        p = self.sgd.parameters(space.rows, self.layout.columns("context"), space.constants, work.fraction_done)
        return kernels.cbow.train(p, work.stream, work.draw_negatives)


class SkipGramRule(DenseRule, frozen=True, kw_only=True):
    """A word's vector predicts the context vector of each of its neighbours."""

    TAG, PARTS = "dense-skipgram", ("context", "word")

    @classmethod
    def of(cls, model: SkipGram, run: RunSize) -> Self:
        lr = run.falling_step(0.045)
        return cls(dim=model.dim, sampling=Sampling(model.window, model.negatives), sgd=SGD(lr, lr, run.decay(0.8)))

    @property
    def needs(self) -> Needs:
        return Needs(("skipgram",), SGD.CONSTANTS, (self.sampling.window + 1) * (32 + self.sampling.negatives))

    def train(self, space: Workspace[State], work: Slice) -> tuple[float, int]:
        p = self.sgd.parameters(space.rows, self.layout.columns("word"), space.constants, work.fraction_done)
        steps = kernels.skipgram.arrange(*kernels.skipgram.pairs(work.stream), work.draw_negatives)
        return kernels.skipgram.train(p, steps)
