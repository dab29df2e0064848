"""`--init-from`: a new run that starts from a copy of its parent's rows, and never needs the parent again.

The two vocabularies are matched by spelling. SQLite does that on disk, as neither need fit in memory. The words that
the new corpus lacks are inherited: their rows are kept apart and never trained, and join the others in each snapshot.
"""

import math
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from functools import partial
from itertools import repeat
from pathlib import Path
from typing import Any

import numpy as np

from streamvec.config.option import declared_options, filled
from streamvec.config.training import Schedule
from streamvec.corpus.vocabulary import BATCH, Vocabulary, Words
from streamvec.errors import StreamvecError, flag
from streamvec.events import Listener, Notice, Progress
from streamvec.models.catalog import rule_for
from streamvec.models.layout import RunState
from streamvec.models.model import Config
from streamvec.system import manifest
from streamvec.system.arrays import Array, offsets_of, spans
from streamvec.system.atomic import publishing, raise_write_error, resolved
from streamvec.training.exporting import all_rows
from streamvec.training.job import Job
from streamvec.training.run.checkpoints import INHERITED, WARM_START_FOLDER, ColdManifest, WarmStart, write_checkpoint
from streamvec.training.run.rows import Mapped, Part, Rows, Source
from streamvec.training.run.run import Run, initialize_run
from streamvec.training.run.tables import Table

NO_ROW = -1


class Matching:
    """A table of all words, each with its row in the old run and in the new one."""

    def __init__(self, database: sqlite3.Connection) -> None:
        self._database = database
        database.execute("PRAGMA journal_mode = OFF")
        columns = "word PRIMARY KEY, count, old_count, nonzeros, old_row, new_row"
        database.execute(f"CREATE TABLE words ({columns}) WITHOUT ROWID")

    def add_old(self, run: Run) -> None:
        snapshot, start = run.snapshot(), run.warm_start()
        insert = f"INSERT INTO words VALUES (?1, ?2, ?2, ?3, ?4, {NO_ROW})"
        for span in spans(run.manifest.words, BATCH):
            words = run.vocabulary.read(*span)
            rows = start.order_in(start.folder).read(*span) if start else np.arange(*span)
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
def matched(old: Run, new: Vocabulary, trained: int, scratch: Path) -> Iterator[Matching]:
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


def warm_start(job: Job, parent: Run, progress: Listener) -> Job:
    """Create the job's run from its parent. Return the job that resumes that run."""
    _warn_of_other_words(job, parent, progress)
    old, old_state = _last_rows(parent)
    factor, state = math.exp(-job.config.decay), job.new_state()  # so that the run ends at its parent's scale
    state.continue_from(old_state.arrays(), factor)
    progress(Notice(f"Matching words with {parent.path}."))
    with (
        publishing(job.output) as draft,
        matched(parent, job.corpus.vocabulary, job.words, draft / "matching") as matching,
    ):
        new, inherited, nonzeros = matching.totals()
        config = _with_matched_words(job, state, new, inherited, nonzeros)
        job = job.with_settings(config=config, words=job.words + inherited, parent_path=str(resolved(parent.path)))
        layout = job.rule.layout
        fill = partial(_copy_rows, job, Mapped(old, partial(layout.scaled, factor)), matching, state, progress)
        write_checkpoint(draft / WARM_START_FOLDER, (job.words, layout.width), layout.dtype.str, fill, state.arrays())
        parent.manifest.require_unchanged(parent.path)
        job.corpus.require_unchanged()
        initialize_run(draft, job.settings)
    progress(Notice(f"{job.words - new:,} old words train on, {inherited:,} are kept untrained, and {new:,} are new."))
    _tell_inherited_options(job, parent, progress)
    return job


def _with_matched_words(job: Job, state: RunState, new: int, inherited: int, nonzeros: int) -> Config[Any]:
    """The inherited words keep their `nonzeros`, so the trained ones get the rest of what --sparsity allows."""
    config = job.config
    assert config.parent
    sparsity = config.sparsity
    if sparsity is not None:
        density = ((1 - sparsity) * (job.words + inherited) - nonzeros / config.model.dim) / job.words
        sparsity = float(1 - np.clip(density, (1 - sparsity) / 2, max(1 - sparsity, 0.5)))
    threshold = float(np.atleast_2d(getattr(state.model, "thresholds", 0))[-1].max())
    parent = replace(config.parent, new_words=new, inherited_words=inherited, sparsity=sparsity, threshold=threshold)
    return replace(config, parent=parent)


