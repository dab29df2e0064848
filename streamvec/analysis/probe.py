"""Measure one way of holding vectors. It runs as `python -m`, so that nothing else is in its memory."""

import json
import statistics
import sys
import time
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from streamvec.store.store import Store
from streamvec.system import machine

_SECONDS = 2.0  # at most, for each kind of query, once a few have run


class Served(NamedTuple):
    lookup: Callable[[str], object]
    similar: Callable[[str], object] | None


def sparse(path: str) -> Served:
    def look_up(word: str) -> object:
        vector = store[word]
        return vector.indices, vector.values

    store = Store(path)
    return Served(look_up, store.similar)


def dense(path: str) -> Served:
    """Load the vectors as most tools hold them: a float32 matrix in memory, and a dict of the words."""
    matrix = np.load(f"{path}/vectors.npy")
    with open(f"{path}/words.jsonl", encoding="utf-8") as file:
        ranks = {word: rank for rank, word in enumerate(word for line in file for word in json.loads(line))}
    lengths = np.maximum(np.sqrt(np.einsum("ij,ij->i", matrix, matrix)), 1e-30)

    def similar(word: str) -> object:
        return np.argpartition(matrix @ matrix[ranks[word]] / -lengths, min(10, len(matrix) - 1))[:11]

    return Served(lambda word: matrix[ranks[word]], similar)


def median_seconds(query: Callable[[str], object], words: Sequence[str], together: int = 1) -> float:
    """The median time of a query. Quick ones are timed `together` at once, or the clock would take most of the time."""
    times, end = [], time.perf_counter() + _SECONDS
    for start in range(0, len(words), together):
        group, began = words[start : start + together], time.perf_counter()
        for word in group:
            query(word)
        times.append((time.perf_counter() - began) / len(group))
        if len(times) >= 5 and time.perf_counter() > end:
            break
    return statistics.median(times)


def measure(serve: Callable[[str], Served], path: str, words: list[str]) -> dict[str, Any]:
    began = time.perf_counter()
    served = serve(path)
    opened = time.perf_counter()
    served.lookup(words[0])
    result = {"open_seconds": opened - began, "peak_bytes": machine.peak_memory()}
    result["private_bytes"] = machine.private_memory()
    if served.similar:
        served.similar(words[0])
        result |= {"similar_peak_bytes": machine.peak_memory(), "similar_private_bytes": machine.private_memory()}
        result["similar_seconds"] = median_seconds(served.similar, words[:200])
    median_seconds(served.lookup, words, 100)  # so that every page is mapped, as in a server that has run a while
    return result | {"lookup_seconds": median_seconds(served.lookup, words, 100)}


if __name__ == "__main__":
    print(json.dumps(measure({"sparse": sparse, "dense": dense}[sys.argv[1]], sys.argv[2], json.load(sys.stdin))))
