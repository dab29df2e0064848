"""`import`: another tool's vectors to a store. Its file is known by its first bytes, and read in batches."""

import errno
import os
import re
import sqlite3
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path
from typing import IO

import numpy as np

from streamvec.errors import StreamvecError, explained, require_whole
from streamvec.events import Listener, Notice, Progress, ignore
from streamvec.files import locks
from streamvec.files.arrays import Array
from streamvec.files.atomic import StrPath, publishing
from streamvec.interchange.export import found_content, warn_of_suffix
from streamvec.interchange.npz import read_npz
from streamvec.interchange.word2vec import LONGEST_WORD, read_rows
from streamvec.store.records import Precision, require_precision
from streamvec.store.vectors import Batch, SparseRows, batch_words
from streamvec.store.writer import Description, write_store
from streamvec.text.streams import ZIP, Decoding, Errors, open_stream, peek, seekable, source_name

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
        """Yield the file's words and vectors in order. Repeated words are not removed."""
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


def import_vectors(
    file: StrPath,
    output: StrPath,
    *,
    max_vocab: int | None = None,
    encoding: str = "utf-8",
    errors: Errors = "strict",
    precision: Precision = 16,
    index: bool = True,
    force: bool = False,
    progress: Listener | None = None,
) -> Path:
    """Write a store from a word2vec, GloVe, fastText .vec or npz file, plain or compressed.

    The file's order gives the ranks, and words are taken as they are. Of a repeated word, the first is kept.
    """
    output, progress = Path(output), progress or ignore
    require_precision(precision)
    if max_vocab is not None:
        require_whole("--max-vocab", max_vocab)
    warn_of_suffix(output, "`streamvec export` writes a store in other formats.", progress)
    foreign = ForeignFile(os.fspath(file), Decoding.of(encoding, errors), output.absolute().parent)
    with explained(f"write the store {output}"), locks.writing(output):
        if found_content(output) is not None and not force:
            raise StreamvecError(f"{output} exists. Add --force to replace it.")
        batches = _distinct(foreign.batches(), max_vocab, progress)
        first = next(batches)
        about = Description(foreign.dim, None, {"imported_from": ascii(Path(file).name)[1:-1]})
        with publishing(output) as draft:
            write_store(draft, chain([first], batches), about, precision, index)
    if foreign.broken_words:
        progress(Notice(f"Words with broken bytes, now U+FFFD: {foreign.broken_words:,}.", warning=True))
    return output


def _distinct(batches: Iterator[Batch], most: int | None, progress: Listener) -> Iterator[Batch]:
    done = repeated = 0
    try:
        with closing(sqlite3.connect("")) as seen:  # a temporary file, since the words need not fit in memory
            seen.execute("CREATE TABLE words (word BLOB PRIMARY KEY) WITHOUT ROWID")
            for batch in batches:
                insert = "INSERT OR IGNORE INTO words VALUES (?)"
                new = np.array([seen.execute(insert, (word,)).rowcount for word in batch.words], bool)
                wanted = np.cumsum(new) - new < (np.inf if most is None else most - done)
                repeated += int(np.sum(wanted & ~new))
                if (batch := batch.filtered(new & wanted)).words:
                    yield batch
                progress(Progress("importing", done := done + len(batch.words), most, "words"))
                if done == most:
                    break
    except sqlite3.Error as error:
        full = error.sqlite_errorcode == sqlite3.SQLITE_FULL
        raise OSError(errno.ENOSPC if full else errno.EIO, f"in the temporary folder, {error}") from error
    if repeated:
        progress(Notice(f"Repeated words, of which the first was kept: {repeated:,}.", warning=True))
