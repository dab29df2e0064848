"""`import`: another tool's vectors to a store. Its file is known by its first bytes, and read in batches."""

import errno
import os
import re
import sqlite3
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import IO, Any

import numpy as np

from streamvec.errors import StreamvecError, explained, require, require_whole
from streamvec.events import Listener, Notice, Progress, default_listener
from streamvec.store.records import Precision, require_precision
from streamvec.store.vectors import Batch, SparseRows, batch_words
from streamvec.store.writer import Description, write_store
from streamvec.system import locks
from streamvec.system.arrays import Array
from streamvec.system.atomic import StrPath, publishing
from streamvec.text.streams import ZIP, Decoding, Errors, open_stream, peek, seekable, source_name
from streamvec.vectors.export import found_content, require_store_name
from streamvec.vectors.frames import PARQUET, read_parquet
from streamvec.vectors.npz import read_npz
from streamvec.vectors.ranking import peek_ranked
from streamvec.vectors.word2vec import LONGEST_WORD, read_rows

_REFUSED = {
    # Older ones have no magic number, and start with small integers: dim, ws, epoch and so on, up to loss and model.
    rb"(?s)\xba\x16\x4f\x2f|(..\0\0){6}[\1-\4]\0\0\0[\1-\3]\0\0\0": (
        "is a fastText model. Give the .vec file that fastText writes beside it."
    ),
    rb"\x80[\x02-\x05]": "is a pickle, which is never opened here. In gensim, write it with save_word2vec_format.",
    rb"\x93NUMPY": "is a NumPy array, which has no words. Give a word2vec, GloVe, .vec or npz file.",
    rb"(?s).{16}\xde\xc0\xef\xbe": "is an LMDB file. `streamvec export` converts a store.",
}


@dataclass
class ForeignFile:
    source: str
    decoding: Decoding
    scratch: Path | None = None
    skip_bad_rows: bool | None = None  # None for a command that has no such option
    dim: int = 0  # known from the first batch on
    broken_words: int = 0
    bad_rows: int = 0
    first_fault: str = ""

    def batches(self) -> Iterator[Batch]:
        """Yield the file's words and vectors in order. Repeated words are not removed."""
        name, done = source_name(self.source), 0
        with open_stream(self.source) as stream:
            for dim, words, counts, rows in self._read(stream, name):
                self.dim = dim
                finite = np.bincount(rows.row_numbers()[~np.isfinite(rows.values)], minlength=len(words)) == 0
                numbers = range(done + self.bad_rows + 1, 2**62)
                spellings = list(map(partial(self._spelling, name), words, finite.tolist(), numbers))
                if all(spellings):
                    yield Batch(spellings, counts, rows)
                elif any(spellings):
                    yield Batch(spellings, counts, rows).filtered(np.array(list(map(bool, spellings))))
                done += sum(map(bool, spellings))
        if self.bad_rows > done > 0:  # as when the first row, which gives the dimensions, is the bad one
            raise StreamvecError(f"Most rows of {name} cannot be read. The first: {self.first_fault}")
        if not done:
            raise StreamvecError(f"{name} holds no vectors. {self.first_fault}".strip())

    def _read(self, stream: IO[bytes], name: str) -> Iterator[tuple[int, list[str], Array, SparseRows]]:
        head, stream = peek(stream, 32)
        for magic, reason in _REFUSED.items():
            if re.match(magic, head):
                raise StreamvecError(f"{name} {reason}")
        for magic, read in ((ZIP, read_npz), (PARQUET, read_parquet)):
            if re.match(magic, head):
                with seekable(stream, self.scratch) as file:
                    yield from read(file, name)
                return
        rows = (row for row in read_rows(stream, name, self.decoding) if not row.fault or self._skip(row.fault))
        while first := next(rows, None):
            dim = len(first.vector)
            words, vectors, _, counts = zip(first, *islice(rows, batch_words(dim) - 1), strict=True)
            yield dim, list(words), np.array(counts, np.int64), SparseRows.from_dense(np.array(vectors))

    def _spelling(self, name: str, word: str, is_finite: bool, row: int) -> bytes:
        """The word of a row, or nothing if the row is skipped."""
        try:
            word, replaced = self.decoding.repair(word, name, row, "row", lines=False)
        except StreamvecError as error:
            return self._skip(str(error))
        spelling = word.encode()
        if not 0 < len(spelling) <= LONGEST_WORD:
            return self._skip(f"{name}, row {row:,}: a word must have from 1 to {LONGEST_WORD:,} bytes.")
        if not is_finite:
            return self._skip(f"{name}, row {row:,}: {word[:60]!r} has a value that is not a finite number.")
        self.broken_words += replaced > 0
        return spelling

    def _skip(self, fault: str) -> bytes:
        if not self.skip_bad_rows:
            command = "`streamvec import --skip-bad-rows`" if self.skip_bad_rows is None else "--skip-bad-rows"
            raise StreamvecError(f"{fault} {command} leaves such rows out.") from None
        self.bad_rows, self.first_fault = self.bad_rows + 1, self.first_fault or fault
        return b""

    def warn(self, progress: Listener) -> None:
        """Say what reading has changed or left out."""
        if self.broken_words:
            progress(Notice(f"Words with broken bytes, now U+FFFD: {self.broken_words:,}.", warning=True))
        if self.bad_rows:
            progress(Notice(f"Bad rows skipped: {self.bad_rows:,}. The first: {self.first_fault}", warning=True))


