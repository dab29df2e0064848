"""SPVEC's optimiser as published: proximal SGD on the codes themselves, in batches of pairs.

With u = Bα, v = Cβ and e = σ(u·v + offset) - label, a pair's gradients are

    α: e·Bᵀv        β: e·Cᵀu        B: e·vαᵀ        C: e·uβᵀ        z: e

A batch sums them. The dictionaries take a plain step, and the codes take one and then soft(·, ηλ). Under negative
sampling the offset is zero. Under NCE it is z(w) - log(k · p_n(c | w)), with the model's odds taken relative to p_kept.
"""

from dataclasses import dataclass
from functools import partial
from typing import NamedTuple, Self

import numpy as np

from streamvec import kernels
from streamvec.files.arrays import Array, spans
from streamvec.models.adaptive_noise import AdaptiveNoise, NoiseState, PairGroup
from streamvec.models.frequencies import COMMON_WORDS, Frequencies
from streamvec.models.layout import Allocate, RowLayout, RowPart, State, mean_of, merged_by
from streamvec.models.rule import Needs, ParentRun, RoundContext, Rounds, Rule, Sampling, Slice, Workspace
from streamvec.models.sgd import RunSize
from streamvec.options.models import SPVEC
from streamvec.sparsifying.matrix import DenseMatrix, Exporter
from streamvec.sparsifying.thresholds import Sparsifier, pruned
from streamvec.store.vectors import SparseRows


class Gradients(NamedTuple):
    loss: float
    alpha: Array
    beta: Array
    b: Array
    c: Array
    z: Array


def gradients(alpha: Array, beta: Array, b: Array, c: Array, offsets: Array, real: Array, noise: Array) -> Gradients:
    """Atoms and codes are rows. `real` and `noise` count the pairs of each word with each context."""
    u, v = alpha @ b, beta @ c
    logits = u @ v.T + offsets
    softplus = np.maximum(logits, 0) + np.log1p(np.exp(-np.abs(logits)))
    e = (real + noise) * np.exp(logits - softplus) - real
    for_u, for_v = e @ v, e.T @ u
    loss = float(((real + noise) * softplus - real * logits).sum(dtype=np.float64))
    return Gradients(loss, for_u @ b.T, for_v @ c.T, alpha.T @ for_u, beta.T @ for_v, e.sum(axis=1))


@dataclass(frozen=True)
class SPVECPaperState(State):
    atoms: Array = merged_by(mean_of)  # B, and then C
    l1: Array = merged_by(mean_of)  # λ, which a target sparsity steers
    noise: NoiseState | None = None


Space = Workspace[SPVECPaperState]


