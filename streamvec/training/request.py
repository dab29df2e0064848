"""From the options that a user gave to a run's `Config`. It reads the corpus's counts, and writes nothing.

What was left out comes from the run that is resumed, or else from the run that is continued, or else from the defaults.
"""

import math
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

from streamvec.config.option import declared_options, filled, given, plain
from streamvec.config.training import EPOCHS, Resources, Schedule
from streamvec.corpus.corpus import Corpus
from streamvec.errors import StreamvecError, flag, require
from streamvec.models.catalog import MODELS, rule_class, rule_for
from streamvec.models.frequencies import Frequencies
from streamvec.models.model import LEAST_SIZE, Config, Model, Parent, RunSize
from streamvec.system import manifest
from streamvec.system.atomic import StrPath
from streamvec.training.run.run import Run

STEPS = "lr", "context_lr"
BY_SIZE = "dim", "sparsity", "dense_start", "epochs"  # whose defaults follow the size of the text
_ENOUGH_POSITIONS, _MOST_EPOCHS = 24e6, 30
# The options that a warm start may change. The others give a row its meaning.
_MAY_CHANGE = "window", "negatives", "context_lr", "clusters", "dense_start", "spelling", "spelling_weight"
_KEPT_IF_GIVEN = *STEPS, "epochs", "hot_words"  # by a warm start. Their defaults depend on the text or the machine.


@dataclass(frozen=True)
class Request:
    """What the user gave, checked as far as it can be without a corpus. None stands for what was left out."""

    model: str | None
    model_options: dict[str, Any]  # the model may not be known until the run that is resumed has been read
    schedule: Schedule
    resources: Resources
    init_from: Path | None
    dask: str | None
    resume: bool
    force: bool

    @classmethod
    def of(
        cls,
        model: Model | str | None = None,
        init_from: StrPath | None = None,
        dask: str | None = None,
        resume: bool = False,
        force: bool = False,
        **options: Any,
    ) -> Self:
        require(not (resume and force), "--resume continues a run and --force replaces it. Give only one of them.")
        require(isinstance(model, Model | str | None), f"The model must be such as SparseCBOW(), not {model!r}.")
        schedule = Schedule(**{name: options.pop(name, None) for name in declared_options(Schedule)})
        resources = Resources(**{name: options.pop(name, None) for name in declared_options(Resources)})
        require(dask is not None or resources.merges is None, "--merges applies only with --dask.")
        options = {name: plain(value) for name, value in options.items() if value is not None}
        if isinstance(model, Model):
            options = given(model) | options
            model = model.NAME
        parent = None if init_from is None else manifest.part_of_build(Path(init_from), "run")
        return cls(model, options, schedule, resources, parent, dask, resume, force)

    @property
    def choices(self) -> dict[str, Any]:
        """All that was given and decides the vectors, by name."""
        return ({"model": self.model} if self.model else {}) | self.model_options | given(self.schedule)

    def parent_and_model(self) -> tuple[Run | None, Model]:
        """The run that a new one continues, and its model as far as that is known without a corpus."""
        parent = self._parent()
        if parent:
            return parent, self._continued_model(parent)
        model = _model_named(self.model or next(iter(MODELS)), self.model_options)
        filled(model, RunSize(EPOCHS, positions=math.inf))  # which refuses an option that a default contradicts
        return None, model

    def _parent(self) -> Run | None:
        path = self.init_from
        if path is None:
            return None
        require(
            not path.exists() or (path / manifest.NAME).exists(),
            f"--init-from takes the folder that train wrote, such as DIR/run in build's output. {path} is none.",
        )
        parent = Run(path)
        if parent.progress < 1:
            raise StreamvecError(f"{path} is unfinished. Finish it first, with `streamvec train --resume`.")
        return parent

    def _continued_model(self, parent: Run) -> Model:
        old, options = parent.manifest.config, self.model_options
        require(
            options.get("dense_start", 0) in (0, old.dense_start) or bool(old.parent and old.began_dense),
            "--init-from keeps its run's dimensions, so it takes no --dense-start.",
        )
        inherited = _inherited(vars(old.model), old)
        for name, recorded in ({"model": old.model.NAME} | inherited).items():
            value = self.choices.get(name, recorded)
            if value != recorded and name not in _MAY_CHANGE:
                had, wanted = _difference(old.model, name, recorded, value)
                require(False, f"{parent.path} has {had}, and cannot be continued with {wanted}.")
        if "spelling_weight" in options:
            inherited["spelling"] = None
        if options.get("spelling") is False:
            inherited["spelling_weight"] = None
        no_dense_start = {"dense_start": 0.0} if "dense_start" in inherited else {}
        return _model_named(old.model.NAME, inherited | options | no_dense_start)

    def new_config(self, corpus: Corpus) -> tuple[Config[Any], Frequencies, Run | None]:
        """Every option has its value but `hot_words`, which the budget may decide. Also return any parent."""
        parent, model = self.parent_and_model()
        old = parent.manifest.config if parent else None
        chosen = set(self.choices) | (set(old.given) & set(_KEPT_IF_GIVEN) if old else set())
        inherited = _inherited(vars(old.schedule), old) if old else {}
        schedule = filled(Schedule(**inherited | given(self.schedule)))
        frequencies = frequencies_of(corpus, schedule)
        epochs = schedule.epochs or (EPOCHS if parent or model.is_published else _default_epochs(frequencies))

        size = RunSize(epochs, epochs * frequencies.kept_tokens, corpus.tokens, is_continued=bool(parent))
        lr, decay = rule_class(model).default_steps(filled(model, size), size)
        lr = schedule.lr or min(lr, old.schedule.lr if old else lr)
        config = Config(
            model=filled(model, replace(size, lr=lr)),
            schedule=replace(schedule, epochs=epochs, lr=lr),
            resources=self.resources,
            decay=decay,
            given=tuple(sorted(chosen)),
        )
        if corpus.tokens < LEAST_SIZE and not parent and chosen.isdisjoint((*BY_SIZE, "l1")):
            raise StreamvecError(
                f"{corpus.path} has {corpus.tokens:,} tokens, and under {LEAST_SIZE:,} the dimensions would be "
                "noise. Give more text, or study this one with `streamvec themes` and a store that was built from "
                "other text. To train all the same, choose a width, such as --dim 8."
            )
        return _continuing(config, parent, corpus) if parent else config, frequencies, parent

    def require_match(self, run: Run, corpus: Corpus) -> None:
        """A run is resumed only on its own corpus, and with no option that differs from those that it began with."""
        config = run.manifest.config
        if corpus.fingerprint != run.manifest.corpus.fingerprint:
            raise StreamvecError(
                f"{run.path} was begun on another corpus. Give that corpus, or choose another output. "
                f"With --init-from {run.path}, that one trains on from it."
            )
        if self.init_from and not _was_begun_from(config.parent, self.init_from):
            advice = "Leave --init-from out, or start over with --force."
            raise StreamvecError(f"{run.path} was not begun from {self.init_from}. {advice}")
        for name, value in self.choices.items():
            require(name in config.choices, f"{flag(name)} does not apply to --model {config.model.NAME}.")
            if value != config.choices[name] and not (name == "dense_start" and config.parent):
                had, wanted = _difference(config.model, name, config.choices[name], value)
                advice = "Leave the option out, or start over with --force."
                if name == "epochs":
                    advice += f" To train on, give another output and --init-from {run.path}."
                raise StreamvecError(f"{run.path} was begun with {had}, not {wanted}. {advice}")