def import_vectors(
    file: StrPath,
    output: StrPath,
    *,
    max_vocab: int | None = None,
    encoding: str = "utf-8",
    errors: Errors = "strict",
    skip_bad_rows: bool = False,
    precision: Precision = 16,
    index: bool = True,
    force: bool = False,
    progress: Listener | None = None,
) -> Path:
    """Write a store from a word2vec, GloVe, fastText .vec, CSV, TSV, Parquet or npz file, plain or compressed.

    The file's order is taken for that of frequency, unless it is sorted. Words are taken as they are, and of a
    repeated word the first is kept.
    """
    output, progress = Path(output), progress or default_listener
    require_precision(precision)
    if max_vocab is not None:
        require_whole("--max-vocab", max_vocab)
    require_store_name(output)
    foreign = ForeignFile(os.fspath(file), Decoding.of(encoding, errors), output.absolute().parent, bool(skip_bad_rows))
    with explained(f"write the store {output}"), locks.writing(output):
        if found_content(output) is not None and not force:
            raise StreamvecError(f"{output} exists. Add --force to replace it.")
        batches, provenance = words_to_keep(foreign.batches(), foreign.source, max_vocab, "importing", progress)
        first = next(batches)
        about = Description(foreign.dim, None, {"imported_from": ascii(Path(file).name)[1:-1]} | provenance)
        with publishing(output) as draft:
            write_store(draft, chain([first], batches), about, precision, index)
    foreign.warn(progress)
    if len(first.rows.values) > 0.9 * len(first.words) * foreign.dim:
        progress(Notice("These vectors are dense. `streamvec sparsify` makes sparse ones with readable dimensions."))
    return output


def words_to_keep(
    batches: Iterator[Batch], source: str, max_vocab: int | None, stage: str, progress: Listener
) -> tuple[Iterator[Batch], dict[str, Any]]:
    """The batches for a new store, and what its provenance must say of their order. The first are read at once."""
    is_ranked, batches = peek_ranked(_distinct(batches, max_vocab, stage, progress))
    if is_ranked:
        return batches, {}
    cause = f"{source_name(source)} is not in order of frequency"
    require(max_vocab is None, f"{cause}, so --max-vocab cannot tell the most frequent words. Leave it out.")
    progress(Notice(f"{cause}, so its first words are not taken for the most frequent."))
    return batches, {"ranked": False}


def _distinct(batches: Iterator[Batch], most: int | None, stage: str, progress: Listener) -> Iterator[Batch]:
    """The first `most` words that are no repeats."""
    done = repeated = 0
    try:
        with closing(sqlite3.connect("")) as seen:  # a temporary file, since the words need not fit in memory
            seen.execute("CREATE TABLE words (word BLOB PRIMARY KEY) WITHOUT ROWID")
            for batch in batches:
                insert = "INSERT OR IGNORE INTO words VALUES (?)"
                new = np.array([seen.execute(insert, (word,)).rowcount for word in batch.words], bool)
                wanted = np.cumsum(new) - new < (np.inf if most is None else most - done)
                repeated += int(np.sum(wanted & ~new))
                kept = batch.filtered(new & wanted)
                if kept.words:
                    yield kept
                done += len(kept.words)
                progress(Progress(stage, done, most, "words"))
                if done == most:
                    break
    except sqlite3.Error as error:
        full = error.sqlite_errorcode == sqlite3.SQLITE_FULL
        raise OSError(errno.ENOSPC if full else errno.EIO, f"in the temporary folder, {error}") from error
    if repeated:
        progress(Notice(f"Repeated words, of which the first was kept: {repeated:,}.", warning=True))
