"""The rows that a round trains on, in shared memory: the hot words, and then slots for the round's cold ones."""

from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise

import numpy as np

from streamvec import kernels
from streamvec.arrays import Array, spans
from streamvec.corpus.vocabulary import BATCH
from streamvec.models.base import Recipe, Slice, State
from streamvec.models.frequencies import Frequencies
from streamvec.run.tables import Table
from streamvec.training.order import key
from streamvec.training.plan import Plan
from streamvec.training.rounds import Round
from streamvec.training.text import Text
from streamvec.workers.pool import Pool


@dataclass(frozen=True)
class WorkingSet:
    """Every array is shared, so sending this to a worker copies none of them."""

    rows: Array
    constants: Array
    chance: Array  # with `alias`, the noise over the hot words and one bucket for all the cold ones
    alias: Array
    cold: Array  # the word in each spare slot
    cold_noise: Array  # cumulative

    @staticmethod
    def layout(plan: Plan, recipe: Recipe) -> list[tuple[tuple[int, ...], str]]:
        hot = [((plan.hot + 1,), "f4"), ((plan.hot + 1,), "u4")]
        spare = [((plan.spare,), "u4"), ((plan.spare,), "f8")]
        return [((plan.slots, recipe.width), "f4"), ((plan.slots, recipe.CONSTANTS), "f4"), *hot, *spare]

    @property
    def hot(self) -> int:
        return len(self.chance) - 1

    def prepare_hot(self, recipe: Recipe, frequencies: Frequencies) -> None:
        noise = np.zeros(self.hot + 1)
        for start, stop in spans(self.hot, BATCH):
            counts = frequencies.spectrum.counts_of(np.arange(start, stop))
            self.constants[start:stop] = recipe.constants(counts, frequencies)
            noise[start:stop] = frequencies.noise(counts)
        cold = frequencies.spectrum.between(self.hot, frequencies.spectrum.words)
        noise[-1] = frequencies.noise(cold.counts) @ cold.sizes
        kernels.sampling.fill_alias_table(noise, self.chance, self.alias)

    def gather(self, round: Round, table: Table, recipe: Recipe, frequencies: Frequencies, pool: Pool) -> "WorkingSet":
        """Fill spare slots for a round, and return the working set cut to those."""
        size = len(round.cold)
        filled = replace(self, cold=self.cold[:size], cold_noise=self.cold_noise[:size])
        filled.cold[:] = round.cold
        counts = frequencies.spectrum.counts_of(round.cold)
        self.constants[self.hot : self.hot + size] = recipe.constants(counts, frequencies)
        # A cold negative comes from the round's own tokens. These weights leave the noise unchanged on average.
        np.cumsum(round.occurrences * frequencies.noise(counts) / frequencies.kept(counts), out=filled.cold_noise)
        pool.run(table.gather, filled._shares(pool.size))
        return filled

    def scatter(self, table: Table, pool: Pool) -> None:
        pool.run(table.scatter, self._shares(pool.size))

    def _shares(self, workers: int) -> list[tuple[Array, Array]]:
        """The cold words' places in their table, and their rows, dealt out."""
        bounds = np.linspace(0, len(self.cold), 2 * workers + 1, dtype=int)
        return [(self.cold[a:b] - self.hot, self.rows[self.hot + a : self.hot + b]) for a, b in pairwise(bounds)]

    def slots_of(self, words: Array) -> Array:
        slots, cold = words.copy(), words >= self.hot
        slots[cold] = self.hot + np.searchsorted(self.cold, words[cold])
        return slots

    def train(
        self, recipe: Recipe, state: State, text: Text, epoch: int, blocks: Array, progress: float
    ) -> tuple[float, int]:
        """Train on a slice of the round. Return the summed loss and the number of predictions."""
        stream = text.sample(epoch, blocks)
        stream = stream._replace(words=self.slots_of(stream.words))
        noise = kernels.sampling.Noise(self.chance, self.alias, self.cold_noise)
        noise_key = key(text.seed, epoch, int(blocks[0]), "noise")
        draw = partial(kernels.sampling.draw_negatives, noise, noise_key, recipe.negatives)
        return recipe.train(Slice(self.rows, self.constants, stream, draw, progress), state)
