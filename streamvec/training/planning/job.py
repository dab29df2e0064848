"""From the options that a user gave to a `Job`, in which everything is resolved and checked. It writes nothing."""

from bisect import bisect_left
from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from streamvec.config.models import MODELS, Model, model_named
from streamvec.config.training import Resources, Schedule, TrainingOptions
from streamvec.corpus.corpus import Corpus
from streamvec.errors import StreamvecError, flag, require
from streamvec.models.frequencies import Frequencies
from streamvec.models.layout import Allocate, State
from streamvec.models.recipes import new_rule, recipe_of, rule_of
from streamvec.models.rule import Rule
from streamvec.models.sgd import RunSize, default_epochs
from streamvec.system import manifest
from streamvec.system.arrays import Array
from streamvec.system.atomic import require_replaceable, resolved
from streamvec.training.planning.budget import MemoryPlan, plan_memory
from streamvec.training.randomness import key
from streamvec.training.run.checkpoints import WARM_START_FOLDER, Position, WarmStart
from streamvec.training.run.run import RUN_FILES, CorpusFacts, RunFolder, RunManifest

# The options that a warm start may change. The others give a row its meaning.
_MAY_CHANGE = "window", "negatives", "context_lr", "clusters", "dense_start", "spelling", "spelling_weight"
_OPPOSITES = {"signed": "--non-negative", "shared_codes": "--separate-codes", "spelling": "--no-spelling"}

# From the resources that were given, those that a resumed run recorded, and a function that plans memory for so many
# workers and bytes, to the resources in effect and their plan. One machine and a cluster each have their own.
Fitted = tuple[Resources, MemoryPlan]
Planner = Callable[[int | None, int], MemoryPlan]
FitResources = Callable[[dict[str, Any], Resources | None, Planner], Fitted]


@dataclass(frozen=True)
class Job:
    corpus: Corpus
    output: Path
    settings: RunManifest  # what the run records, with the recipe of `rule`
    rule: Rule[Any]
    frequencies: Frequencies
    plan: MemoryPlan
    resumed: RunFolder | None  # the output, if it holds a run that goes on
    parent: RunFolder | None  # the run that `--init-from` names, until its rows have been copied

    def with_rule(self, rule: Rule[Any], **settings: Any) -> "Job":
        """The same job under a rule of the same layout, and with these changes to its settings."""
        return replace(
            self, rule=rule, settings=msgspec.structs.replace(self.settings, recipe=recipe_of(rule), **settings)
        )

    @property
    def seed(self) -> int:
        return self.settings.schedule.seed

    @property
    def parameter_bytes(self) -> int:
        return self.plan.words * self.rule.layout.row_bytes

    @property
    def sampled_words(self) -> Array:
        """Those whose rows the rule adjusts itself by, spread evenly over the ranks."""
        samples = min(self.rule.rounds.sampled_rows, self.plan.words)
        return ((np.arange(samples) + 0.5) * self.plan.words / samples).astype(np.uint32)

    @property
    def working_folder(self) -> Path:
        """Where the cold rows go."""
        scratch = self.settings.resources.scratch
        name = f"streamvec-{manifest.digest(ascii(resolved(self.output)))}"
        return Path(scratch, name) if scratch else self.output.absolute() / "working"

    @property
    def rotation(self) -> Position | None:
        """Where a dense start ends. Whatever is saved there or later has been rotated."""
        blocks, fraction_done = self.settings.corpus.blocks, self.settings.fraction_done
        places = range(self.settings.schedule.epochs * blocks)
        first = bisect_left(
            places, self.rule.rotation_at, key=lambda place: fraction_done(Position().advanced(place, blocks))
        )
        return Position().advanced(first, blocks) if self.rule.rotation_at else None

    def next_stop(self, position: Position) -> Position:
        """The rotation if it is still to come, and otherwise the end."""
        return rotation if (rotation := self.rotation) and position < rotation else self.settings.end

    def word_constants(self, words: Array) -> Array:
        novelty = None
        if self.settings.parent:
            novelty = np.load(WarmStart.novelty_in(self.output / WARM_START_FOLDER).path, mmap_mode="r")[words]
        return self.rule.word_constants(self.frequencies.spectrum.counts_of(words), novelty, self.frequencies)

    def new_state(self, new: Allocate = np.zeros) -> State:
        return self.rule.new_state(new, self.plan.words)

    def initialize_state(self, state: State) -> None:
        self.rule.initialize_state(state, np.random.default_rng(key(self.seed, "state")))


def resolve(corpus: Corpus, output: Path, options: TrainingOptions, fit_resources: FitResources) -> Job:
    """What was left out comes from the run that is resumed, or else from the parent run, or else from the defaults."""
    facts = CorpusFacts(corpus.fingerprint, corpus.manifest.tokenizer, corpus.tokens, corpus.shards.blocks)
    if resumed := _run_to_resume(output, options):
        _require_match(resumed, facts, options)
        parent, recorded = None, resumed.manifest
        frequencies, rule = _frequencies(corpus, recorded.schedule), rule_of(recorded.recipe)
    else:
        parent, model, schedule = resolve_new(output, options)
        frequencies, parent_lr = _frequencies(corpus, schedule), parent.manifest.recipe["lr"] if parent else None
        if "epochs" not in options.schedule and getattr(model, "rule", None) != "paper":
            schedule = replace(schedule, epochs=_epochs(frequencies, parent))
        rule = new_rule(model, RunSize(schedule.epochs, frequencies, schedule.lr, parent_lr))

    planner = partial(plan_memory, rule, frequencies, facts.blocks)
    resources, plan = fit_resources(options.resources, recorded.resources if resumed else None, planner)
    now: dict[str, Any] = {"resources": resources, "corpus_path": str(resolved(corpus.path))}
    if resumed:
        settings = msgspec.structs.replace(recorded, **now)
    else:
        chosen: dict[str, Any] = {"model": model._NAME, "options": asdict(model), "schedule": schedule}
        settings = RunManifest(corpus=facts, words=plan.words, recipe=recipe_of(rule), **now, **chosen)
    return Job(corpus, output, settings, rule, frequencies, plan, resumed, parent)


