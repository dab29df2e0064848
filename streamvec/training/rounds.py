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
class Share:
    """The blocks up to `end` that one engine trains on. Replicas take them in turn."""

    end: Position
    replica: int = 0
    replicas: int = 1


@dataclass(frozen=True)
class Round:
    start: Position
    end: Position
    blocks: Array
    places: range  # of those in the epoch
    cold: Array  # the words beyond the hot ones that it needs, ascending
    occurrences: Array  # of each of those
    adjusts: bool  # whether it ends with the model adjusting itself

    def position(self, index: int) -> Position:
        """Of one of its blocks."""
        return Position(self.start.epoch, self.places[index])

    def slices(self, workers: int, taper: bool) -> Iterator[tuple[int, int]]:
        """Spans of `blocks`. With `taper` they shrink towards the end, so that the workers finish together."""
        done, total = 0, len(self.blocks)
        while done < total:
            size = min(max((total - done * taper) // (2 * workers - 1), _SHORTEST_SLICE), LONGEST_SLICE)
            yield done, min(done + size, total)
            done += size


def plan_round(start: Position, share: Share, text: Text, plan: Plan, sampled: Array) -> Round:
    """`sampled` are the words whose rows the model adjusts itself by, whether or not they occur."""

    def reach(count: int) -> int:
        return start.block + count * share.replicas if count < len(left) else stop

    total, every = text.shards.blocks, plan.adjust_blocks * share.replicas
    stop = share.end.block if share.end.epoch == start.epoch else total
    left, due = range(start.block + share.replica, stop, share.replicas), min((start.block // every + 1) * every, stop)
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
    return Round(
        start, start.advanced(done - start.block, total), blocks, left[: len(blocks)], cold, occurrences, done >= due
    )
