"""From a request to a `Job`, in which everything is resolved, budgeted and checked. It writes nothing."""

from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from streamvec.config.training import Resources
from streamvec.corpus.checks import require_trainable
from streamvec.corpus.corpus import Corpus
from streamvec.errors import StreamvecError
from streamvec.models.catalog import rule_for
from streamvec.models.frequencies import Frequencies
from streamvec.models.model import Config
from streamvec.system import manifest
from streamvec.system.atomic import require_replaceable, resolved
from streamvec.system.stopping import Deadline
from streamvec.training.budget import FEWEST_HOT, Budget, MemoryPlan
from streamvec.training.cluster.place import DaskCluster
from streamvec.training.job import Job
from streamvec.training.places import OneMachine
from streamvec.training.request import Request, frequencies_of
from streamvec.training.run.run import RUN_FILES, CorpusFacts, Run, RunManifest
from streamvec.workers.pool import memory_budget


class Planned(NamedTuple):
    job: Job
    place: OneMachine
    resumed: Run | None  # the output, if it holds a run that goes on
    parent: Run | None  # the run that a new one continues


def plan(corpus: Corpus, output: Path, request: Request, deadline: Deadline) -> Planned:
    place = OneMachine() if request.dask is None else DaskCluster(request.dask, deadline)
    resumed, parent = _run_to_resume(output, request), None
    if resumed:
        request.require_match(resumed, corpus)
        settings = resumed.manifest
        frequencies = frequencies_of(corpus, settings.config.schedule)
    else:
        config, frequencies, parent = request.new_config(corpus)
        require_trainable(corpus)
        facts = CorpusFacts(corpus.fingerprint, corpus.manifest.tokenizer, corpus.tokens, corpus.shards.blocks)
        words = max(frequencies.words, parent.manifest.words if parent else 0)  # at least, until they are matched
        settings = RunManifest(corpus=facts, words=words, model=config.model.NAME, config=config)

    resources = place.resources(request.resources, settings.config.resources if resumed else Resources())
    config = replace(settings.config, resources=resources)
    memory = _plan_memory(place, config, frequencies, corpus, request, bool(resumed and resumed.is_being_finished))
    schedule = config.schedule if "hot_words" in config.given else replace(config.schedule, hot_words=memory.hot)
    config = replace(config, schedule=schedule, hot_density=frequencies.density_of_first(memory.hot))
    settings = msgspec.structs.replace(settings, config=config, corpus_path=str(resolved(corpus.path)))
    return Planned(Job(corpus, resolved(output), settings, frequencies, memory), place, resumed, parent)


def _plan_memory(
    place: OneMachine, config: Config[Any], frequencies: Frequencies, corpus: Corpus, request: Request, keeps_hot: bool
) -> MemoryPlan:
    """A resumed run keeps its hot words if it can. If it must have fewer, the others are fitted afterwards.

    Once they are fully trained, a run `keeps_hot`: with fewer, it would throw away finished vectors.
    """
    budget = Budget(rule_for(config), frequencies, corpus.shards.blocks, memory_budget(config.resources.memory))
    chosen = config.schedule.hot_words
    most = min(chosen or place.most_hot_words(budget, config.resources), frequencies.words)
    is_fixed = chosen and (keeps_hot or "hot_words" in config.given or budget.holds(most))
    return place.plan(budget, request.resources, config.resources, most if is_fixed else min(FEWEST_HOT, most), most)


def _run_to_resume(output: Path, request: Request) -> Run | None:
    if manifest.is_vacant(output):
        require_replaceable(output)
        return None
    if request.resume:
        return Run(output)
    if not request.force and manifest.kind_of(output) == RunManifest.KIND:
        raise StreamvecError(f"{output} already holds a run. Add --resume to continue it, or --force to replace it.")
    manifest.require_only_our_files(output, RunManifest.KIND, RUN_FILES)
    return None
