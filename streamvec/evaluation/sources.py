"""Runs, stores and other tools' files, all as batches of dense vectors in their own order."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from streamvec.arrays import Array
from streamvec.decoding import Decoding
from streamvec.errors import explained
from streamvec.interchange.foreign import ForeignFile
from streamvec.interchange.sources import open_source
from streamvec.store.file import is_lmdb

_LENIENT = Decoding(errors="replace")  # a broken word is in no test set


class DenseBatch(NamedTuple):
    words: list[str]
    vectors: Array


def unit(vectors: Array) -> Array:
    """An all-zero vector stays zero, and so has cosine 0 with everything."""
    lengths = np.sqrt(np.einsum("ij,ij->i", vectors, vectors, dtype=np.float64))
    return (vectors / np.where(lengths > 0, lengths, 1)[:, None]).astype(np.float32)


def read_dense(path: Path, limit: int | None = None) -> Iterator[DenseBatch]:
    """The first `limit` words, or all."""
    with explained(f"read {path}"):
        source = open_source(path) if path.is_dir() or is_lmdb(path) else ForeignFile(str(path), _LENIENT)
        for batch in source.batches():
            words = [word.decode() for word in batch.words[:limit]]
            yield DenseBatch(words, batch.rows.to_dense(source.dim)[:limit])
            if limit is not None and not (limit := limit - len(words)):
                return
