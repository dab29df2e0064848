"""The corpus as training sees it: shuffled blocks, subsampled."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Self

import numpy as np

from streamvec import kernels
from streamvec.arrays import Array
from streamvec.corpus.shards import END_OF_LINE, Shards
from streamvec.models.base import Recipe
from streamvec.models.frequencies import Frequencies
from streamvec.training.order import key

if TYPE_CHECKING:
    from streamvec.kernels.sampling import Stream


@dataclass(frozen=True)
class Text:
    shards: Shards
    keep: Array  # the chance of each word that is subsampled, and then a 1
    words: int
    window: int
    hold: int
    seed: int

    @classmethod
    def prepare(
        cls, shards: Shards, frequencies: Frequencies, recipe: Recipe, seed: int, allocate: Callable[..., Array]
    ) -> Self:
        subsampled = frequencies.spectrum.between(0, frequencies.subsampled_words)
        keep = allocate((subsampled.words + 1,), np.float32)
        keep[:-1] = np.repeat(frequencies.keep_chance(subsampled.counts).astype(np.float32), subsampled.sizes)
        keep[-1] = 1
        return cls(shards, keep, frequencies.spectrum.words, recipe.window, recipe.hold, seed)

    def sample(self, epoch: int, blocks: Array) -> "Stream":
        keys = np.array([key(self.seed, epoch, block) for block in blocks.tolist()], np.int64)
        ids = self.shards.read_blocks(blocks)
        return kernels.sampling.subsample(ids, keys, self.keep, self.words, self.window, self.hold, END_OF_LINE)

    def cold_tokens(self, blocks: Array, hot: int) -> tuple[Array, Array]:
        """The tokens beyond the first `hot` words, before subsampling, and how many each block has."""
        ids = self.shards.read_blocks(blocks)
        cold = (hot <= ids) & (ids < self.words)
        return ids.compress(cold.ravel()), cold.sum(axis=1, dtype=np.uint16)
