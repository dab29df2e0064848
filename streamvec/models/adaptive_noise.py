"""The noise of SPVEC's noise-contrastive estimation, which follows the model.

k-means puts the words' dense vectors u into clusters. A cluster's noise p_n is half the plain noise, and half what
the model predicts for a sample of its words: the mean of softmax(Vᵀu + log p_kept). Only the hot words are clustered
and predicted, so neither the cost nor the state grows with the vocabulary.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import msgspec
import numpy as np

from streamvec import kernels
from streamvec.models.frequencies import Frequencies
from streamvec.models.layout import Allocate, State, mean_of, merged_by
from streamvec.models.rule import Noise, RoundContext, Workspace
from streamvec.system.arrays import Array, offsets_of, spans

if TYPE_CHECKING:
    from streamvec.kernels.skipgram import Steps

_SLOTS = 8192  # in a task


def _mean_direction(replicas: Iterable[Array]) -> Array:
    mean = mean_of(replicas).astype(np.float32)
    return mean / np.maximum(np.linalg.norm(mean, axis=1, keepdims=True), 1e-20)


@dataclass(frozen=True)
class NoiseState(State):
    """The last three have a row for each cluster, and a column for each hot word and one for all cold ones."""

    adaptations: Array = merged_by(mean_of)  # how many there have been
    centroids: Array = merged_by(_mean_direction)
    noise_chance: Array = merged_by(None)  # with `noise_alias`, the alias table of p_n
    noise_alias: Array = merged_by(None)
    noise_shift: Array = merged_by(mean_of)  # log(p_noise / p_n), so that the mean gives p_n's geometric mean

    def plain(self, frequencies: Frequencies) -> Array:
        """p_noise for each column."""
        return frequencies.noise_table(self.noise_shift.shape[1] - 1)

    def set_noise(self, cluster: int, noise: Array, plain: Array) -> None:
        kernels.sampling.fill_alias_table(noise, self.noise_chance[cluster], self.noise_alias[cluster])
        self.noise_shift[cluster] = np.log(np.maximum(plain, 1e-300) / np.maximum(noise, 1e-300))

    def rebuild_tables(self, frequencies: Frequencies) -> None:
        """Make the alias tables agree with the shifts again, after a merge."""
        plain = self.plain(frequencies)
        for cluster, shift in enumerate(self.noise_shift):
            noise = plain * np.exp(-shift)
            self.set_noise(cluster, noise / noise.sum(), plain)


class PairGroup(NamedTuple):
    """Pairs whose centres lie in one cluster."""

    centres: Array
    neighbours: Array
    noise: Noise
    shift: Array  # log(p_noise / p_n) of each slot, which goes into the bias


class AdaptiveNoise(msgspec.Struct, frozen=True, kw_only=True):
    clusters: int
    every: float = 0.05  # of the run
    members: int = 32  # sampled from a cluster
    plain_share: float = 0.5
    iterations: int = 5  # of k-means, which starts from the centroids before

    def new_state(self, new: Allocate, hot: int, size: int) -> NoiseState:
        tables = (new((self.clusters, hot + 1), dtype) for dtype in ("f4", "u4", "f4"))
        return NoiseState(new((1,), "i8"), new((self.clusters, size), "f4"), *tables)

    def begin_round(self, space: Workspace[Any], u: Array, v: Array, gain: float, now: RoundContext) -> None:
        """Adapt if it is time, and find each slot's cluster. The model's logit is gain · u·v."""
        state, clusters, hot = space.state.noise, space.scratch["clusters"], space.noise.hot
        if not state.noise_chance[0].any():  # while the centroids are zero, every word is in the first cluster
            list(now.map(state.set_noise, [(0, *[state.plain(now.frequencies)] * 2)]))
        if adapting := (due := int(now.fraction_done / self.every)) > state.adaptations[0]:
            state.adaptations[0] = due
            list(now.map(self._cluster, [(state.centroids, u[:hot], due)]))
        list(now.map(_assign, ((state.centroids, u[a:b], clusters[a:b]) for a, b in spans(len(u), _SLOTS))))
        if adapting:
            arguments = (state, u[:hot], v[:hot], gain, now.frequencies)
            list(now.map(self._adapt, ((n, clusters[:hot], *arguments) for n in range(self.clusters))))

    def _cluster(self, centroids: Array, u: Array, seed: int) -> None:
        """k-means by cosine. A cluster with no members starts again from a word."""
        inverse_lengths = 1 / np.maximum(np.sqrt(np.einsum("ij,ij->i", u, u)), 1e-20)
        nearest, random = np.empty(len(u), np.uint16), np.random.default_rng(seed)
        for _ in range(self.iterations):
            empty = ~centroids.any(axis=1)
            centroids[empty] = u[words := random.integers(len(u), size=empty.sum())] * inverse_lengths[words, None]
            sums = np.zeros_like(centroids)
            for a, b in spans(len(u), 1024):
                _assign(centroids, u[a:b], nearest[a:b])
                sums += ((nearest[a:b] == np.arange(self.clusters)[:, None]) * inverse_lengths[a:b]) @ u[a:b]
            centroids[:] = sums / np.maximum(np.linalg.norm(sums, axis=1, keepdims=True), 1e-20)

    def _adapt(
        self, n: int, clusters: Array, state: NoiseState, u: Array, v: Array, gain: float, frequencies: Frequencies
    ) -> None:
        """Set the noise of cluster n."""
        noise = plain = state.plain(frequencies)
        kept = frequencies.kept(frequencies.spectrum.counts_of(np.arange(len(u))))
        if len(words := np.flatnonzero(clusters == n)):
            random = np.random.default_rng([state.adaptations[0], n])
            logits = (gain * u[random.choice(words, self.members, p=kept[words] / kept[words].sum())]) @ v.T
            logits += np.log(kept, dtype=np.float32)
            logits -= logits.max(axis=1, keepdims=True)
            odds = np.exp(logits, out=logits)
            predicted = np.append(1 / odds.sum(axis=1) @ odds / self.members, 0)
            noise = self.plain_share * plain + (1 - self.plain_share) * predicted
        state.set_noise(n, noise, plain)

    def groups(self, space: Workspace[Any], centres: Array, neighbours: Array) -> Iterator[PairGroup]:
        """Pairs can share their negatives only if they share their noise."""
        state, clusters = space.state.noise, space.scratch["clusters"][centres]
        order, bounds = np.argsort(clusters, kind="stable"), offsets_of(np.bincount(clusters))
        for cluster in np.flatnonzero(np.diff(bounds)):
            pairs, shift = order[bounds[cluster] : bounds[cluster + 1]], state.noise_shift[cluster]
            noise = Noise(state.noise_chance[cluster], state.noise_alias[cluster], space.noise.cold)
            cold = np.full(len(noise.cold), shift[-1])
            yield PairGroup(centres[pairs], neighbours[pairs], noise, np.concatenate([shift[:-1], cold]))

    def steps(
        self, space: Workspace[Any], centres: Array, neighbours: Array, key: int, k: int
    ) -> tuple["Steps", Array]:
        """With k negatives, and the shift of each of their words.

        The groups take turns. In a long run of one cluster, common contexts would drift to fit that cluster alone.
        """
        parts = []
        for number, group in enumerate(self.groups(space, centres, neighbours)):
            steps = kernels.skipgram.arrange(group.centres, group.neighbours, group.noise.sampler(key ^ number, k))
            parts.append((*steps, group.shift[steps.words], (np.arange(len(steps.live)) + 0.5) / len(steps.live)))
        *columns, times = zip(*parts, strict=True)
        order = np.argsort(np.concatenate(times), kind="stable")
        centres, words, live, shifts = (np.concatenate(column)[order] for column in columns)
        return kernels.skipgram.Steps(centres, words, live), shifts


def _assign(centroids: Array, u: Array, clusters: Array) -> None:
    for a, b in spans(len(u), 1024):
        clusters[a:b] = (u[a:b] @ centroids.T).argmax(axis=1)
