"""An old run's words and a new corpus's, matched by spelling. SQLite does it on disk, as neither need fit in memory."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from itertools import repeat
from pathlib import Path

import numpy as np

from streamvec.corpus.vocabulary import BATCH, Vocabulary, Words
from streamvec.files.arrays import Array, offsets_of, spans
from streamvec.files.atomic import raise_write_error
from streamvec.run.run import RunFolder

NO_ROW = -1


class Matching:
    """A table of all words, each with its row in the old run and in the new one."""

    def __init__(self, database: sqlite3.Connection) -> None:
        self._database = database
        database.execute("PRAGMA journal_mode = OFF")
        columns = "word PRIMARY KEY, count, old_count, nonzeros, old_row, new_row"
        database.execute(f"CREATE TABLE words ({columns}) WITHOUT ROWID")

    def add_old(self, run: RunFolder) -> None:
        snapshot, start = run.snapshot(), run.warm_start()
        insert = f"INSERT INTO words VALUES (?1, ?2, ?2, ?3, ?4, {NO_ROW})"
        for span in spans(run.manifest.words, BATCH):
            words, rows = (
                run.vocabulary.read(*span),
                start.order_in(start.folder).read(*span) if start else np.arange(*span),
            )
            columns = words.spellings(), words.counts.tolist(), snapshot.sizes(*span).tolist(), rows.tolist()
            self._database.executemany(insert, zip(*columns, strict=True))

    def add_new(self, vocabulary: Vocabulary, trained: int) -> None:
        """Of the words beyond the first `trained`, only the old ones' counts matter."""
        upsert = (
            f"INSERT INTO words VALUES (?1, ?2, 0, 0, {NO_ROW}, ?3) "
            "ON CONFLICT (word) DO UPDATE SET count = count + ?2, new_row = ?3"
        )
        update = "UPDATE words SET count = count + ?2, new_row = ?3 WHERE word = ?1"
        for statement, first, last in ((upsert, 0, trained), (update, trained, len(vocabulary))):
            for span in spans(last, BATCH, first):
                words, rows = vocabulary.read(*span), range(*span) if statement == upsert else repeat(NO_ROW)
                self._database.executemany(statement, zip(words.spellings(), words.counts.tolist(), rows, strict=False))

    def totals(self) -> tuple[int, int, int]:
        """The new words; the inherited ones, which are not trained; and the non-zeros of those."""
        query = (
            f"SELECT sum(old_row = {NO_ROW}), sum(new_row = {NO_ROW}), sum(nonzeros * (new_row = {NO_ROW})) FROM words"
        )
        return self._database.execute(query).fetchone()

    def by_rank(self, size: int) -> Iterator[tuple[Words, Array, Array]]:
        """All words by their combined count, with their old rows and their new ones."""
        found = self._database.execute("SELECT word, count, old_row, new_row FROM words ORDER BY count DESC, word")
        while batch := found.fetchmany(size):
            words, counts, old, new = zip(*batch, strict=True)
            text, offsets = np.frombuffer(b"".join(words), np.uint8), offsets_of(np.array(list(map(len, words))))
            yield Words(text, offsets, np.array(counts)), np.array(old), np.array(new)

    def by_new_row(self, size: int) -> Iterator[tuple[Array, Array]]:
        """The trained words' old rows, and the new corpus's share of their counts."""
        query = f"SELECT old_row, count, old_count FROM words WHERE new_row != {NO_ROW} ORDER BY new_row"
        found = self._database.execute(query)
        while batch := found.fetchmany(size):
            rows, counts, old_counts = np.array(batch).T
            yield rows, 1 - old_counts / counts


@contextmanager
def matched(old: RunFolder, new: Vocabulary, trained: int, scratch: Path) -> Iterator[Matching]:
    scratch.parent.mkdir(exist_ok=True)
    try:
        with closing(sqlite3.connect(scratch)) as database:
            matching = Matching(database)
            matching.add_old(old)
            matching.add_new(new, trained)
            yield matching
    except sqlite3.Error as error:
        raise_write_error(scratch, error)
    finally:
        scratch.unlink(missing_ok=True)
