"""A `Job`: a run's settings, and all that follows from them on a given corpus."""

from bisect import bisect_left
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from streamvec.corpus.corpus import Corpus
from streamvec.models.catalog import rule_for
from streamvec.models.frequencies import Frequencies
from streamvec.models.layout import Allocate, RunState
from streamvec.models.model import Config
from streamvec.models.rule import Needs, Rule, Stage
from streamvec.system import manifest
from streamvec.system.arrays import Array, spans
from streamvec.system.atomic import resolved
from streamvec.training.budget import MemoryPlan
from streamvec.training.randomness import key
from streamvec.training.run.checkpoints import WARM_START_FOLDER, Position, WarmStart
from streamvec.training.run.rows import Source
from streamvec.training.run.run import RunManifest

_BATCH_VALUES = 1 << 19


@dataclass(frozen=True)
class Job:
    corpus: Corpus
    output: Path
    settings: RunManifest  # what the run records
    frequencies: Frequencies  # of all the words that it trains, hot or cold
    plan: MemoryPlan

    def with_settings(self, **changes: Any) -> "Job":
        settings = msgspec.structs.replace(self.settings, **changes)
        return Job(self.corpus, self.output, settings, self.frequencies, self.plan)

    @property
    def config(self) -> Config[Any]:
        return self.settings.config

    @property
    def rule(self) -> Rule[Any]:
        return rule_for(self.config)

    @property
    def needs(self) -> Needs:
        return self.rule.needs(self.hot)

    @property
    def words(self) -> int:
        """Those that it trains. A warm start may inherit more."""
        return self.frequencies.words

    @property
    def hot(self) -> int:
        return self.plan.hot

    @cached_property
    def hot_frequencies(self) -> Frequencies:
        """The hot words train as if the others were not in the vocabulary."""
        return self.frequencies.first(self.hot)

    @property
    def kernels(self) -> tuple[str, ...]:
        return *self.needs.kernels, "halves", *["cold"] * (self.hot < self.words)

    @property
    def batch_rows(self) -> int:
        """How many rows a task takes at once, so that they and their exported vectors need little memory."""
        return max(_BATCH_VALUES // max(self.rule.layout.width, 2 * self.config.model.dim), 1)

    def batches(self, stop: int, start: int = 0) -> Iterator[tuple[int, int]]:
        return spans(stop, self.batch_rows, start)

    @property
    def sampled_words(self) -> Array:
        """Those whose rows a stage adjusts itself by, spread evenly over the hot words."""
        samples = min(self.needs.sampled_rows, self.hot)
        return ((np.arange(samples) + 0.5) * self.hot / samples).astype(np.uint32)

    @property
    def scratch_folder(self) -> Path | None:
        """This run's own folder in `--scratch`."""
        scratch = self.config.resources.scratch
        return Path(scratch, f"streamvec-{manifest.digest(ascii(resolved(self.output)))}") if scratch else None

    @cached_property
    def _stages(self) -> list[tuple[Stage, Position]]:
        """Each with the position at which it ends."""
        uses = self.settings.epochs * self.hot_frequencies.kept_tokens / self.hot
        parts = [part for stage in self.rule.stages for part in stage.in_parts(uses)]
        return [(part, self._position_at(part.until)) for part in parts]

    def stage_at(self, position: Position) -> tuple[Stage, Position]:
        """The stage that trains from this position on, and where it ends. At the run's end, that is the last stage."""
        return next((each for each in self._stages if position < each[1]), self._stages[-1])

    def begins_stage(self, position: Position) -> bool:
        """Whether one stage ends here and another follows. Whatever is saved here belongs to the second."""
        return any(position == end for _, end in self._stages[:-1])

    def _position_at(self, fraction: float) -> Position:
        def fraction_done(block: int) -> float:
            return self.settings.fraction_done(Position().advanced(block, blocks))

        blocks = self.settings.corpus.blocks
        first = bisect_left(range(self.settings.epochs * blocks), fraction, key=fraction_done)
        return Position().advanced(first, blocks)

    def novelty(self, start: int, stop: int) -> Array:
        """The share of each word's occurrences that the run which this one continues has not seen."""
        if not self.config.parent:
            return np.ones(stop - start, np.float32)
        return WarmStart.novelty_in(self.output / WARM_START_FOLDER).read(start, stop)

    def random(self, *purpose: object) -> np.random.Generator:
        return np.random.default_rng(self.key(*purpose))

    def key(self, *purpose: object) -> int:
        return key(self.config.schedule.seed, *purpose)

    def new_state(self, new: Allocate = np.zeros) -> RunState:
        return RunState(self.rule.new_state(new, self.hot), new((self.hot,), "u1"))

    def first_state(self) -> dict[str, Array]:
        return self.new_state().load(self.rule.initial_state(self.random("state"))).arrays()

    def first_rows(self, saved: Source | None, is_new: bool, start: int, stop: int) -> Array:
        """The rows that training takes up. In a new run, a word that has no saved row gets a random one."""
        rows = saved.read(start, stop) if saved else self.rule.layout.zeros(stop - start)
        if is_new:
            blank = ~rows.any(axis=1)
            rows[blank] = self.rule.initial_rows(int(blank.sum()), self.random("rows", start))
        return rows
