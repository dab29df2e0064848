"""The text as training reads it, and how it is cut into rounds and slices."""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Self

import numpy as np

from streamvec import kernels
from streamvec.corpus.corpus import BLOCK, END_OF_LINE, Shards
from streamvec.errors import StreamvecError
from streamvec.models.frequencies import Frequencies
from streamvec.system.arrays import Array, ArrayFile, spans
from streamvec.training.budget import LONGEST_SLICE
from streamvec.training.job import Job
from streamvec.training.randomness import key, shuffled
from streamvec.training.run.checkpoints import Position
from streamvec.workers.pool import Pool

if TYPE_CHECKING:
    from streamvec.kernels.sampling import Stream

_SHORTEST_SLICE = 2  # blocks
_ROUNDS = 30  # in an epoch, at least


def keep_chances(frequencies: Frequencies) -> Array:
    """The chance that subsampling keeps each of the words that it may drop, and then a 1."""
    subsampled = frequencies.histogram.between(0, frequencies.subsampled_words)
    return np.append(np.repeat(frequencies.keep_chance(subsampled.counts), subsampled.sizes), 1).astype(np.float32)


@dataclass(frozen=True)
class CachedShards:
    """Shards whose blocks are copied to this machine's own disk when they are first read."""

    shards: Shards
    ids: ArrayFile  # as long as the corpus, with holes for the blocks that it lacks
    has_block: ArrayFile

    @classmethod
    def in_folder(cls, shards: Shards, folder: Path) -> Self:
        """The files are this process's alone, since another may have been killed halfway through a write."""
        folder.mkdir(parents=True, exist_ok=True)
        ids = ArrayFile(folder / f"ids-{os.getpid()}.npy", "<u4").resize(shards.blocks * BLOCK)
        return cls(shards, ids, ArrayFile(folder / f"blocks-{os.getpid()}.npy", "u1").resize(shards.blocks))

    def request_blocks(self, blocks: Array) -> None:
        """Nothing is read ahead, since most blocks will not come from the shards."""

    def read_blocks(self, blocks: Array) -> Array:
        return np.stack([self._block(block) for block in blocks.tolist()])

    def _block(self, block: int) -> Array:
        if self.has_block.read(block, block + 1)[0]:
            return self.ids.read(block * BLOCK, (block + 1) * BLOCK)
        [ids] = self.shards.read_blocks(np.array([block]))
        self.ids.write(block * BLOCK, ids)
        self.has_block.write(block, np.ones(1))
        return ids


@dataclass(frozen=True)
class CorpusSampler:
    """Blocks of the corpus, with only the hot words, subsampled and with their windows drawn."""

    shards: Shards | CachedShards
    keep: Array
    hot: int
    window: int
    hold: int
    seed: int

    @classmethod
    def of(cls, job: Job) -> Self:
        keep, config = keep_chances(job.hot_frequencies), job.config
        return cls(job.corpus.shards, keep, job.hot, config.model.window, job.needs.hold, config.schedule.seed)

    def sample(self, epoch: int, blocks: Array) -> "Stream":
        keys = np.array([key(self.seed, epoch, block) for block in blocks.tolist()], np.int64)
        ids = self.shards.read_blocks(blocks)
        return kernels.sampling.subsample(ids, keys, self.keep, self.hot, self.window, self.hold, END_OF_LINE)


@dataclass(frozen=True)
class Assignment:
    """The blocks up to `end` that one machine trains on. On a cluster, each replica has every n-th of an epoch's."""

    end: Position
    replica: int = 0
    replicas: int = 1


@dataclass(frozen=True)
class Round:
    """The blocks that are trained on between two adjustments of a stage."""

    start: Position
    end: Position
    places: range  # in the order of the corpus's blocks, which is the same in every epoch
    blocks: Array

    @classmethod
    def at(cls, start: Position, assignment: Assignment, job: Job) -> Self:
        total, replicas = job.settings.corpus.blocks, assignment.replicas
        every = min(max(total // _ROUNDS, 1), job.needs.longest_round) * replicas
        last = assignment.end.block if assignment.end.epoch == start.epoch else total
        stop = min((start.block // every + 1) * every, last)
        places = range(start.block + (assignment.replica - start.block) % replicas, stop, replicas)
        blocks = shuffled(np.array(places), total, job.config.schedule.seed)
        return cls(start, start.advanced(stop - start.block, total), places, blocks)

    def slices(self, workers: int, taper: bool) -> Iterator[tuple[Array, Position]]:
        """Each task's blocks, and the position of their middle.

        With `taper` they get fewer towards the end, so that the workers finish together.
        """
        done, total = 0, len(self.blocks)
        while done < total:
            size = min(max((total - done * taper) // (2 * workers - 1), _SHORTEST_SLICE), LONGEST_SLICE, total - done)
            yield self.blocks[done : done + size], Position(self.start.epoch, self.places[done + size // 2])
            done += size


def require_positions(job: Job, pool: Pool) -> None:
    """Refuse a corpus of which subsampling and the vocabulary leave no word with a context."""
    if not pool.submit(_has_positions, job).result():
        corpus, frequencies = job.corpus.manifest, job.hot_frequencies
        advice = "Give --sample 0." if job.config.schedule.sample else ""
        if frequencies.histogram.tokens < corpus.tokens:
            advice += " Keep more words, with a lower --min-count or a higher --max-vocab."
        raise StreamvecError(
            f"No line keeps two words to train on. Of {corpus.tokens:,} tokens on {corpus.lines:,} lines, "
            f"{frequencies.histogram.tokens:,} are in the vocabulary and subsampling keeps about "
            f"{frequencies.kept_tokens:,.0f}. {advice.strip()}"
        )


def _has_positions(job: Job) -> bool:
    text, slices = CorpusSampler.of(job), spans(job.settings.corpus.blocks, LONGEST_SLICE)
    return any(len(text.sample(0, np.arange(*span)).words) for span in slices)
