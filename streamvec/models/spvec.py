"""SPVEC: Chen, Li and Jin, "Learning Sparse Overcomplete Word Vectors without Intermediate Dense Representations".

A word is a sparse code α over a dictionary B of atoms, and a context is a code β over C. Skip-gram's loss is taken on
the dense vectors u = Bα and v = Cβ, with the penalty λ Σ (‖α‖₁ + ‖β‖₁). Shared codes have β = α.

As in Sparse CBOW, the default rule stores summed gradients and not codes. The gradient for α is Bᵀ times that for u,
so it is enough to sum the latter, in x. Then α = soft(Bᵀx, τ). A round decodes its words, runs plain skip-gram on the
dense vectors, and adds how far they moved to x. docs/models.md gives the reasons for each departure from the paper.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, Literal, Self

import msgspec
import numpy as np

from streamvec import kernels
from streamvec.arrays import Array, Layout, spans
from streamvec.errors import require, require_number, require_whole
from streamvec.models.adaptive_noise import AdaptiveNoise
from streamvec.models.base import Exporter, Map, Past, Recipe, Scan, Slice, State, Workspace, options
from streamvec.models.frequencies import COMMON_WORDS, Frequencies
from streamvec.models.prediction import default_decay, default_step
from streamvec.models.sparse import Sparse, SparseModel
from streamvec.models.spvec_paper import Proximal
from streamvec.models.thresholds import pruned

_TASK, _BATCH = 4096, 256  # slots


@options
class SPVEC(SparseModel):
    """Codes over `dim` atoms of `atom_dim` dimensions. Give `sparsity` (0.95 by default) or `l1`, the penalty λ.

    `loss` is negative sampling, or noise-contrastive estimation whose noise adapts to `clusters` of words (32).
    With `shared_codes`, a word has one code as a centre and as a context. Codes are non-negative unless `signed`,
    which is the default of `rule="paper"`. `prune` zeroes what is below that share of a code's largest magnitude.
    """

    _NAME = "spvec"
    _SPARSITY = 0.95

    dim: int = 1024
    window: int = 8
    negatives: int = 8
    atom_dim: int = 200
    loss: Literal["ns", "nce"] = "ns"
    shared_codes: bool = False
    clusters: int | None = None
    prune: float | None = None

    def _resolve(self) -> None:
        super()._resolve()
        require_whole("--atom-dim", self.atom_dim, most=4096)
        require(
            self.atom_dim <= self.dim,
            f"--dim {self.dim} atoms cannot span --atom-dim {self.atom_dim} dimensions. Give a smaller --atom-dim.",
        )
        require(self.loss in ("ns", "nce"), f"--loss must be ns or nce, not {self.loss!r}.")
        require(self.shared_codes in (True, False), f"--shared-codes must be True or False, not {self.shared_codes!r}.")
        require(self.loss == "nce" or self.clusters is None, "--clusters applies only to --loss nce.")
        if self.loss == "nce":
            self._imply("clusters", 32)
            require_whole("--clusters", self.clusters, most=1024)
        self._imply("prune", 0.05 if self.rule == "paper" else 0.0)
        require_number("--prune", self.prune, zero=True, below=1)

    def _recipe(self, lr: float | None, epochs: int, frequencies: Frequencies) -> Recipe:
        names = ("dim", "window", "negatives", "sparsity", "l1", "signed", "atom_dim", "shared_codes", "prune")
        chosen: dict[str, Any] = {name: getattr(self, name) for name in names}
        chosen |= {"sampled_rows": 1000, "longest_round": 160}
        chosen["noise"] = AdaptiveNoise(clusters=self.clusters) if self.clusters else None
        if self.rule == "paper":
            return Proximal(**chosen, lr=lr or 5e-5, hot_words=COMMON_WORDS)
        lr = lr or default_step(0.045, epochs, frequencies)
        return Projected(
            **chosen,
            lr=lr,
            context_lr=lr,
            hot_words=COMMON_WORDS,
            epochs=epochs,
            rate_power=-0.3,
            context_rate_power=-0.3,
            least_use=0.0,
            decay=default_decay(0.8, epochs, frequencies),
            ramp_from=0.5,
            ramp_until=0.05,
            export_give_back=0.37,
            export_most_back=0.6,
            export_floor=0.3,
            first_spread=0.02,
            absorb=1.5 if self.shared_codes else 2.5,
            atom_step=0.2,
            length_power=0.5,
            normalizer_step=0.1,
        )


class Projected(Sparse, frozen=True, kw_only=True, tag="projected-spvec"):
    """The default rule. Rows, dense rows and atoms all hold the contexts' side and then the words': [v | u], [C | B].

    Under NCE a row ends in one more cache line, which starts with the word's normaliser z.
    """

    KERNELS = ("skipgram", "codes")
    PAUSES = True

    atom_dim: int
    shared_codes: bool
    prune: float
    noise: AdaptiveNoise | None
    first_spread: float  # of x
    absorb: float  # x moves this many times as far as the dense vector did
    atom_step: float
    length_power: float  # of the pull on an atom: at 0, all atoms are drawn to one length
    normalizer_step: float  # as a share of the step

    @property
    def size(self) -> int:
        return self.atom_dim

    @property
    def _both(self) -> int:
        return super().width

    @property
    def width(self) -> int:
        return self._both + kernels.ALIGNMENT * bool(self.noise)

    @property
    def parts(self) -> tuple[int, ...]:
        return (*super().parts, self.width)

    @property
    def _sides(self) -> list[slice]:
        """The columns that each code is made from. The last is the words' code."""
        half = self._both // 2
        return [slice(0, self._both)] if self.shared_codes else [slice(0, half), slice(half, self._both)]

    @property
    def scratch_per_token(self) -> int:
        return (self.window + 1) * (super().scratch_per_token + (20 + 2 * self.negatives) * bool(self.noise))

    def initial_rows(self, count: int, random: np.random.Generator) -> Array:
        rows = np.zeros((count, self.width), np.float32)
        for half in (self.accumulators(rows), self.contexts(rows)):
            half[:] = self.first_spread * random.standard_normal(half.shape, np.float32)
        return rows

    def state_layout(self, words: int) -> Layout:
        noise = self.noise.state_layout(min(words, self.hot_words or words), self.size) if self.noise else {}
        atoms = (self.dim, self._both), "f4"
        return {"atoms": atoms, "pull": atoms, "thresholds": ((len(self._sides), self.dim), "f4"), **noise}

    def initialize_state(self, state: State, random: np.random.Generator) -> None:
        atoms = state["atoms"]
        self.accumulators(atoms)[:] = self.contexts(atoms)[:] = _whitened(random.standard_normal((self.dim, self.size)))

    def continuing(self, past: Past) -> Self:
        """Atoms that turn freely trade meanings with their neighbours, and leave the words that are not trained."""
        return msgspec.structs.replace(super().continuing(past), atom_step=self.atom_step / 10 / (1 + past.length))

    def inherit_state(self, state: State, past: Past) -> None:
        super().inherit_state(state, past)
        state["atoms"][:] = past.state["atoms"]

    def scratch_layout(self, slots: int) -> Layout:
        nce: Layout = {"normalizers": ((slots,), "f4"), "clusters": ((slots,), "u2")}
        return {"dense": ((slots, self._both), "f4"), **(nce if self.noise else {})}

    def prepare(self, space: Workspace, frequencies: Frequencies, progress: float, run: Map) -> None:
        space.state["pull"][:] = sum(run(self._decode, ((space, *span) for span in spans(len(space.rows), _TASK))))
        if self.noise:
            v, u = self.accumulators(space.scratch["dense"]), self.contexts(space.scratch["dense"])
            self.noise.prepare(space, u, v, self.scale(progress) ** 2, frequencies, progress, run)

    def _decode(self, space: Workspace, start: int, stop: int) -> Array:
        """Set the dense vectors. Return Σ α·x over the hot words: minus the penalty's gradient for the atoms."""
        atoms, pull, hot = space.state["atoms"], np.zeros_like(space.state["atoms"]), space.noise.hot
        for first, last in spans(stop, _BATCH, start):
            rows, dense = space.rows[first:last], space.scratch["dense"][first:last]
            for side, high in zip(self._sides, space.state["thresholds"], strict=True):
                low = -high if self.signed else np.full_like(high, -np.inf)
                dictionary = kernels.codes.Dictionary(atoms, side.start, side.stop, low, high)
                kernels.codes.decode(dictionary, _sums(atoms, side, rows), rows, hot - first, dense, pull)
            self._add_dense(space, first, last, -1)
        if self.noise:
            space.scratch["normalizers"][start:stop] = space.rows[start:stop, self._both]
        return pull

    def _add_dense(self, space: Workspace, start: int, stop: int, sign: int) -> None:
        """Once before the round and once after, with opposite signs, this adds how far the dense vectors moved."""
        space.rows[start:stop, : self._both] += sign * self.absorb * space.scratch["dense"][start:stop]

    def train(self, space: Workspace, work: Slice) -> tuple[float, int]:
        p = self.parameters(space.scratch["dense"], space.constants, work.progress)
        pairs = kernels.skipgram.pairs(work.stream)
        if not self.noise:
            return kernels.skipgram.train(p, kernels.skipgram.arrange(*pairs, work.draw_negatives))
        if not len(pairs[0]):
            return 0.0, 0
        steps, shifts = self.noise.steps(space, *pairs, work.key, self.negatives)
        nce = kernels.skipgram.Contrast(space.scratch["normalizers"], self.normalizer_step * p.step, shifts)
        return kernels.skipgram.train(p, steps, nce)

    def finish(self, space: Workspace, run: Map) -> None:
        list(run(self._absorb, ((space, *span) for span in spans(len(space.rows), _TASK))))

    def adjust(self, state: State, rows: Array, sample: Array, progress: float, run: Map) -> float:
        list(run(self._turn_atoms, ((state, half, progress) for half in (self.accumulators, self.contexts))))
        jobs = ((state, rows, sample, number, progress) for number in range(len(self._sides)))
        return list(run(self._set_side_thresholds, jobs))[-1]

    def _absorb(self, space: Workspace, start: int, stop: int) -> None:
        for span in spans(stop, _BATCH, start):
            self._add_dense(space, *span, 1)
        if self.noise:
            space.rows[start:stop, self._both] = space.scratch["normalizers"][start:stop]

    def _turn_atoms(self, state: State, half: Callable[[Array], Array], progress: float) -> None:
        atoms, pull = half(state["atoms"]), half(state["pull"])
        strength = np.linalg.norm(pull, axis=1, keepdims=True) + 1e-30
        target = pull / strength * (strength / strength.mean()) ** self.length_power
        target *= np.linalg.norm(atoms) / (np.linalg.norm(target) + 1e-30)
        atoms[:] = _whitened(atoms + self.atom_step * (1 - progress) * target)

    def _set_side_thresholds(self, state: State, rows: Array, sample: Array, number: int, progress: float) -> float:
        sums = _sums(state["atoms"], self._sides[number], rows[sample])
        return self.set_thresholds(state["thresholds"][number], sums, progress)

    def mend(self, state: State, frequencies: Frequencies) -> None:
        if self.noise:
            self.noise.mend(state, frequencies)

    def exporter(self, state: State, scan: Scan) -> Exporter:
        codes = self.sparsifier(partial(_sums, state["atoms"], self._sides[-1]), state["thresholds"][-1], scan)
        return partial(pruned, codes, self.prune)

    def extras(self, state: State) -> State:
        return {"atoms": self.contexts(state["atoms"])}


def _sums(atoms: Array, side: slice, rows: Array) -> Array:
    """Bᵀx."""
    return rows[:, side] @ atoms[:, side].T


def _whitened(atoms: Array) -> Array:
    """The nearest dictionary with BBᵀ = I. Without this, the atoms all drift to the strongest directions."""
    values, vectors = np.linalg.eigh((atoms.T @ atoms).astype(np.float64))
    return atoms @ ((vectors / np.sqrt(values)) @ vectors.T).astype(atoms.dtype)
