"""The text as training reads it, and the planning of a round: which blocks it takes, and which rows they need."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Self

import numpy as np

from streamvec import kernels
from streamvec.corpus.corpus import END_OF_LINE, Shards
from streamvec.errors import StreamvecError
from streamvec.models.layout import Allocate
from streamvec.models.rule import Sampling
from streamvec.system.arrays import Array, spans
from streamvec.system.workers.pool import Pool
from streamvec.training.planning.budget import LONGEST_SLICE, MemoryPlan
from streamvec.training.planning.job import Job
from streamvec.training.randomness import key, shuffled
from streamvec.training.run.checkpoints import Position

if TYPE_CHECKING:
    from streamvec.kernels.sampling import Stream
_SHORTEST_SLICE = 2  # blocks
_PLANNED_BLOCKS = 32  # at a time


@dataclass(frozen=True)
class CorpusSampler:
    """Blocks of the corpus, subsampled and with their windows drawn."""

    shards: Shards
    keep: Array  # the chance of each word that is subsampled, and then a 1
    words: int
    sampling: Sampling
    seed: int

    @classmethod
    def of(cls, job: Job, new: Allocate = np.zeros) -> Self:
        frequencies = job.frequencies
        subsampled = frequencies.spectrum.between(0, frequencies.subsampled_words)
        keep = new((subsampled.words + 1,), np.float32)
        keep[:-1] = np.repeat(frequencies.keep_chance(subsampled.counts).astype(np.float32), subsampled.sizes)
        keep[-1] = 1
        return cls(job.corpus.shards, keep, job.plan.words, job.rule.sampling, job.seed)

    def sample(self, epoch: int, blocks: Array) -> "Stream":
        keys = np.array([key(self.seed, epoch, block) for block in blocks.tolist()], np.int64)
        ids, window, hold = self.shards.read_blocks(blocks), self.sampling.window, self.sampling.hold
        return kernels.sampling.subsample(ids, keys, self.keep, self.words, window, hold, END_OF_LINE)

    def cold_tokens(self, blocks: Array, hot: int) -> tuple[Array, Array]:
        """The tokens beyond the first `hot` words, before subsampling, and how many each block has."""
        ids = self.shards.read_blocks(blocks)
        cold = (hot <= ids) & (ids < self.words)
        return ids.compress(cold.ravel()), cold.sum(axis=1, dtype=np.uint16)


@dataclass(frozen=True)
class Assignment:
    """The blocks up to `end` that one machine trains on. On a cluster, replicas take them in turn."""

    end: Position
    replica: int = 0
    replicas: int = 1


@dataclass(frozen=True)
class Round:
    start: Position
    end: Position
    blocks: Array
    places: range  # of those blocks in the epoch's order
    cold: Array  # the words beyond the hot ones that it needs, ascending
    occurrences: Array  # of each of those
    adjusts: bool  # whether it ends with the rule adjusting itself

    def position(self, index: int) -> Position:
        """The position in the run of one of its blocks."""
        return Position(self.start.epoch, self.places[index])

    def slices(self, workers: int, taper: bool) -> Iterator[tuple[int, int]]:
        """Spans of `blocks`. With `taper` they shrink towards the end, so that the workers finish together."""
        done, total = 0, len(self.blocks)
        while done < total:
            size = min(max((total - done * taper) // (2 * workers - 1), _SHORTEST_SLICE), LONGEST_SLICE)
            yield done, min(done + size, total)
            done += size


def plan_round(start: Position, assignment: Assignment, text: CorpusSampler, plan: MemoryPlan, sampled: Array) -> Round:
    """Take the next blocks, as many as the plan allows and as the spare slots hold the cold words of.

    `sampled` are the words whose rows the rule adjusts itself by. A round that adjusts always fetches them.
    """

    def reach(count: int) -> int:
        """The place in the epoch after `count` of this assignment's blocks."""
        return start.block + count * assignment.replicas if count < len(left) else stop

    total, every = text.shards.blocks, plan.adjust_blocks * assignment.replicas
    stop = assignment.end.block if assignment.end.epoch == start.epoch else total
    left, due = (
        range(start.block + assignment.replica, stop, assignment.replicas),
        min((start.block // every + 1) * every, stop),
    )
    blocks = shuffled(np.array(left[: plan.round_blocks]), total, text.seed, start.epoch)
    cold, occurrences = np.empty(0, np.uint32), np.empty(0, np.int64)
    text.shards.request_blocks(blocks)
    if plan.spare:
        always = sampled[sampled >= plan.hot] if reach(len(blocks)) >= due else sampled[:0]
        found = (text.cold_tokens(blocks[a:b], plan.hot) for a, b in spans(len(blocks), _PLANNED_BLOCKS))
        tokens, sizes = map(np.concatenate, zip((always, [len(always)]), *found, strict=True))
        cold, firsts, occurrences = np.unique(tokens, return_index=True, return_counts=True)
        if len(cold) > plan.spare:
            ends = np.cumsum(sizes)[1:]
            blocks = blocks[np.searchsorted(np.sort(firsts), ends) <= plan.spare]
            cold, occurrences = np.unique(tokens[: ends[len(blocks) - 1]], return_counts=True)
        occurrences[np.searchsorted(cold, always)] -= 1
    done = reach(len(blocks))
    end = start.advanced(done - start.block, total)
    occurrences = occurrences.astype(np.min_scalar_type(occurrences.max(initial=0)))  # many rounds may be kept
    return Round(start, end, blocks, left[: len(blocks)], cold, occurrences, done >= due)


def require_positions(job: Job, pool: Pool) -> None:
    """Refuse a corpus of which subsampling and the vocabulary leave no word with a context."""
    if not pool.submit(_has_positions, job).result():
        corpus, frequencies = job.corpus.manifest, job.frequencies
        advice = "Give --sample 0." if job.settings.schedule.sample else ""
        if frequencies.spectrum.tokens < corpus.tokens:
            advice += " Keep more words, with a lower --min-count or a higher --max-vocab."
        advice = advice.strip() if corpus.tokens > corpus.lines else "Give longer lines."
        raise StreamvecError(
            f"No line keeps two words to train on. Of {corpus.tokens:,} tokens on {corpus.lines:,} lines, "
            f"{frequencies.spectrum.tokens:,} are in the vocabulary and subsampling keeps about "
            f"{frequencies.kept_tokens:,.0f}. {advice}"
        )


def _has_positions(job: Job) -> bool:
    text = CorpusSampler.of(job)
    return any(len(text.sample(0, np.arange(*span)).words) for span in spans(text.shards.blocks, LONGEST_SLICE))
