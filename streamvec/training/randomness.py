"""The order of the corpus's blocks, and the keys of training's random choices. Both are computed, never stored."""

import numpy as np
import xxhash

from streamvec.system.arrays import Array


def key(*parts: object) -> int:
    return xxhash.xxh3_64_intdigest(repr(parts).encode()) >> 1


def shuffled(places: Array, size: int, seed: int) -> Array:
    """The items at these places of a permutation of range(size).

    A Feistel network permutes the next power of four, and is applied again to whatever lands beyond `size`.
    """
    bits = max((size - 1).bit_length() + 1, 2) // 2
    mask = (1 << bits) - 1
    items, pending = places.astype(np.uint64), np.arange(len(places))
    while len(pending):
        left, right = items[pending] >> bits, items[pending] & mask
        for stage in range(4):
            mixed = (right + key(seed, "order", stage)) * 0x9E3779B97F4A7C15
            mixed = (mixed ^ (mixed >> 32)) * 0xBF58476D1CE4E5B9
            left, right = right, left ^ (mixed >> (64 - bits))
        items[pending] = (left << bits) | right
        pending = pending[items[pending] >= size]
    return items.astype(np.int64)
