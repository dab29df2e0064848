"""`import`: another tool's vectors to a store."""

import errno
import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing
from itertools import chain
from pathlib import Path

import numpy as np

from streamvec import locks
from streamvec.atomic import StrPath, publishing
from streamvec.decoding import Decoding, Errors
from streamvec.errors import StreamvecError, explained, require_whole
from streamvec.events import Listener, Notice, Progress, ignore
from streamvec.interchange.foreign import ForeignFile
from streamvec.interchange.outputs import found_content, warn_of_suffix
from streamvec.store.records import Precision, require_precision
from streamvec.store.vectors import Batch
from streamvec.store.writer import Description, write_store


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
                if (batch := batch.keeping(new & wanted)).words:
                    yield batch
                progress(Progress("importing", done := done + len(batch.words), most, "words"))
                if done == most:
                    break
    except sqlite3.Error as error:
        full = error.sqlite_errorcode == sqlite3.SQLITE_FULL
        raise OSError(errno.ENOSPC if full else errno.EIO, f"in the temporary folder, {error}") from error
    if repeated:
        progress(Notice(f"Repeated words, of which the first was kept: {repeated:,}.", warning=True))
