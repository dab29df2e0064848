"""Other tools' vector files, known by their first bytes, as batches."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path
from typing import IO

import numpy as np

from streamvec.arrays import Array
from streamvec.decoding import Decoding
from streamvec.errors import StreamvecError
from streamvec.interchange.npz import read_npz
from streamvec.interchange.word2vec import LONGEST_WORD, read_rows
from streamvec.store.vectors import Batch, SparseRows, batch_words
from streamvec.streams import ZIP, open_stream, peek, seekable, source_name

_REFUSED = {
    rb"\xba\x16\x4f\x2f": "is a fastText model. Give the .vec file that fastText writes beside it.",
    rb"\x80[\x02-\x05]": "is a pickle, which is never opened here. In gensim, write it with save_word2vec_format.",
    rb"\x93NUMPY": "is a NumPy array, which has no words. Give a word2vec, GloVe, .vec or npz file.",
    rb"(?s).{16}\xde\xc0\xef\xbe": "is an LMDB file. `streamvec export` converts a store.",
}


@dataclass
class ForeignFile:
    source: str
    decoding: Decoding
    scratch: Path | None = None
    dim: int = 0  # known from the first batch on
    broken_words: int = 0

    def batches(self) -> Iterator[Batch]:
        """A word may come twice."""
        name, done = source_name(self.source), 0
        with open_stream(self.source) as stream:
            for dim, words, counts, rows in self._read(stream, name):
                self.dim = dim
                yield Batch([self._spelling(word, name, row) for row, word in enumerate(words, done + 1)], counts, rows)
                done += len(words)
        if not done:
            raise StreamvecError(f"{name} holds no vectors.")

    def _read(self, stream: IO[bytes], name: str) -> Iterator[tuple[int, list[str], Array, SparseRows]]:
        head, stream = peek(stream, 20)
        for magic, reason in _REFUSED.items():
            if re.match(magic, head):
                raise StreamvecError(f"{name} {reason}")
        if re.match(ZIP, head):
            with seekable(stream, self.scratch) as file:
                yield from read_npz(file, name)
            return
        rows = read_rows(stream, name, self.decoding)
        while first := next(rows, None):
            size = batch_words(dim := len(first[1]))
            words, vectors = zip(*chain([first], islice(rows, size - 1)), strict=True)
            yield dim, list(words), np.zeros(len(words), np.int64), SparseRows.from_dense(np.array(vectors))

    def _spelling(self, word: str, name: str, row: int) -> bytes:
        word, replaced = self.decoding.repair(word, name, row, "row", lines=False)
        self.broken_words += replaced > 0
        if not 0 < len(spelling := word.encode()) <= LONGEST_WORD:
            raise StreamvecError(f"{name}, row {row:,}: a word must have from 1 to {LONGEST_WORD:,} bytes.")
        return spelling
