"""Runs, stores and other tools' files, all as batches of dense vectors in their own order."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import NamedTuple

import numpy as np

from streamvec.arrays import Array
from streamvec.decoding import Decoding
from streamvec.errors import StreamvecError, explained
from streamvec.interchange.foreign import ForeignFile
from streamvec.interchange.sources import Source, open_source
from streamvec.store.file import is_lmdb
from streamvec.streams import STANDARD_INPUT

_LENIENT = Decoding(errors="replace")  # a broken word is in no test set


class DenseBatch(NamedTuple):
    words: list[str]
    vectors: Array


def unit(vectors: Array) -> Array:
    """An all-zero vector stays zero, and so has cosine 0 with everything."""
    lengths = np.sqrt(np.einsum("ij,ij->i", vectors, vectors, dtype=np.float64))
    return (vectors / np.where(lengths > 0, lengths, 1)[:, None]).astype(np.float32)


class Vectors:
    """Vectors that can be read again and again, and are the same each time."""

    def __init__(self, path: Path, source: Source | ForeignFile) -> None:
        self.path, self._source, self._stamp = path, source, _stamp(path)
        self.warning = source.warning if isinstance(source, Source) else ""

    def batches(self, limit: int | None = None) -> Iterator[DenseBatch]:
        """The first `limit` words, or all."""
        with explained(f"read {self.path}"):
            for batch in self._source.batches():
                if isinstance(self._source, ForeignFile) and _stamp(self.path) != self._stamp:
                    raise StreamvecError(f"{self.path} was changed while it was being scored.")
                words = [word.decode() for word in batch.words[:limit]]
                yield DenseBatch(words, batch.rows.to_dense(self._source.dim)[:limit])
                if limit is not None and not (limit := limit - len(words)):
                    return


def is_stream(path: Path) -> bool:
    return str(path) == STANDARD_INPUT or path.is_fifo()


def _stamp(path: Path) -> tuple[int, ...]:
    return () if is_stream(path) else ((status := path.stat()).st_ino, status.st_size, status.st_mtime_ns)


@contextmanager
def open_vectors(path: Path) -> Iterator[Vectors]:
    """A file that is missing or holds no vectors is refused at once."""
    with ExitStack() as stack:
        with explained(f"read {path}"):
            ours = path.is_dir() or is_lmdb(path)
            vectors = Vectors(
                path, stack.enter_context(open_source(path)) if ours else ForeignFile(str(path), _LENIENT)
            )
        if not is_stream(path):
            list(vectors.batches(1))
        yield vectors
