"""From what the user asked for to a checked job, before any work is done."""

import math
import os
import shutil
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from streamvec import manifest, system
from streamvec.arrays import Array
from streamvec.atomic import require_replaceable
from streamvec.corpus.corpus import Corpus
from streamvec.errors import SettingError, StreamvecError, flag, require, require_number, require_whole
from streamvec.models.base import Model, Recipe, State
from streamvec.models.frequencies import Frequencies
from streamvec.models.registry import DEFAULT_MODEL, model_named, read_recipe
from streamvec.run.run import FILES, CorpusFacts, Resources, Run, RunManifest, Schedule
from streamvec.training.order import key
from streamvec.training.plan import Plan, make_plan
from streamvec.units import format_size, parse_duration
from streamvec.workers.budget import memory_budget


@dataclass(frozen=True, kw_only=True)
class Request:
    """Only the options that were given. On resuming, the others come from the run."""

    model: str | None = None
    options: dict[str, Any] = field(default_factory=dict)
    schedule: dict[str, Any] = field(default_factory=dict)
    resources: dict[str, Any] = field(default_factory=dict)
    resume: bool = False
    force: bool = False
    dask: str | None = None

    @classmethod
    def of(cls, model: Model | str | None = None, resume: bool = False, force: bool = False, **given: Any) -> "Request":
        """Sort keyword arguments into their groups. Those that are None were left out."""
        require(not (resume and force), "--resume continues a run and --force replaces it. Give only one of them.")
        if isinstance(model, Model):
            given, model = asdict(model) | given, model.NAME
        require(model is None or isinstance(model, str), f"The model must be such as SparseCBOW(), not {model!r}.")
        given = {name: _plain(value) for name, value in given.items() if value is not None}
        schedule = {name: given.pop(name) for name in Schedule.__struct_fields__ if name in given}
        resources = {name: given.pop(name) for name in Resources.__struct_fields__ if name in given}
        dask = given.pop("dask", None)
        require(dask is not None or "merges" not in resources, "--merges applies only with --dask.")
        for name, least in (("epochs", 1), ("seed", 0), ("min_count", 1), ("max_vocab", 2)):
            require_whole(flag(name), schedule.get(name, least), least)
        require_number("--sample", schedule.get("sample", 0), zero=True, below=1)
        require_number("--lr", schedule.get("lr", 1))
        for name in ("workers", "keep_snapshots", "merges"):
            require_whole(flag(name), resources.get(name, 1))
        readers: dict[str, Any] = {
            "memory": memory_budget,
            "checkpoint_every": lambda value: parse_duration("--checkpoint-every", value),
            "scratch": os.path.abspath,
        }
        resources |= {name: read(resources[name]) for name, read in readers.items() if name in resources}
        return cls(
            model=model, options=given, schedule=schedule, resources=resources, resume=resume, force=force, dask=dask
        )

    def new_model(self) -> Model:
        return model_named(self.model or DEFAULT_MODEL, self.options)


@dataclass(frozen=True)
class Job:
    corpus: Corpus
    output: Path
    settings: RunManifest
    recipe: Recipe
    frequencies: Frequencies
    plan: Plan  # on a cluster, that of a replica with one thread
    resumed: Run | None
    dask: str | None

    @property
    def replicas(self) -> int | None:
        return self.settings.resources.replicas

    @property
    def seed(self) -> int:
        return self.settings.schedule.seed

    def fitted(self, cpus: int, memory: int) -> "Job":
        """To the worker that runs a replica."""
        blocks = self.settings.corpus.blocks
        return replace(self, plan=make_plan(self.recipe, self.frequencies, blocks, None, memory, cpus))

    def initialize_state(self, state: State) -> None:
        self.recipe.initialize_state(state, self.frequencies, np.random.default_rng(key(self.seed, "state")))

    @property
    def sampled_words(self) -> Array:
        """Those whose rows the model adjusts itself by, spread evenly over the ranks."""
        samples = min(self.recipe.sampled_rows, self.plan.words)
        return ((np.arange(samples) + 0.5) * self.plan.words / samples).astype(np.uint32)

    @property
    def working_folder(self) -> Path:
        scratch = self.settings.resources.scratch
        name = f"streamvec-{manifest.digest(ascii(self.output.resolve()))}"
        return Path(scratch, name) if scratch else self.output.absolute() / "working"

    def disk_bytes(self, replicas: int | None = None) -> dict[str, int]:
        epochs = self.settings.schedule.epochs
        density = 1 - (self.settings.options.get("sparsity") or 0)
        snapshots = min(epochs, (self.settings.resources.keep_snapshots or epochs) + 1)
        parts = {
            "checkpoints": 2 * self.plan.table_bytes,
            "snapshots": snapshots * self.plan.words * 8 * (1 + math.ceil(density * self.recipe.dim)),
            "working": self.plan.working_bytes,
        }
        if self.dask:  # two bases, and from each replica deltas of half the precision
            parts["merging"] = (4 + (replicas := replicas or self.replicas or 1)) * self.plan.table_bytes // 2
            parts["working"] *= 0 if self.settings.resources.scratch else replicas
        return parts

    def require_scratch(self) -> None:
        if (scratch := self.settings.resources.scratch) and not (
            (nearest := _existing(Path(scratch))).is_dir() and os.access(nearest, os.W_OK)
        ):
            raise StreamvecError(f"--scratch {scratch} is not a folder that can be written.")

    def require_disk(self, replicas: int | None = None) -> None:
        """What the run holds already counts as free, since it is replaced or kept."""
        needs = {self.output: sum((parts := self.disk_bytes(replicas)).values())}
        if not self.dask:
            needs[self.output] -= (working := parts["working"])
            self.require_scratch()
            shared_disk = _existing(self.working_folder).stat().st_dev == _existing(self.output).stat().st_dev
            place = self.output if shared_disk else self.working_folder
            needs[place] = needs.get(place, 0) + working
        for folder, need in needs.items():
            held = sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())
            if need > (free := shutil.disk_usage(_existing(folder)).free) + held:
                raise StreamvecError(
                    f"{folder} needs {format_size(need - held)} of disk, and {format_size(free)} is free. "
                    "Make room, or shrink the run with --min-count, --max-vocab or --keep-snapshots."
                )


