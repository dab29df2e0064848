"""Planning a round: which blocks it takes, and which rows they need."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from streamvec.arrays import Array, spans
from streamvec.run.checkpoints import Position
from streamvec.training.order import shuffled
from streamvec.training.plan import LONGEST_SLICE, Plan
from streamvec.training.text import Text

_SHORTEST_SLICE = 2  # blocks
_PLANNED_BLOCKS = 32  # at a time


@dataclass(frozen=True)
class Round:
    start: Position
    end: Position
    blocks: Array
    cold: Array  # the words beyond the hot ones that it needs, ascending
    occurrences: Array  # of each of those
    adjusts: bool  # whether it ends with the model adjusting itself

    def slices(self, workers: int, taper: bool) -> Iterator[tuple[int, int]]:
        """Places in `blocks`. With `taper` they shrink towards the end, so that the workers finish together."""
        done, total = 0, len(self.blocks)
        while done < total:
            size = min(max((total - done * taper) // (2 * workers - 1), _SHORTEST_SLICE), LONGEST_SLICE)
            yield done, min(done + size, total)
            done += size


def plan_round(start: Position, text: Text, plan: Plan, sampled: Array) -> Round:
    """`sampled` are the words whose rows the model adjusts itself by, whether or not they occur."""
    total = text.shards.blocks
    due = min((start.block // plan.adjust_blocks + 1) * plan.adjust_blocks, total)
    blocks = shuffled(
        np.arange(start.block, min(start.block + plan.round_blocks, total)), total, text.seed, start.epoch
    )
    cold, occurrences = np.empty(0, np.uint32), np.empty(0, np.int64)
    text.shards.request_blocks(blocks)
    if plan.spare:
        always = sampled[sampled >= plan.hot] if start.block + len(blocks) >= due else sampled[:0]
        found = (text.cold_tokens(blocks[a:b], plan.hot) for a, b in spans(len(blocks), _PLANNED_BLOCKS))
        tokens, sizes = map(np.concatenate, zip((always, [len(always)]), *found, strict=True))
        cold, firsts, occurrences = np.unique(tokens, return_index=True, return_counts=True)
        if len(cold) > plan.spare:
            ends = np.cumsum(sizes)[1:]
            blocks = blocks[np.searchsorted(np.sort(firsts), ends) <= plan.spare]
            cold, occurrences = np.unique(tokens[: ends[len(blocks) - 1]], return_counts=True)
        occurrences[np.searchsorted(cold, always)] -= 1
    done = start.block + len(blocks)
    end = Position(start.epoch, done) if done < total else Position(start.epoch + 1, 0)
    return Round(start, end, blocks, cold, occurrences, done >= due)