def resolve_new(output: Path, options: TrainingOptions) -> tuple[RunFolder | None, Model, Schedule]:
    """The parent, the model and the schedule of a run that is yet to begin. These need no corpus."""
    if (path := options.init_from) is None:
        return None, options.new_model(), Schedule(**options.schedule)
    require(
        not path.exists() or (path / manifest.NAME).exists(),
        f"--init-from takes the folder that train wrote, such as DIR/run in build's output. {path} is none.",
    )
    if (parent := RunFolder(path)).fraction_done < 1:
        raise StreamvecError(f"{path} is unfinished. Finish it first, with `streamvec train --resume`.")
    old = parent.manifest
    inherited = dict(old.options)
    if options.choices.keys() & {"spelling", "spelling_weight"}:  # or one of the parent's could contradict the other
        inherited |= {
            "spelling": None,
            "spelling_weight": old.options.get("spelling_weight") if options.choices.get("spelling") else None,
        }
    dense_start = options.choices.get("dense_start")
    require(
        dense_start in (None, 0, old.recipe.get("dense_start"), old.options.get("dense_start")),
        "--init-from keeps its run's dimensions, so it takes no --dense-start.",
    )
    for name, recorded in ({"model": old.model} | old.options).items():
        require(
            name in _MAY_CHANGE or options.choices.get(name, recorded) == recorded,
            f"{path} has {_option(name, recorded)}, and cannot be continued with "
            f"{_value(name, options.choices.get(name))}.",
        )
    return (
        parent,
        model_named(old.model, inherited | options.model_options),
        replace(old.schedule, **options.schedule),
    )


def _run_to_resume(output: Path, options: TrainingOptions) -> RunFolder | None:
    if manifest.is_vacant(output):
        require_replaceable(output)
        return None
    if options.resume:
        return RunFolder(output)
    if not options.force and manifest.kind_of(output) == RunManifest.KIND:
        raise StreamvecError(f"{output} already holds a run. Add --resume to continue it, or --force to replace it.")
    manifest.require_only_our_files(output, RunManifest.KIND, RUN_FILES)
    return None


def require_apart(parent: Path | None, output: Path) -> None:
    within = parent and manifest.kind_of(parent) and resolved(output).is_relative_to(resolved(parent))
    require(not within, "--init-from leaves its run as it is. Give another output.")


def _option(name: str, value: object) -> str:
    if isinstance(value, bool):
        return flag(name) if value else _OPPOSITES[name]
    return f"no {flag(name)}" if value is None else f"{flag(name)} {value}"


def _value(name: str, value: object) -> object:
    return _option(name, value) if isinstance(value, bool) else value


def _require_match(run: RunFolder, corpus: CorpusFacts, options: TrainingOptions) -> None:
    """A run is resumed only on its own corpus, and with no option that differs from those that it began with."""
    if corpus.fingerprint != run.manifest.corpus.fingerprint:
        raise StreamvecError(
            f"{run.path} was begun on another corpus. Give that corpus, or choose another output. "
            f"With --init-from {run.path}, that one trains on from it."
        )
    if (old := options.init_from) and not (
        (parent := run.manifest.parent)
        and (not old.exists() or RunFolder(old).snapshot().fingerprint == parent.snapshot)
    ):
        raise StreamvecError(f"{run.path} was not begun from {old}. Leave --init-from out, or start over with --force.")
    # An option that is newer than the run was off.
    recorded = {"spelling": False, "spelling_weight": None, "dense_start": 0} | flat_choices(run.manifest.in_effect())
    longer = f" To train on, give another output and --init-from {run.path}."
    for name, value in options.choices.items():
        require(
            name == "model" or hasattr(MODELS[run.manifest.model], name) or name in options.schedule,
            f"{flag(name)} does not apply to --model {run.manifest.model}.",
        )
        if value != recorded[name]:
            raise StreamvecError(
                f"{run.path} was begun with {_option(name, recorded[name])}, not {_value(name, value)}. "
                f"Leave the option out, or start over with --force.{longer if name == 'epochs' else ''}"
            )


def flat_choices(in_effect: dict[str, Any]) -> dict[str, Any]:
    """A run's or a store's model, options and schedule side by side, as in `TrainingOptions.choices`."""
    return {"model": in_effect.get("model")} | in_effect.get("options", {}) | in_effect.get("schedule", {})


def _epochs(frequencies: Frequencies, parent: RunFolder | None) -> int:
    """The default. A warm start takes its parent's, but not the extra passes that a small corpus got by default."""
    if parent is None:
        return default_epochs(frequencies)
    old = parent.manifest.schedule
    was_default = old.epochs == default_epochs(Frequencies(parent.vocabulary.spectrum(), old.sample))
    return Schedule.epochs if was_default else old.epochs


def _frequencies(corpus: Corpus, schedule: Schedule) -> Frequencies:
    spectrum = corpus.vocabulary.spectrum()
    words = spectrum.words_with_at_least(schedule.min_count)
    if words < 2:
        advice = "Lower --min-count, or give more text." if spectrum.words >= 2 else "Give more text."
        raise StreamvecError(
            f"Training needs two words, but {words} of the corpus's {spectrum.words:,} reach "
            f"--min-count {schedule.min_count}. {advice}"
        )
    return Frequencies(spectrum.between(0, min(words, schedule.max_vocab or words)), schedule.sample)
