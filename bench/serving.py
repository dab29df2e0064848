"""Measure one way of serving vectors, as `footprint` does. Each way's library is imported before the clock starts."""

import json
import sys
from collections.abc import Callable
from functools import partial

import lmdb
import numpy as np

from streamvec.analysis.probe import Served, measure, median_seconds, sparse
from streamvec.store.store import Store


def keyed_vectors(mmap: str | None) -> Callable[[str], Served]:
    from gensim.models import KeyedVectors

    def serve(path: str) -> Served:
        vectors = KeyedVectors.load(path, mmap=mmap)
        return Served(vectors.get_vector, vectors.most_similar)

    return serve


def records(path: str) -> Served:
    get = lmdb.open(path, subdir=False, readonly=True, lock=False, readahead=False).begin().get
    return Served(lambda word: np.frombuffer(get(word.encode()), np.float32), None)


if __name__ == "__main__":
    kind, path, words = *sys.argv[1:], json.load(sys.stdin)
    ways = {"loaded": partial(keyed_vectors, None), "mapped": partial(keyed_vectors, "r")}
    result = measure(ways[kind]() if kind in ways else {"sparse": sparse, "records": records}[kind], path, words)
    if kind == "sparse":
        store = Store(path)
        result["bulk_seconds"] = median_seconds(lambda _: store.matrix(words), words[:50]) / len(words)
    print(json.dumps(result))
