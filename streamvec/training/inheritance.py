"""`--init-from`: a new run that starts from a copy of an old one's rows, and never needs the old one again."""

from pathlib import Path

import msgspec
import numpy as np

from streamvec.arrays import Array
from streamvec.atomic import publishing
from streamvec.corpus.vocabulary import Vocabulary
from streamvec.errors import StreamvecError, flag
from streamvec.events import Listener, Notice, Progress
from streamvec.models.base import Past
from streamvec.models.registry import read_recipe
from streamvec.run.checkpoints import Checkpoint, Position, write_checkpoint
from streamvec.run.folder import Parent, RunFolder, RunManifest, Schedule, seal
from streamvec.run.start import INHERITED, START, novelty_in, order_in
from streamvec.run.tables import Table
from streamvec.training.inherited import with_inherited
from streamvec.training.job import Job
from streamvec.training.matching import NONE, Matching, matched
from streamvec.training.order import key
from streamvec.training.rows import Rows, band_rows


def create_heir(job: Job, old: RunFolder, progress: Listener) -> RunFolder:
    if not old.manifest.corpus.tokenizer.has_options_of(job.corpus.manifest.tokenizer):
        effect = "Fewer words may match, and queries will follow the new one"
        progress(Notice(f"{old.path} was trained with another tokenizer. {effect}.", warning=True))
    last, recipe, trained = _last_checkpoint(old), read_recipe(old.manifest.recipe), job.plan.words
    rows = Rows.of(last.rows(), recipe.dim)
    rows = with_inherited(rows, old.start(), recipe, state := last.state(), 1)
    progress(Notice(f"Matching words with {old.path}."))
    with (
        publishing(job.output) as draft,
        matched(old, job.corpus.vocabulary, trained, draft / "matching") as matching,
    ):
        new, inherited, nonzeros = matching.totals()
        length = job.settings.schedule.epochs * job.corpus.tokens
        old_length = old.manifest.schedule.epochs * old.vocabulary.spectrum().tokens
        past = Past(recipe, state, old_length / length, trained, inherited, nonzeros)
        settings = msgspec.structs.replace(
            job.settings,
            words=trained + inherited,
            recipe=msgspec.to_builtins(job.recipe.continuing(past)),
            parent=Parent(old.snapshot().fingerprint, new, inherited),
        )
        _write_start(job, settings, past, rows, matching, draft, progress)
        last.manifest.require_unchanged(last.folder)
        job.corpus.require_unchanged()
        seal(draft, settings)
    progress(Notice(f"{trained - new:,} old words train on, {inherited:,} are kept untrained, and {new:,} are new."))
    if taken := _unusual(old.manifest.schedule) & _unusual(settings.schedule):
        progress(Notice(f"As in {old.path}: {' '.join(sorted(taken))}."))
    return RunFolder(job.output)


def _unusual(schedule: Schedule) -> set[str]:
    defaults, options = msgspec.structs.asdict(Schedule()), msgspec.structs.asdict(schedule)
    return {f"{flag(name)} {value}" for name, value in options.items() if value != defaults[name]}


def _last_checkpoint(old: RunFolder) -> Checkpoint:
    if not (numbers := old.checkpoints.numbers()):
        raise StreamvecError(f"{old.path} has no checkpoint left, and its vectors alone are not enough to continue.")
    old.verify_vocabulary()
    for part in (checkpoint := Checkpoint(old.checkpoints.path(numbers[-1])), old.snapshot(), old.start()):
        if part:
            part.verify()
    if checkpoint.manifest.position != old.manifest.end:
        raise StreamvecError(
            f"{old.path} has lost its last checkpoint, and its vectors alone are not enough to continue."
        )
    return checkpoint


def _write_start(
    job: Job, settings: RunManifest, past: Past, old: Rows, matching: Matching, run: Path, progress: Listener
) -> None:
    def carried(ids: Array) -> Array:
        return recipe.rescaled(recipe.conversion(past), old.take(ids))

    def fill(table: Table) -> dict[Path, str]:
        done = 0
        for ids, novelty in matching.by_new_row(band):
            novelty_in(table.path.parent).append(novelty)
            rows = recipe.initial_rows(len(ids), np.random.default_rng(key(job.seed, "rows", done)))
            rows[ids != NONE] = carried(ids[ids != NONE])
            table.write(done, rows)
            progress(Progress("copying rows", done := done + len(ids), settings.words, "words"))
        vocabulary, order = Vocabulary.create(run / "vocabulary"), order_in(table.path.parent)
        inherited = Table.create(table.path.with_name(INHERITED), (past.inherited, recipe.width), "<f4")
        for words, old_rows, rows in matching.by_rank(band):
            inherited.write(done - past.trained, values := carried(old_rows[rows == NONE]))
            rows[rows == NONE] = np.arange(done, done := done + len(values))
            vocabulary.append(words)
            order.append(rows)
            progress(Progress("copying rows", done, settings.words, "words"))
        return {}

    recipe, band = read_recipe(settings.recipe), band_rows(job.recipe.width, job.recipe.dim)
    recipe.inherit_state(state := job.blank_state(), past)
    write_checkpoint(run / START, (past.trained, recipe.width), fill, state, Position(), 0.0, 0)
