"""The dense baselines of Mikolov et al., 2013, on the same engine and kernels as the sparse models."""

from collections.abc import Callable
from dataclasses import asdict
from functools import partial

from streamvec import kernels
from streamvec.arrays import Array
from streamvec.models.base import Exporter, Model, Recipe, Scan, Slice, State, Workspace, options
from streamvec.models.frequencies import Frequencies
from streamvec.models.prediction import HOLD, Tuned, default_decay, default_step
from streamvec.store.vectors import SparseRows


@options
class CBOW(Model):
    """Sparse CBOW with no threshold."""

    _NAME = "cbow"

    def _recipe(self, lr: float | None, epochs: int, frequencies: Frequencies) -> Recipe:
        lr = lr or default_step(0.3, epochs, frequencies)
        decay = default_decay(0.5, epochs, frequencies)
        return DenseCBOW(
            **asdict(self), lr=lr, context_lr=lr, rate_power=-0.3, context_rate_power=-0.3, decay=decay, hold=HOLD
        )


@options
class SkipGram(Model):
    """Each word predicts each of its neighbours."""

    _NAME = "skipgram"

    dim: int = 200
    window: int = 8
    negatives: int = 8

    def _recipe(self, lr: float | None, epochs: int, frequencies: Frequencies) -> Recipe:
        lr = lr or default_step(0.045, epochs, frequencies)
        decay = default_decay(0.8, epochs, frequencies)
        return DenseSkipGram(
            **asdict(self), lr=lr, context_lr=lr, rate_power=-0.3, context_rate_power=-0.3, decay=decay
        )


class DenseCBOW(Tuned, frozen=True, kw_only=True, tag="dense-cbow"):
    KERNELS = ("cbow", "copies")
    COPIES = True

    def train(self, space: Workspace, work: Slice) -> tuple[float, int]:
        parameters = self.parameters(space.rows, space.constants, work.progress)
        return kernels.cbow.train(parameters, work.stream, work.draw_negatives)

    def exporter(self, state: State, scan: Scan) -> Exporter:
        return partial(_whole, self.accumulators)


class DenseSkipGram(Tuned, frozen=True, kw_only=True, tag="dense-skipgram"):
    KERNELS = ("skipgram",)

    @property
    def scratch_per_token(self) -> int:
        return (self.window + 1) * super().scratch_per_token

    def train(self, space: Workspace, work: Slice) -> tuple[float, int]:
        parameters = self.parameters(space.rows, space.constants, work.progress)
        pairs = kernels.skipgram.pairs(work.stream)
        steps = kernels.skipgram.arrange(*pairs, work.draw_negatives)
        return kernels.skipgram.train(parameters, steps)

    def exporter(self, state: State, scan: Scan) -> Exporter:
        return partial(_whole, self.contexts)


def _whole(vectors_of: Callable[[Array], Array], rows: Array) -> SparseRows:
    return SparseRows.from_dense(vectors_of(rows))
