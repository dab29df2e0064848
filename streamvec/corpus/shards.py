"""The text as one sequence of word ids, cut into files of equal length and read in blocks."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from streamvec.files.arrays import Array, ArrayFile
from streamvec.files.atomic import opened
from streamvec.system import machine

END_OF_LINE = 2**32 - 1
BLOCK = 4096
SHARD = 4096 * BLOCK


@dataclass(frozen=True)
class Shards:
    folder: Path
    length: int  # ids in all, line ends included
    shard_length: int

    @property
    def blocks(self) -> int:
        return -(-self.length // BLOCK)

    def file(self, number: int) -> ArrayFile:
        return ArrayFile(self.folder / f"{number:06}.npy", "<u4")

    def read_blocks(self, blocks: Array) -> Array:
        """A row of ids for each block. The corpus's last block is filled up with line ends."""
        ids = np.full((len(blocks), BLOCK), END_OF_LINE, np.uint32)
        for row, block in zip(ids, blocks.tolist(), strict=True):
            shard, start = divmod(block * BLOCK, self.shard_length)
            size = min(BLOCK, self.length - block * BLOCK)
            row[:size] = self.file(shard).read(start, start + size)
        return ids

    def request_blocks(self, blocks: Array) -> None:
        shards, starts = np.divmod(np.sort(blocks) * BLOCK, self.shard_length)
        for shard in np.unique(shards).tolist():
            file = self.file(shard)
            with opened(file.path) as descriptor:
                machine.request_reads(descriptor, ((file.offset(at), 4 * BLOCK) for at in starts[shards == shard]))
