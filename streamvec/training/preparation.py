"""From a request to a job, before any work is done."""

import os
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import msgspec

from streamvec import manifest, system
from streamvec.atomic import require_replaceable, resolved
from streamvec.corpus.folder import CorpusFolder
from streamvec.errors import SettingError, StreamvecError, flag, require
from streamvec.models.frequencies import Frequencies
from streamvec.models.registry import read_recipe
from streamvec.run.folder import FILES, CorpusFacts, Resources, RunFolder, RunManifest, Schedule
from streamvec.training.job import Job
from streamvec.training.plan import make_plan
from streamvec.training.request import Request
from streamvec.workers.budget import memory_budget

_MAY_CHANGE = "window", "negatives", "context_lr", "clusters"  # the other options give a row its meaning


def prepare(corpus: CorpusFolder, output: Path, request: Request) -> Job:
    require_apart(request.init_from, output)
    resumed, old = _run_to_resume(output, request), None
    facts = CorpusFacts(corpus.fingerprint, corpus.manifest.tokenizer, corpus.tokens, corpus.shards.blocks)
    if resumed:
        _require_match(resumed, facts, request)
    elif request.init_from:
        old, request = continuing(request.init_from, output, request)
    schedule = resumed.manifest.schedule if resumed else Schedule(**request.schedule)
    frequencies = _frequencies(corpus, schedule)
    if resumed:
        name, options, recipe = resumed.manifest.model, resumed.manifest.options, read_recipe(resumed.manifest.recipe)
    else:
        model = request.new_model()
        name, options, recipe = model._NAME, asdict(model), model._recipe(schedule.lr, schedule.epochs, frequencies)
        if old and schedule.lr is None:
            recipe = model._recipe(min(recipe.lr, old.manifest.recipe["lr"]), schedule.epochs, frequencies)

    wanted = (_recorded(resumed.manifest.resources, bool(request.dask)) if resumed else {}) | request.resources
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
        words=resumed.manifest.words if resumed else plan.words,
        model=name,
        options=options,
        schedule=schedule,
        recipe=msgspec.to_builtins(recipe),
        resources=Resources(**resources),
        parent=resumed.manifest.parent if resumed else None,
    )
    return Job(corpus, output, settings, recipe, frequencies, plan, resumed, old, request.dask)


def _run_to_resume(output: Path, request: Request) -> RunFolder | None:
    if manifest.is_vacant(output):
        require_replaceable(output)
        return None
    if request.resume:
        return RunFolder(output)
    if not request.force and manifest.kind_of(output) == RunManifest.KIND:
        raise StreamvecError(f"{output} already holds a run. Add --resume to continue it, or --force to replace it.")
    manifest.require_ours(output, RunManifest.KIND, FILES)
    return None


def require_apart(old: Path | None, output: Path) -> None:
    within = old and manifest.kind_of(old) and resolved(output).is_relative_to(resolved(old))
    require(not within, "--init-from leaves its run as it is. Give another output.")


def continuing(path: Path, output: Path, request: Request) -> tuple[RunFolder, Request]:
    """The old run, and the request with that run's options for those that were left out."""
    require(
        not path.exists() or (path / manifest.NAME).exists(),
        f"--init-from takes the folder that train wrote, such as the run in build's output. {path} is none.",
    )
    require_apart(path, output)
    if (old := RunFolder(path)).progress < 1:
        raise StreamvecError(f"{path} is unfinished. Finish it first, with `streamvec train --resume`.")
    model, options = old.manifest.model, old.manifest.options
    given = {"model": request.model or model} | request.options
    for name, recorded in ({"model": model} | options).items():
        require(
            name in _MAY_CHANGE or given.get(name, recorded) == recorded,
            f"{path} has {_option(name, recorded)}, and cannot be continued with {given.get(name)}.",
        )
    schedule = msgspec.structs.asdict(old.manifest.schedule) | request.schedule
    return old, replace(request, model=model, options=options | request.options, schedule=schedule)


def _option(name: str, value: object) -> str:
    return f"no {flag(name)}" if value is None else f"{flag(name)} {value}"


def _require_match(run: RunFolder, corpus: CorpusFacts, request: Request) -> None:
    if corpus.fingerprint != run.manifest.corpus.fingerprint:
        raise StreamvecError(
            f"{run.path} was begun on another corpus. Give that corpus, or choose another output. "
            f"With --init-from {run.path}, that one trains on from it."
        )
    if (old := request.init_from) and not (
        (parent := run.manifest.parent)
        and (not old.exists() or RunFolder(old).snapshot().fingerprint == parent.snapshot)
    ):
        raise StreamvecError(f"{run.path} was not begun from {old}. Leave --init-from out, or start over with --force.")
    chosen = run.manifest.options | msgspec.structs.asdict(run.manifest.schedule) | {"model": run.manifest.model}
    given = {"model": request.model or run.manifest.model} | request.options | request.schedule
    for name, value in given.items():
        require(name in chosen, f"{flag(name)} does not apply to --model {run.manifest.model}.")
        recorded = run.manifest.recipe.get(name) if chosen[name] is None else chosen[name]
        if value != recorded:
            began = _option(name, recorded)
            raise StreamvecError(
                f"{run.path} was begun with {began}, not {value}. Leave the option out, or start over with --force."
                + f" To train on, give another output and --init-from {run.path}." * (name == "epochs")
            )


def _recorded(recorded: Resources, on_cluster: bool) -> dict[str, Any]:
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


def _frequencies(corpus: CorpusFolder, schedule: Schedule) -> Frequencies:
    spectrum = corpus.vocabulary.spectrum()
    words = spectrum.words_with_at_least(schedule.min_count)
    if words < 2:
        advice = "Lower --min-count, or give more text." if spectrum.words >= 2 else "Give more text."
        raise StreamvecError(
            f"Training needs two words, but {words} of the corpus's {spectrum.words:,} reach "
            f"--min-count {schedule.min_count}. {advice}"
        )
    return Frequencies(spectrum.between(0, min(words, schedule.max_vocab or words)), schedule.sample)
