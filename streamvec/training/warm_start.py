"""`--init-from`: a new run that starts from a copy of its parent's rows, and never needs the parent again.

The two vocabularies are matched by spelling. SQLite does that on disk, as neither need fit in memory. The words that
the new corpus lacks are inherited: their rows are kept apart and never trained, and join the others in each snapshot.
"""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import asdict, dataclass, replace
from functools import partial
from itertools import repeat
from pathlib import Path

import numpy as np

from streamvec.config.training import Schedule
from streamvec.corpus.vocabulary import BATCH, Vocabulary, Words
from streamvec.errors import StreamvecError, flag
from streamvec.events import Listener, Notice, Progress
from streamvec.models.layout import State
from streamvec.models.recipes import rule_of
from streamvec.models.rule import ParentRun
from streamvec.system.arrays import Array, ArrayFile, offsets_of, spans
from streamvec.system.atomic import publishing, raise_write_error, resolved
from streamvec.training.paging.table import ParameterTable, batch_rows
from streamvec.training.planning.job import Job
from streamvec.training.randomness import key
from streamvec.training.run.checkpoints import INHERITED, WARM_START_FOLDER, Checkpoint, WarmStart, write_checkpoint
from streamvec.training.run.run import ParentFacts, RunFolder, initialize_run
from streamvec.training.run.tables import Table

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


@dataclass(frozen=True)
class TableWithInherited(ParameterTable):
    """The rows of a run's whole vocabulary. `take` is by row, and `read` by rank."""

    inherited: Table
    order: ArrayFile
    growth: float  # brings inherited rows to the size that they would have reached in training

    @property
    def words(self) -> int:
        return len(self.order)

    def read(self, start: int, stop: int) -> Array:
        return self.take(self.order.read(start, stop))

    def take(self, ids: Array) -> Array:
        trained, rows = super().words, self.rule.layout.zeros(len(ids))
        rows[ids < trained] = super().take(ids[ids < trained])
        rows[ids >= trained] = self.rule.layout.scaled(self.growth, self.inherited.take(ids[ids >= trained] - trained))
        return rows


def with_inherited(
    table: ParameterTable, start: WarmStart | None, state: State, fraction_done: float
) -> ParameterTable:
    if start is None:
        return table
    growth = table.rule.inherited_growth(_saved_state(table, start), state, fraction_done)
    return TableWithInherited(
        table.hot, table.cold, table.rule, start.inherited(), start.order_in(start.folder), growth
    )


def _saved_state(table: ParameterTable, checkpoint: Checkpoint) -> State:
    return table.rule.new_state(np.zeros, table.words).load(checkpoint.state())


def warm_start(job: Job, parent: RunFolder, progress: Listener) -> Job:
    """Create the job's run from its parent. Return the job that resumes that run."""
    _warn_of_other_words(job, parent, progress)
    last, trained = _last_checkpoint(parent), job.plan.words
    old = ParameterTable.on_disk(last.rows(), rule_of(parent.manifest.recipe))
    old = with_inherited(old, parent.warm_start(), old_state := _saved_state(old, last), 1)
    progress(Notice(f"Matching words with {parent.path}."))
    with (
        publishing(job.output) as draft,
        matched(parent, job.corpus.vocabulary, trained, draft / "matching") as matching,
    ):
        new, inherited, nonzeros = matching.totals()
        length = parent.manifest.schedule.epochs * parent.vocabulary.spectrum().tokens
        length_ratio = length / (job.settings.schedule.epochs * job.corpus.tokens)
        known = ParentRun(old.rule, old_state, length_ratio, trained, inherited, nonzeros)
        rule, factor = job.rule.warm_start(known, state := job.new_state())
        facts = ParentFacts(parent.snapshot().fingerprint, new, inherited)
        job = job.with_rule(rule, words=trained + inherited, parent=facts, parent_path=str(resolved(parent.path)))
        fill = partial(_copy_rows, job, old, factor, matching, progress)
        shape, dtype = (trained, rule.layout.width), rule.layout.dtype.str
        write_checkpoint(draft / WARM_START_FOLDER, shape, dtype, fill, state.arrays())
        last.manifest.require_unchanged(last.folder)
        job.corpus.require_unchanged()
        initialize_run(draft, job.settings)
    progress(Notice(f"{trained - new:,} old words train on, {inherited:,} are kept untrained, and {new:,} are new."))
    ours, theirs, usual = (asdict(s).items() for s in (job.settings.schedule, parent.manifest.schedule, Schedule()))
    taken = ours & theirs - usual
    if taken:
        progress(Notice(f"As in {parent.path}: {' '.join(sorted(f'{flag(name)} {value}' for name, value in taken))}."))
    return replace(job, resumed=RunFolder(job.output), parent=None)


def _warn_of_other_words(job: Job, parent: RunFolder, progress: Listener) -> None:
    old, new = (each.without_phrases() for each in (parent.manifest.corpus.tokenizer, job.corpus.manifest.tokenizer))
    if not old.has_options_of(new):
        effect = "Fewer words may match, and queries will follow the new one"
        progress(Notice(f"{parent.path} was trained with another tokenizer. {effect}.", warning=True))
    if not job.corpus.vocabulary.phrases().includes(parent.vocabulary.phrases()):
        effect = "so some will not be trained, or joined in queries"
        advice = f"To keep them, make the corpus with `streamvec phrases --init-from {parent.path}`"
        progress(Notice(f"The corpus lacks the phrases of {parent.path}, {effect}. {advice}.", warning=True))


def _last_checkpoint(parent: RunFolder) -> Checkpoint:
    too_little = "and its vectors alone are not enough to continue."
    if not (numbers := parent.checkpoints.numbers()):
        raise StreamvecError(f"{parent.path} has no checkpoint left, {too_little}")
    parent.verify_vocabulary()
    for part in (last := Checkpoint(parent.checkpoints.path(numbers[-1])), parent.snapshot(), parent.warm_start()):
        if part:
            part.verify()
    if last.manifest.position != parent.manifest.end:
        raise StreamvecError(f"{parent.path} has lost its last checkpoint, {too_little}")
    return last


def _copy_rows(
    job: Job, old: ParameterTable, factor: float, matching: Matching, progress: Listener, table: Table
) -> dict[Path, str]:
    """Fill the table of trained rows. Beside it go the inherited rows, and the run's vocabulary with its order."""
    rule, folder, trained, words, done = job.rule, table.path.parent, job.plan.words, job.settings.words, 0
    for old_rows, novelty in matching.by_new_row(batch_rows(rule)):
        WarmStart.novelty_in(folder).append(novelty)
        rows = rule.initial_rows(len(old_rows), np.random.default_rng(key(job.seed, "rows", done)))
        rows[old_rows != NO_ROW] = rule.layout.scaled(factor, old.take(old_rows[old_rows != NO_ROW]))
        table.write(done, rows)
        progress(Progress("copying rows", done := done + len(rows), words, "words"))

    vocabulary = Vocabulary.create(folder.with_name("vocabulary"))
    vocabulary.keep_phrases(job.corpus.vocabulary.phrases())
    inherited = Table.create(folder / INHERITED, (words - trained, rule.layout.width), table.dtype)
    for spellings, old_rows, new_rows in matching.by_rank(batch_rows(rule)):
        inherited.write(done - trained, rows := rule.layout.scaled(factor, old.take(old_rows[new_rows == NO_ROW])))
        new_rows[new_rows == NO_ROW] = np.arange(done, done := done + len(rows))
        vocabulary.append(spellings)
        WarmStart.order_in(folder).append(new_rows)
        progress(Progress("copying rows", done, words, "words"))
    return {}
