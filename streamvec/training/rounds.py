"""Planning a round: which blocks it takes, and which rows they need."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain

import numpy as np

from streamvec.arrays import Array, offsets_of, spans
from streamvec.run.checkpoints import Position
from streamvec.training.order import shuffled
from streamvec.training.plan import LONGEST_SLICE, Plan
from streamvec.training.text import Text
from streamvec.workers.pool import Pool

_SHORTEST_SLICE = 2  # blocks


@dataclass(frozen=True)
class Round:
    start: Position
    end: Position
    blocks: Array
    cold: Array  # the words beyond the hot ones that it needs, ascending
    occurrences: Array  # of each of those

    def slices(self, workers: int) -> Iterator[tuple[int, int]]:
        """Places in `blocks`. Slices shrink towards the end, so that the workers finish together."""
        done, total = 0, len(self.blocks)
        while done < total:
            size = min(max((total - done) // (2 * workers - 1), _SHORTEST_SLICE), LONGEST_SLICE)
            yield done, min(done + size, total)
            done += size


def plan_round(start: Position, text: Text, plan: Plan, sampled: Array, pool: Pool) -> Round:
    """`sampled` are the words whose rows the model wants to see, whether or not they occur."""
    total = text.shards.blocks
    places = np.arange(start.block, min(start.block + plan.round_blocks, total))
    blocks = shuffled(places, total, text.seed, start.epoch)
    cold, occurrences = np.empty(0, np.uint32), np.empty(0, np.int64)
    if plan.spare:
        jobs = ((start.epoch, blocks[first:last], plan.hot) for first, last in spans(len(blocks), 2 * LONGEST_SLICE))
        always = sampled[sampled >= plan.hot]
        needs = [always, *chain.from_iterable(pool.map(text.cold_tokens, jobs))]
        tokens, ends = np.concatenate(needs), offsets_of(np.array([len(need) for need in needs]))[2:]
        arrivals = np.sort(np.unique(tokens, return_index=True)[1])
        blocks = blocks[np.searchsorted(arrivals, ends) <= plan.spare]
        cold, occurrences = np.unique(tokens[: ends[len(blocks) - 1]], return_counts=True)
        occurrences[np.searchsorted(cold, always)] -= 1
    done = start.block + len(blocks)
    end = Position(start.epoch, done) if done < total else Position(start.epoch + 1, 0)
    return Round(start, end, blocks, cold, occurrences)
