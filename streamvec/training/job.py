"""Everything that training needs to know, resolved and checked."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from streamvec import manifest
from streamvec.arrays import Array
from streamvec.atomic import resolved
from streamvec.corpus.folder import CorpusFolder
from streamvec.models.base import Recipe, State
from streamvec.models.frequencies import Frequencies
from streamvec.run.folder import RunFolder, RunManifest
from streamvec.run.start import START, novelty_in
from streamvec.training.order import key
from streamvec.training.plan import Plan, make_plan


@dataclass(frozen=True)
class Job:
    corpus: CorpusFolder
    output: Path
    settings: RunManifest
    recipe: Recipe
    frequencies: Frequencies
    plan: Plan  # on a cluster, that of a replica with one thread
    resumed: RunFolder | None
    old: RunFolder | None  # that a run yet to be created continues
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

    def constants(self, words: Array) -> Array:
        constants = self.recipe.constants(self.frequencies.spectrum.counts_of(words), self.frequencies)
        if self.settings.parent:
            self.recipe.ease(constants, np.load(novelty_in(self.output / START).path, mmap_mode="r")[words])
        return constants

    def blank_state(self) -> State:
        return {name: np.zeros(*array) for name, array in self.recipe.state_layout(self.plan.words).items()}

    def initialize_state(self, state: State) -> None:
        self.recipe.initialize_state(state, np.random.default_rng(key(self.seed, "state")))

    @property
    def sampled_words(self) -> Array:
        """Those whose rows the model adjusts itself by, spread evenly over the ranks."""
        samples = min(self.recipe.sampled_rows, self.plan.words)
        return ((np.arange(samples) + 0.5) * self.plan.words / samples).astype(np.uint32)

    @property
    def working_folder(self) -> Path:
        scratch = self.settings.resources.scratch
        name = f"streamvec-{manifest.digest(ascii(resolved(self.output)))}"
        return Path(scratch, name) if scratch else self.output.absolute() / "working"
