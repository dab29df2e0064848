"""SPVEC's optimiser as published: proximal SGD on the codes themselves, in batches of pairs.

With u = Bα, v = Cβ and e = σ(u·v + offset) - label, a pair's gradients are

    α: e·Bᵀv        β: e·Cᵀu        B: e·vαᵀ        C: e·uβᵀ        z: e

A batch sums them. The dictionaries take a plain step, and the codes take one and then soft(·, ηλ). Under negative
sampling the offset is zero. Under NCE it is z(w) - log(k · p_n(c | w)), with the model's odds taken relative to p_kept.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from streamvec import kernels
from streamvec.arrays import Array, Layout, spans
from streamvec.models.adaptive_noise import AdaptiveNoise, Group
from streamvec.models.base import Exporter, Map, Past, Recipe, Scan, Slice, State, Workspace
from streamvec.models.frequencies import Frequencies
from streamvec.models.thresholds import Sparsifier, pruned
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


class Proximal(Recipe, frozen=True, kw_only=True, tag="proximal-spvec"):
    """A row is the word's code α, then β unless it is shared, then the normaliser z. A target sparsity steers λ."""

    KERNELS = ("skipgram",)
    PAUSES = True
    CONSTANTS = 1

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

    @property
    def width(self) -> int:
        return (1 if self.shared_codes else 2) * self.dim + 1

    @property
    def parts(self) -> tuple[int, ...]:
        return (*range(0, self.width - 1, self.dim), self.width - 1, self.width)

    @property
    def scratch_per_token(self) -> int:
        return (self.window + 1) * 52

    @property
    def _beta(self) -> slice:
        return slice(-1 - self.dim, -1)

    def initial_rows(self, count: int, random: np.random.Generator) -> Array:
        codes = self.code_scale * random.standard_normal((count, self.width - 1), np.float32)
        return np.pad(self._shrunk(codes, 0), [(0, 0), (0, 1)])

    def state_layout(self, words: int) -> Layout:
        noise = self.noise.state_layout(min(words, self.hot_words or words), self.atom_dim) if self.noise else {}
        return {"atoms": ((2, self.dim, self.atom_dim), "f4"), "l1": ((1,), "f8"), **noise}

    def initialize_state(self, state: State, random: np.random.Generator) -> None:
        state["atoms"][:] = random.standard_normal((self.dim, self.atom_dim)) / self.atom_dim**0.5
        state["l1"][:] = self.first_l1 if self.l1 is None else self.l1

    def inherit_state(self, state: State, past: Past) -> None:
        state["atoms"][:] = past.state["atoms"]
        state["l1"][:] = past.state["l1"]

    def scratch_layout(self, slots: int) -> Layout:
        return {"dense": ((slots, 2, self.atom_dim), "f4"), "clusters": ((slots,), "u2")} if self.noise else {}

    def constants(self, counts: Array, frequencies: Frequencies) -> Array:
        return frequencies.bias(counts, self.negatives)[:, None]

    def prepare(self, space: Workspace, frequencies: Frequencies, progress: float, run: Map) -> None:
        if self.noise:
            list(run(self._decode, ((space, slice(*span)) for span in spans(len(space.rows), 4096))))
            u, v = space.scratch["dense"].swapaxes(0, 1)
            self.noise.prepare(space, u, v, 1.0, frequencies, progress, run)

    def _decode(self, space: Workspace, slots: slice) -> None:
        (b, c), dense = space.state["atoms"], space.scratch["dense"]
        dense[slots, 0], dense[slots, 1] = space.rows[slots, : self.dim] @ b, space.rows[slots, self._beta] @ c

    def train(self, space: Workspace, work: Slice) -> tuple[float, int]:
        centres, neighbours = kernels.skipgram.pairs(work.stream)
        plain = [Group(centres, neighbours, space.noise, np.empty(0))]
        step, loss = self.lr * (1 - (1 - self.last_step) * work.progress), 0.0
        with np.errstate(all="ignore"):  # the engine reports divergence
            for number, group in enumerate(self.noise.groups(space, centres, neighbours) if self.noise else plain):
                for start, stop in spans(len(group.centres), self.batch):
                    sets = group.noise.drawer(work.key ^ (number << 32 | start), self.negatives)(self.negative_sets)
                    negatives = sets[np.arange(stop - start) % len(sets)]
                    contexts = np.column_stack([group.neighbours[start:stop], negatives])
                    loss += self._step(space, group.centres[start:stop], contexts, group.shift, step)
        return loss, len(centres)

    def _step(self, space: Workspace, centres: Array, contexts: Array, shift: Array, step: float) -> float:
        """A row of `contexts` is a centre's real context and then its negatives."""
        rows, (b, c) = space.rows, space.state["atoms"]
        (words, word_of), (others, other_of) = (np.unique(each, return_inverse=True) for each in (centres, contexts))
        cells, shape = word_of[:, None] * len(others) + other_of, (len(words), len(others))
        counts = (np.bincount(each.ravel(), minlength=len(words) * len(others)) for each in np.hsplit(cells, [1]))
        real, noise = (each.reshape(shape).astype(np.float32) for each in counts)
        offsets = rows[words, -1:] + space.constants[others, 0] + shift[others] if self.noise else np.zeros(1, "f4")
        g = gradients(rows[words, : self.dim], rows[others, self._beta], b, c, offsets, real, noise)
        b -= step * g.b
        c -= step * g.c
        rows[words, : self.dim] -= step * g.alpha
        rows[others, self._beta] -= step * g.beta
        rows[words, -1] -= step * g.z * bool(self.noise)
        apart = [(words, slice(self.dim)), (others, self._beta)]
        for codes in [(np.union1d(words, others), self._beta)] if self.shared_codes else apart:
            rows[codes] = self._shrunk(rows[codes], step * space.state["l1"].item())
        return g.loss

    def _shrunk(self, codes: Array, threshold: float) -> Array:
        return codes - np.clip(codes, -threshold if self.signed else -np.inf, threshold)

    def adjust(self, state: State, rows: Array, sample: Array, progress: float, run: Map) -> float:
        kept = pruned(SparseRows.from_dense, self.prune, self._alpha(rows[sample]))
        zeros = 1 - len(kept.values) / (len(sample) * self.dim)
        if self.sparsity is not None:
            state["l1"] *= 1.05 if zeros < self.sparsity else 0.7
        return zeros

    def _alpha(self, rows: Array) -> Array:
        return rows[:, : self.dim]

    def mend(self, state: State, frequencies: Frequencies) -> None:
        if self.noise:
            self.noise.mend(state, frequencies)

    def exporter(self, state: State, scan: Scan) -> Exporter:
        codes = Sparsifier(self._alpha, self.signed, 0.0)
        codes.mean_passing(scan)
        return partial(pruned, codes if self.sparsity is None else codes.fitted(self.sparsity, scan), self.prune)

    def extras(self, state: State) -> State:
        return {"atoms": state["atoms"][0]}