def frequencies_of(corpus: Corpus, schedule: Schedule) -> Frequencies:
    """Those of the words that a run trains."""
    histogram = corpus.vocabulary.histogram()
    words = histogram.words_with_at_least(schedule.min_count)
    if words < 2:
        advice = "Lower --min-count, or give more text." if histogram.words >= 2 else "Give more text."
        raise StreamvecError(
            f"Training needs two words, but {words} of the corpus's {histogram.words:,} reach "
            f"--min-count {schedule.min_count}. {advice}"
        )
    return Frequencies(histogram, schedule.sample).first(min(words, schedule.max_vocab or words))


def defaults_of(config: Config[Any]) -> str:
    """The options that were chosen by the size of the text, as a user would type them."""
    values = {name: config.choices.get(name) for name in BY_SIZE if name not in config.given and not config.parent}
    return " ".join(f"{flag(name)} {value:g}" for name, value in values.items() if value is not None)


def with_steps_times(config: Config[Any], factor: float) -> Config[Any]:
    schedule = replace(config.schedule, lr=factor * config.schedule.lr)
    return replace(config, model=config.model.with_steps_times(factor), schedule=schedule)


def _model_named(name: str, options: dict[str, Any]) -> Model:
    require(name in MODELS, f"--model must be one of {', '.join(MODELS)}, not {name!r}.")
    for option in options:
        require(option in declared_options(MODELS[name]), f"{flag(option)} does not apply to --model {name}.")
    return MODELS[name](**options)


def _inherited(options: dict[str, Any], old: Config[Any]) -> dict[str, Any]:
    return {name: value for name, value in options.items() if name in old.given or name not in _KEPT_IF_GIVEN}


def _default_epochs(frequencies: Frequencies) -> int:
    """A small corpus gets more passes, up to a limit beyond which it would only be learned by heart."""
    return min(max(math.ceil(_ENOUGH_POSITIONS / frequencies.kept_tokens), EPOCHS), _MOST_EPOCHS)


def _continuing(config: Config[Any], parent: Run, corpus: Corpus) -> Config[Any]:
    """Add what is known of the parent before its words are matched. A little new text must not wash out much old."""
    old = parent.manifest.config
    length = old.schedule.epochs * parent.vocabulary.histogram().tokens / (config.schedule.epochs * corpus.tokens)
    facts = Parent(
        snapshot=parent.snapshot().fingerprint,
        length=length,
        scale=rule_for(old).sgd.scale(1),
        began_dense=old.began_dense,
    )
    return replace(config, parent=facts, decay=config.decay * min(1 / length, 1))


def _was_begun_from(parent: Parent | None, path: Path) -> bool:
    return parent is not None and (not path.exists() or Run(path).snapshot().fingerprint == parent.snapshot)


def _difference(model: Model, name: str, had: object, wanted: object) -> tuple[str, str]:
    """Two values of an option, as a message gives them: "--dim 300" and "100", or "--signed" and "--non-negative"."""
    if isinstance(had, bool):
        on, off = flag(name), declared_options(type(model))[name].opposite
        return (on, off) if had else (off, on)
    return f"no {flag(name)}" if had is None else f"{flag(name)} {had}", str(wanted)
