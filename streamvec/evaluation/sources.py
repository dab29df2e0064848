"""Runs, stores and other tools' files, all as batches of dense vectors in their own order."""

from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np

from streamvec.arrays import Array, spans
from streamvec.errors import explained
from streamvec.interchange.vector_files import read_vectors
from streamvec.run.run import Run
from streamvec.store.file import is_lmdb, verify_file
from streamvec.store.store import Store

_BATCH = 2048


class Batch(NamedTuple):
    words: list[str]
    vectors: Array


def unit(vectors: Array) -> Array:
    """An all-zero vector stays zero, and so has cosine 0 with everything."""
    lengths = np.sqrt(np.einsum("ij,ij->i", vectors, vectors, dtype=np.float64))
    return (vectors / np.where(lengths > 0, lengths, 1)[:, None]).astype(np.float32)


def read_batches(path: Path, limit: int | None = None) -> Iterator[Batch]:
    """The first `limit` words, or all."""
    with explained(f"read {path}"):
        if path.is_dir():
            yield from _run_batches(Run(path), limit)
        elif is_lmdb(path):
            verify_file(path)
            with Store(path) as store:
                yield from _batched(((word, store[word].toarray()) for word in store), limit)
        else:
            yield from _batched(((word.decode(errors="replace"), row) for word, row in read_vectors(str(path))), limit)


def _run_batches(run: Run, limit: int | None) -> Iterator[Batch]:
    snapshot = run.snapshot()
    run.verify_vocabulary()
    snapshot.verify()
    for start, stop in spans(min(limit or run.manifest.words, run.manifest.words), _BATCH):
        words = [word.decode() for word in run.vocabulary.read(start, stop).spellings()]
        yield Batch(words, snapshot.read(start, stop).to_dense(snapshot.manifest.dim))


def _batched(rows: Iterable[tuple[str, Array]], limit: int | None) -> Iterator[Batch]:
    rows = islice(rows, limit)
    while batch := list(islice(rows, _BATCH)):
        yield Batch([word for word, _ in batch], np.array([vector for _, vector in batch]))
