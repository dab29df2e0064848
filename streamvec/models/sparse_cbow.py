"""Sparse CBOW: Sun, Guo, Lan, Xu and Cheng, "Sparse Word Embeddings Using ℓ1 Regularized Online Learning", 2016.

The mean h of the context vectors c predicts a word through that word's sparse vector w. Maximise

    Σ_positions [ log σ(w·h) + Σ_negatives log σ(-w'·h) ] - λ Σ_words ‖w‖₁

Plain SGD never lands on exact zeros. So, as in regularised dual averaging, w is not stored: it is a threshold applied
to the word's summed gradients G. This is the default rule. For a position's word (label 1) and each negative (label 0):

    w = max(G - τ, 0)               g = label - σ(w·h + b)          b is the word's fixed bias
    G += η · r · g · h              c += α · r · g · w / contexts   r is the word's rate

With a threshold from the first step, each dimension would lock onto several unrelated topics. So a run begins with a
dense start, which is plain CBOW. Then G and c are rotated to readable axes, which leaves every w·h as it is, and τ
fades in. At the end, each w is blended with what its own c predicts.

docs/models.md gives the reason for each departure from the paper, whose own rule is in `sparse_cbow_paper.py`.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise, starmap
from typing import Self

import numpy as np

from streamvec import kernels
from streamvec.config.option import default, number, option
from streamvec.errors import require
from streamvec.models.dense import HOLD, CBOWStage
from streamvec.models.frequencies import COMMON_WORDS
from streamvec.models.layout import Allocate, RowLayout, RowPart, State, array
from streamvec.models.model import RunSize, SparseModel
from streamvec.models.rule import ColdProblem, Moment, Needs, Rule, Stage, Workspace
from streamvec.models.sgd import SGD, Bound, Slice, word2vec_rows
from streamvec.models.threshold import Threshold, tau_growth
from streamvec.sparsifying.contexts import blended_with_contexts
from streamvec.sparsifying.matrix import DenseMatrix, RowMap
from streamvec.sparsifying.pipeline import Pipeline
from streamvec.sparsifying.rotation import readable_axes
from streamvec.sparsifying.thresholds import Shrinkage
from streamvec.system.arrays import Array

POSITIONS_PER_PAIR = 200  # of dimensions. After fewer, dense vectors have low rank, and their axes come out as twins.
_DENSE_STEP = 0.65  # of the usual step
_FADE = 0.1  # the fraction of the run over which the threshold comes in
_ITERATIONS = 40  # of the rotation
_PART_USES, _MOST_PARTS = 5000, 32  # a part of the sparse stage trains the mean word so often
_MOST_TAU, _LEAST_SUM = 8, -256  # times the median w


def _default_sparsity(model: "SparseCBOW", size: RunSize) -> float | None:
    return round(size.by_text(0.9, 0.75, 0.7), 2) if model.l1 is None else None


def _default_dense_start(model: "SparseCBOW", size: RunSize) -> float:
    is_long = size.positions >= POSITIONS_PER_PAIR * model.dim**2
    return round(size.by_text(0.5, 0.73, 0.88), 2) if is_long and not model.is_published else 0.0


@dataclass(frozen=True, kw_only=True)
class SparseCBOW(SparseModel):
    """Give `sparsity`, the share of zeros in the exported vectors, or `l1`, the penalty λ.

    `streamvec train --help` describes every option and its default.
    """

    NAME = "sparse-cbow"

    dim: int = default(lambda _, size: size.width(300))
    sparsity: float | None = default(_default_sparsity)
    dense_start: float = default(_default_dense_start)
    context_lr: float = option(
        lambda model, size: 0.05 if model.is_published else size.lr,
        "STEP",
        "First step size of the context vectors.",
        number(),
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        refusal = "--dense-start does not apply to Sparse CBOW's --rule paper."
        require(not (self.is_published and self.dense_start), refusal)

    def with_steps_times(self, factor: float) -> Self:
        return replace(self, context_lr=factor * self.context_lr)


@dataclass(frozen=True)
class SparseCBOWState(State):
    thresholds: Array = array(warm_start="scaled")  # τ for each dimension. Only one that is dying has a lower one.


@dataclass(frozen=True)
class SparseStage(Stage):
    """The updates above, from the rotation on."""

    sgd: SGD
    layout: RowLayout
    threshold: Threshold
    model: SparseCBOW
    until: float = 1.0

    def begin(self, state: SparseCBOWState, matrix: DenseMatrix) -> RowMap | None:
        common, view = matrix.first(COMMON_WORDS), self.layout.view
        vectors_of = blended_with_contexts(common, partial(view, "word"), partial(view, "context"), weight=1.0)
        axes = readable_axes(common, vectors_of, _ITERATIONS)
        return partial(self._rotated, matrix.share(axes))

    def _rotated(self, axes: Callable[[], Array], rows: Array) -> Array:
        rotated = np.zeros_like(rows)
        for part in ("word", "context"):
            self.layout.view(part, rotated)[:] = self.layout.view(part, rows) @ axes().T
        return rotated

    def in_parts(self, uses: float) -> list[Stage]:
        start = self.model.dense_start
        parts = min(int(uses * (1 - start) / _PART_USES) + 1, _MOST_PARTS)
        ends = np.linspace(start, 1, parts + 1)[1:].tolist()
        first, fields = replace(self, until=ends[0]), (self.sgd, self.layout, self.threshold, self.model)
        return [first, *(RescalingStage(*fields, until, since) for since, until in pairwise(ends))]

    def train(self, space: Workspace, work: Slice) -> tuple[float, int]:
        step = _DENSE_STEP + (1 - _DENSE_STEP) * self._faded_in(work.fraction_done)
        low, high = self._bounds(space.state.thresholds, work.fraction_done)
        p = self.sgd.times(step).parameters(
            space.rows, self.layout.columns("context"), space.constants, work, low, high
        )
        return kernels.cbow.train(p, work.stream, work.draw_negatives)

    def adjust(self, state: SparseCBOWState, sample: Array, now: Moment) -> float:
        sums = self.layout.view("word", sample)
        self.threshold.set(state.thresholds, sums, now.fraction_done)
        low, high = self._bounds(state.thresholds, now.fraction_done)
        return float(np.mean((low <= sums) & (sums <= high)))

    def _faded_in(self, fraction_done: float) -> float:
        """0 at the rotation, rising to 1 once the whole threshold applies."""
        start = self.model.dense_start
        return float(np.clip((fraction_done - start) / min(_FADE, (1 - start) / 2), 0, 1)) if start else 1.0

    def _bounds(self, thresholds: Array, fraction_done: float) -> tuple[Bound, Bound]:
        """`low` and `high` in w = G - clip(G, low, high). Unless signed, negative values fade as `low` falls."""
        share = self._faded_in(fraction_done)
        high = share * thresholds
        if self.model.signed:
            return -high, high
        return (-high / (1 - share) if share < 1 else -np.inf), high


@dataclass(frozen=True)
class RescalingStage(SparseStage):
    """A later part of a long run. G and τ grow without end while w does not, so 16 bits would lose w, and overflow.

    So it begins by scaling down τ and all that τ hides, which leaves w as it is:   G = w + ρ · (G - w),   τ = ρ · τ
    """

    since: float = 0.0

    def begin(self, state: SparseCBOWState, matrix: DenseMatrix) -> RowMap | None:
        low, high = self._bounds(state.thresholds, self.since)
        sums = self.layout.view("word", np.concatenate(list(starmap(matrix.read, matrix.sample(1024).batches))))
        sizes = np.abs(sums - sums.clip(low, high))
        if not sizes.any() or self._faded_in(self.since) < 1:  # a τ that is fading in would not stay scaled
            return None
        typical = float(np.median(sizes[sizes > 0]))
        is_free = self.model.l1 is None  # otherwise τ is what the penalty has added up to
        factor = min(_MOST_TAU * typical / (state.thresholds.max() + 1e-9), 1.0) if is_free else 1.0
        state.thresholds[:] *= factor
        return partial(self._rescaled, low, high, factor, -np.inf if self.model.signed else _LEAST_SUM * typical)

    def _rescaled(self, low: Bound, high: Bound, factor: float, least: float, rows: Array) -> Array:
        rescaled = rows.copy()
        sums = self.layout.view("word", rescaled)
        sums -= (1 - factor) * sums.clip(low, high)
        np.maximum(sums, least, out=sums)
        return rescaled


class SparseCBOWRule(Rule[SparseCBOW]):
    REPLICA_STEP = 1.3

    @classmethod
    def default_steps(cls, model: SparseCBOW, size: RunSize) -> tuple[float, float]:
        boost = 1 + 0.3 * max(1 - size.length, 0) * (size.epochs == 1)  # one short pass would end before it has learned
        return size.falling_step(0.6 * boost), size.decay(1.4)

    @property
    def sgd(self) -> SGD:
        return replace(SGD.of(self.config), context_lr=self.model.context_lr, context_rate_power=-0.35)

    @property
    def layout(self) -> RowLayout:
        return RowLayout(RowPart("word", self.model.dim), RowPart("context", self.model.dim))  # G, and then c

    @property
    def stages(self) -> list[Stage]:
        dense = CBOWStage(self.sgd.times(_DENSE_STEP), self.layout, until=self.model.dense_start)
        return [dense, SparseStage(self.sgd, self.layout, Threshold(self.config, least_use=0.3), self.model)]

    def needs(self, words: int) -> Needs:
        names, per_token = ("cbow", "merging", "axes"), 32 + self.model.negatives
        return Needs(names, per_token, 32 * self.model.dim**2, copies=True, hold=HOLD, sampled_rows=2000)

    def new_state(self, new: Allocate, words: int) -> SparseCBOWState:
        return SparseCBOWState(new((self.model.dim,), "f4"))

    def initial_rows(self, words: int, random: np.random.Generator) -> Array:
        return word2vec_rows(self.layout, "context", words, random)

    def cold_problem(self, state: SparseCBOWState, sample: Array) -> ColdProblem:
        signed = self.model.signed
        return ColdProblem(layout=self.layout, averages=True, sgd=self.sgd, thresholds=state.thresholds, signed=signed)

    def pipeline(self, state: SparseCBOWState, matrix: DenseMatrix) -> Pipeline:
        return Pipeline(
            self.model.dim,
            partial(self.layout.view, "word"),
            shrinkage=Shrinkage(self.model.signed, self.model.sparsity, state.thresholds, floor=0.4, debias=0.37),
            contexts_of=partial(self.layout.view, "context"),
            shortening=0.3,
            spelling_weight=self.model.spelling_weight,
        )

    def growth(self, first: SparseCBOWState, state: SparseCBOWState, fraction_done: float) -> float:
        return tau_growth(first.thresholds, state.thresholds) or self.sgd.growth(fraction_done)
