"""The corpus as training sees it: shuffled blocks, subsampled."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from streamvec import kernels
from streamvec.arrays import Array
from streamvec.corpus.shards import END_OF_LINE, Shards
from streamvec.training.order import key

if TYPE_CHECKING:
    from streamvec.kernels.sampling import Stream


@dataclass(frozen=True)
class Text:
    shards: Shards
    keep: Array  # the chance of each word that is subsampled, and then a 1
    words: int
    window: int
    seed: int

    def sample(self, epoch: int, blocks: Array) -> "Stream":
        """The same whenever it is asked for, so planning a round need not keep it for training."""
        keys = np.array([key(self.seed, epoch, block) for block in blocks.tolist()], np.int64)
        ids = self.shards.read_blocks(blocks)
        return kernels.sampling.subsample(ids, keys, self.keep, self.words, self.window, END_OF_LINE)

    def count_positions(self, epoch: int, blocks: Array) -> int:
        return len(self.sample(epoch, blocks).words)

    def cold_tokens(self, epoch: int, blocks: Array, hot: int) -> list[Array]:
        """Each block's tokens beyond the first `hot` words."""
        self.shards.request_blocks(blocks)
        sampled = (self.sample(epoch, block).words for block in blocks[:, None])
        return [words[words >= hot] for words in sampled]
