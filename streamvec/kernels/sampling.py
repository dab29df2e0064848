"""The random choices of training: which tokens stay, how far their windows reach, and the negatives.

Every draw is a hash of a key and a counter, so it does not depend on who makes it or when.
"""

from typing import NamedTuple

import numpy as np

from streamvec.kernels import LANES
from streamvec.kernels.compiler import Doubles, Flags, Floats, Ids, IdTable, Longs, inline, kernel


class Stream(NamedTuple):
    """The positions to train on. Each has `before` and `after` neighbours as its context, and at least one."""

    words: Ids
    before: Ids
    after: Ids


@inline
def uniforms(key: int, counter: int) -> tuple[float, float]:
    """Two numbers in [0, 1), from the SplitMix64 hash."""
    x = np.uint64(key) + np.uint64(counter + 1) * np.uint64(0x9E3779B97F4A7C15)
    x = (x ^ (x >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    x = (x ^ (x >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    x ^= x >> np.uint64(31)
    return np.uint32(x) * 2.0**-32, np.uint32(x >> np.uint64(32)) * 2.0**-32


@kernel
def subsample(
    blocks: IdTable, keys: Longs, keep: Floats, words: int, window: int, hold: int, end_of_line: int
) -> Stream:
    """Drop ids from `words` on, and each other id with probability 1 - keep[id]; the last chance is for all later ids.

    A radius is drawn from 1 to `window`, and holds for `hold` positions of a line.
    """
    kept = np.empty(blocks.size + 1, np.uint32)
    before, after = np.empty_like(kept), np.empty_like(kept)
    count, line, last = 0, 0, np.uint32(len(keep) - 1)
    for block in range(len(blocks)):
        for i in range(blocks.shape[1] + 1):
            word = blocks[block, i] if i < blocks.shape[1] else end_of_line
            if word == end_of_line:
                if count - line == 1:
                    count = line
                for first in range(line, count, hold):
                    radius = after[first]
                    for at in range(first, min(first + hold, count)):
                        before[at], after[at] = min(radius, at - line), min(radius, count - 1 - at)
                line = count
            else:
                luck, reach = uniforms(keys[block], i)
                kept[count], after[count] = word, 1 + int(reach * window)
                count += (word < words) & (luck < keep[min(np.uint32(word), last)])
    return Stream(kept[:count], before[:count], after[:count])


@kernel
def mark(words: Ids, seen: Flags) -> None:
    """Set each word's flag. One that is set already is only read, so its cache line stays with all the cores."""
    for word in words:
        if not seen[word]:
            seen[word] = 1


def deal(words: Ids) -> tuple[IdTable, Ids]:
    """Cut `words` into LANES consecutive parts, side by side. Also give the number of lanes that each step fills."""
    steps = -(-len(words) // LANES)
    filled = (np.arange(steps * LANES) < len(words)).reshape(LANES, steps)
    return np.ascontiguousarray(np.resize(words, (LANES, steps)).T), filled.sum(axis=0, dtype=np.uint32)


@kernel
def fill_alias_table(weights: Doubles, chance: Floats, alias: Ids) -> None:
    """Vose's method: bucket i gives i with probability chance[i], and otherwise alias[i]."""
    size = len(weights)
    mass = weights * (size / weights.sum())
    waiting = np.empty(size, np.uint32)  # light buckets stack up from the front, and heavy ones from the back
    light, heavy = 0, size
    for i in range(size):
        chance[i], alias[i] = 1.0, i
        if mass[i] < 1:
            waiting[light] = i
            light += 1
        else:
            heavy -= 1
            waiting[heavy] = i
    while light > 0 and heavy < size:
        taker, giver = waiting[light - 1], waiting[heavy]
        chance[taker], alias[taker] = mass[taker], giver
        mass[giver] -= 1 - mass[taker]
        if mass[giver] < 1:
            waiting[light - 1] = giver
            heavy += 1
        else:
            light -= 1


@kernel
def draw(chance: Floats, alias: Ids, key: int, columns: int, rows: int) -> IdTable:
    """A table of draws from an alias table."""
    drawn = np.empty(rows * columns, np.uint32)
    choices = np.empty(2, np.uint32)  # an index into these is six times as quick as a branch that chance decides
    for i in range(len(drawn)):
        place, luck = uniforms(key, i)
        bucket = np.uint32(place * len(chance))
        choices[0], choices[1] = alias[bucket], bucket
        drawn[i] = choices[np.uint8(luck < chance[bucket])]
    return drawn.reshape(rows, columns)