def _tell_inherited_options(job: Job, parent: Run, progress: Listener) -> None:
    old, usual = parent.manifest.config, filled(Schedule())
    names = [name for name in declared_options(Schedule) if name in old.given or getattr(usual, name) is not None]
    values = {name: getattr(old.schedule, name) for name in sorted(names)}
    taken = [
        f"{flag(name)} {value}"
        for name, value in values.items()
        if value == getattr(job.config.schedule, name) and value != getattr(usual, name)
    ]
    if taken:
        progress(Notice(f"As in {parent.path}: {' '.join(taken)}."))


def _warn_of_other_words(job: Job, parent: Run, progress: Listener) -> None:
    old, new = (each.without_phrases() for each in (parent.manifest.corpus.tokenizer, job.corpus.manifest.tokenizer))
    if not old.has_options_of(new):
        effect = "Fewer words may match, and queries will follow the new one"
        progress(Notice(f"{parent.path} was trained with another tokenizer. {effect}.", warning=True))
    if not job.corpus.vocabulary.phrases().includes(parent.vocabulary.phrases()):
        effect = "so some will not be trained, or joined in queries"
        advice = f"To keep them, make the corpus with `streamvec phrases --init-from {parent.path}`"
        progress(Notice(f"The corpus lacks the phrases of {parent.path}, {effect}. {advice}.", warning=True))


def _last_rows(parent: Run) -> tuple[Rows, RunState]:
    """The rows of all the parent's words, and its state."""
    config, numbers, start = parent.manifest.config, parent.checkpoints.numbers(), parent.warm_start()
    too_little = "and its vectors alone are not enough to continue."
    if not numbers:
        raise StreamvecError(f"{parent.path} has no checkpoint left, {too_little}")
    parent.verify_vocabulary()
    last = parent.checkpoint(numbers[-1])
    last.verify()
    parent.snapshot().verify()
    if start:
        start.verify()
    if last.manifest.position != parent.manifest.end:
        raise StreamvecError(f"{parent.path} has lost its last checkpoint, {too_little}")
    rule, hot = rule_for(config), parent.manifest.hot_words
    parts = [last.hot_rows(hot)]
    if hot < parent.manifest.trained_words:
        if not (parent.cold_folder / manifest.NAME).exists():
            raise StreamvecError(f"{parent.path} has lost the rows of its cold words, {too_little}")
        manifest.verify_files(parent.cold_folder, ColdManifest.read(parent.cold_folder).files)
        cold = Table.open(parent.cold_folder / "rows")
        parts.append(Part(cold, cold.shape[0]))
    state = RunState(rule.new_state(np.zeros, hot), np.zeros(hot, np.uint8)).load(last.state())
    return all_rows(rule, parts, state, start, 1), state


def _copy_rows(
    job: Job, old: Source, matching: Matching, state: RunState, progress: Listener, table: Table
) -> dict[Path, str]:
    """Fill the table of trained rows. Beside it go the inherited rows, and the run's vocabulary with its order."""
    layout, folder, words, done = job.rule.layout, table.path.parent, job.settings.words, 0
    for old_rows, novelty in matching.by_new_row(job.batch_rows):
        rows = layout.zeros(len(old_rows))
        rows[old_rows != NO_ROW] = old.take(old_rows[old_rows != NO_ROW])
        has_row, hot = np.asarray(rows.any(axis=1)), state.trained[done : done + len(rows)]
        hot[:] = has_row[: len(hot)]
        WarmStart.novelty_in(folder).append(np.where(has_row, novelty, 1))
        table.write(done, rows)
        done += len(rows)
        progress(Progress("copying rows", done, words, "words"))

    vocabulary = Vocabulary.create(folder.with_name("vocabulary"))
    vocabulary.keep_phrases(job.corpus.vocabulary.phrases())
    inherited = Table.create(folder / INHERITED, (words - job.words, layout.width), table.dtype)
    for spellings, old_rows, new_rows in matching.by_rank(job.batch_rows):
        rows = old.take(old_rows[new_rows == NO_ROW])
        inherited.write(done - job.words, rows)
        new_rows[new_rows == NO_ROW] = np.arange(done, done + len(rows))
        vocabulary.append(spellings)
        WarmStart.order_in(folder).append(new_rows)
        done += len(rows)
        progress(Progress("copying rows", done, words, "words"))
    return {}