class SPVECPaperRule(Rule[SPVECPaperState], frozen=True, kw_only=True):
    TAG = "proximal-spvec"

    lr: float
    sparsity: float | None
    l1: float | None
    signed: bool
    atom_dim: int
    shared_codes: bool
    prune: float
    noise: AdaptiveNoise | None
    batch: int = 1024  # pairs
    negative_sets: int = 16  # that a batch's pairs take in turn: every distinct context costs three products with C
    last_step: float = 0.02  # of the first
    code_scale: float = 0.1  # at the start
    first_l1: float = 0.1

    @classmethod
    def of(cls, model: SPVEC, run: RunSize) -> Self:
        return cls(
            **{
                name: getattr(model, name)
                for name in ("dim", "sparsity", "l1", "signed", "atom_dim", "shared_codes", "prune")
            },
            sampling=Sampling(model.window, model.negatives),
            rounds=Rounds(longest_round=160, sampled_rows=1000, hot_words=COMMON_WORDS),
            lr=run.step(5e-5),
            noise=AdaptiveNoise(clusters=model.clusters) if model.clusters else None,
        )

    @property
    def layout(self) -> RowLayout:
        """The word's code α, then β unless it is shared, then the normaliser z."""
        codes = (RowPart(name, self.dim) for name in ("word", "context")[: 2 - self.shared_codes])
        return RowLayout(*codes, RowPart("normalizer", 1, "scalar"), padded=False)

    @property
    def _columns(self) -> tuple[slice, slice, slice]:
        """Those of α, β and z."""
        columns = self.layout.columns
        return columns("word"), columns("word" if self.shared_codes else "context"), columns("normalizer")

    @property
    def needs(self) -> Needs:
        return Needs(("skipgram",), 1, (self.sampling.window + 1) * 52, barrier=True)

    def new_state(self, new: Allocate, words: int) -> SPVECPaperState:
        hot = min(words, self.rounds.hot_words or words)
        noise = self.noise.new_state(new, hot, self.atom_dim) if self.noise else None
        return SPVECPaperState(new((2, self.dim, self.atom_dim), "f4"), new((1,), "f8"), noise)

    def new_scratch(self, new: Allocate, slots: int) -> dict[str, Array]:
        return {"dense": new((slots, 2, self.atom_dim), "f4"), "clusters": new((slots,), "u2")} if self.noise else {}

    def initialize_state(self, state: SPVECPaperState, random: np.random.Generator) -> None:
        state.atoms[:] = random.standard_normal((self.dim, self.atom_dim)) / self.atom_dim**0.5
        state.l1[:] = self.first_l1 if self.l1 is None else self.l1

    def initial_rows(self, words: int, random: np.random.Generator) -> Array:
        codes = (rows := self.layout.zeros(words))[:, : self._columns[1].stop]
        codes[:] = self._shrunk(self.code_scale * random.standard_normal(codes.shape, np.float32), 0)
        return rows

    def word_constants(self, counts: Array, novelty: Array | None, frequencies: Frequencies) -> Array:
        return frequencies.bias(counts, self.sampling.negatives)[:, None]

    def begin_round(self, space: Space, now: RoundContext) -> None:
        if self.noise:
            list(now.map(self._decode, ((space, slice(*span)) for span in spans(len(space.rows), 4096))))
            u, v = space.scratch["dense"].swapaxes(0, 1)
            self.noise.begin_round(space, u, v, 1.0, now)

    def _decode(self, space: Space, slots: slice) -> None:
        (b, c), (alpha, beta, _), dense = space.state.atoms, self._columns, space.scratch["dense"]
        dense[slots, 0], dense[slots, 1] = space.rows[slots, alpha] @ b, space.rows[slots, beta] @ c

    def train(self, space: Space, work: Slice) -> tuple[float, int]:
        centres, neighbours = kernels.skipgram.pairs(work.stream)
        plain = [PairGroup(centres, neighbours, space.noise, np.empty(0))]
        step, loss = self.lr * (1 - (1 - self.last_step) * work.fraction_done), 0.0
        with np.errstate(all="ignore"):  # the trainer reports divergence
            for number, group in enumerate(self.noise.groups(space, centres, neighbours) if self.noise else plain):
                for start, stop in spans(len(group.centres), self.batch):
                    draw = group.noise.sampler(work.key ^ (number << 32 | start), self.sampling.negatives)
                    negatives = draw(self.negative_sets)[np.arange(stop - start) % self.negative_sets]
                    contexts = np.column_stack([group.neighbours[start:stop], negatives])
                    loss += self._step(space, group.centres[start:stop], contexts, group.shift, step)
        return loss, len(centres)

    def _step(self, space: Space, centres: Array, contexts: Array, shift: Array, step: float) -> float:
        """Train on one batch. A row of `contexts` is a centre's real context and then its negatives."""
        rows, (b, c), (alpha, beta, z) = space.rows, space.state.atoms, self._columns
        (words, word_of), (others, other_of) = (np.unique(each, return_inverse=True) for each in (centres, contexts))
        cells, shape = word_of[:, None] * len(others) + other_of, (len(words), len(others))
        counts = (np.bincount(each.ravel(), minlength=len(words) * len(others)) for each in np.hsplit(cells, [1]))
        real, noise = (each.reshape(shape).astype(np.float32) for each in counts)
        offsets = rows[words, z] + space.constants[others, 0] + shift[others] if self.noise else np.zeros(1, "f4")
        g = gradients(rows[words, alpha], rows[others, beta], b, c, offsets, real, noise)
        b -= step * g.b
        c -= step * g.c
        rows[words, alpha] -= step * g.alpha
        rows[others, beta] -= step * g.beta
        rows[words, z] -= step * g.z[:, None] * bool(self.noise)
        for codes in [(np.union1d(words, others), beta)] if self.shared_codes else [(words, alpha), (others, beta)]:
            rows[codes] = self._shrunk(rows[codes], step * space.state.l1.item())
        return g.loss

    def _shrunk(self, codes: Array, threshold: float) -> Array:
        return codes - np.clip(codes, -threshold if self.signed else -np.inf, threshold)

    def adjust(self, state: SPVECPaperState, rows: Array, sample: Array, now: RoundContext) -> float:
        kept = pruned(SparseRows.from_dense(self.layout.view("word", rows[sample])), self.prune)
        zeros = 1 - len(kept.values) / (len(sample) * self.dim)
        if self.sparsity is not None:
            state.l1[:] *= 1.05 if zeros < self.sparsity else 0.7
        return zeros

    def after_merge(self, state: SPVECPaperState, frequencies: Frequencies) -> None:
        if state.noise:
            state.noise.rebuild_tables(frequencies)

    def exporter(self, state: SPVECPaperState, matrix: DenseMatrix) -> Exporter:
        codes = Sparsifier(partial(self.layout.view, "word"), self.signed, 0.0, prune=self.prune)
        codes.mean_passing(matrix)
        return codes if self.sparsity is None else codes.fitted(self.sparsity, matrix)

    def snapshot_arrays(self, state: SPVECPaperState) -> dict[str, Array]:
        return {"atoms": state.atoms[0]}

    def warm_start(self, parent: ParentRun, state: SPVECPaperState) -> tuple[Self, float]:
        state.atoms[:], state.l1[:] = parent.state.atoms, parent.state.l1
        return self, 1.0