def prepare(corpus: Corpus, output: Path, request: Request) -> Job:
    resumed = _run_to_resume(output, request)
    facts = CorpusFacts(corpus.fingerprint, corpus.manifest.tokenizer, corpus.tokens, corpus.shards.blocks)
    if resumed:
        _require_match(resumed, facts, request)
    schedule = resumed.manifest.schedule if resumed else Schedule(**request.schedule)
    frequencies = _frequencies(corpus, schedule)
    if resumed:
        name, options, recipe = resumed.manifest.model, resumed.manifest.options, read_recipe(resumed.manifest.recipe)
    else:
        model = request.new_model()
        name, options, recipe = model.NAME, asdict(model), model._recipe(schedule.lr, schedule.epochs, frequencies)

    wanted = (_inherited(resumed.manifest.resources, bool(request.dask)) if resumed else {}) | request.resources
    budget, workers = memory_budget(wanted.get("memory")), 1 if request.dask else wanted.get("workers")
    try:
        plan = make_plan(recipe, frequencies, facts.blocks, workers, budget)
    except SettingError:
        if "workers" in request.resources or workers is None:
            raise
        plan = make_plan(recipe, frequencies, facts.blocks, None, budget)  # the recorded workers no longer fit
    resources: dict[str, Any] = wanted | {"workers": plan.workers, "memory": budget}
    if request.dask:  # each worker has its own defaults
        resources |= {"workers": None, "memory": wanted.get("memory")}
        resources["replicas"] = request.resources.get("workers", wanted.get("replicas"))
    settings = RunManifest(
        corpus=facts,
        words=plan.words,
        model=name,
        options=options,
        schedule=schedule,
        recipe=msgspec.to_builtins(recipe),
        resources=Resources(**resources),
    )
    return Job(corpus, output, settings, recipe, frequencies, plan, resumed, request.dask)


def _run_to_resume(output: Path, request: Request) -> Run | None:
    if manifest.is_vacant(output):
        require_replaceable(output)
        return None
    if request.resume:
        return Run(output)
    if not request.force and manifest.kind_of(output) == RunManifest.KIND:
        raise StreamvecError(f"{output} already holds a run. Add --resume to continue it, or --force to replace it.")
    manifest.require_ours(output, RunManifest.KIND, FILES)
    return None


def _require_match(run: Run, corpus: CorpusFacts, request: Request) -> None:
    if corpus.fingerprint != run.manifest.corpus.fingerprint:
        raise StreamvecError(f"{run.path} was begun on another corpus. Give that corpus, or choose another output.")
    chosen = run.manifest.options | msgspec.structs.asdict(run.manifest.schedule) | {"model": run.manifest.model}
    given = {"model": request.model or run.manifest.model} | request.options | request.schedule
    for name, value in given.items():
        require(name in chosen, f"{flag(name)} does not apply to --model {run.manifest.model}.")
        recorded = run.manifest.recipe.get(name) if chosen[name] is None else chosen[name]
        if value != recorded:
            began = f"no {flag(name)}" if recorded is None else f"{flag(name)} {recorded}"
            raise StreamvecError(
                f"{run.path} was begun with {began}, not {value}. Leave the option out, or start over with --force."
            )


def _inherited(recorded: Resources, on_cluster: bool) -> dict[str, Any]:
    """The recorded resources, as far as this machine has them."""
    resources = msgspec.structs.asdict(recorded)
    if on_cluster:  # whose machines are not this one
        return resources | {"memory": None, "scratch": None} if recorded.workers else resources
    if recorded.workers:
        resources["workers"] = min(recorded.workers, system.cpu_count())
    if recorded.memory and recorded.memory > system.memory_limit():
        resources["memory"] = None
    if recorded.scratch and not os.path.isdir(recorded.scratch):
        resources["scratch"] = None
    return resources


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


def _existing(path: Path) -> Path:
    return next(folder for folder in (path.absolute(), *path.absolute().parents) if folder.exists())


def _plain(value: Any) -> Any:
    """A sweep over np.linspace hands us NumPy's numbers, which JSON does not take."""
    return value.item() if isinstance(value, np.generic) else value
