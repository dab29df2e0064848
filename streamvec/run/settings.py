"""A run's manifest: everything that decides its vectors, and the resources that it last had."""

from dataclasses import asdict, replace
from typing import Any

import msgspec

from streamvec.files.manifest import Count, Manifest, Size
from streamvec.options.training import Resources, Schedule
from streamvec.run.checkpoints import Position
from streamvec.text.decoding import BROKEN
from streamvec.text.tokenizer import Tokenizer


class CorpusFacts(msgspec.Struct, frozen=True):
    fingerprint: str
    tokenizer: Tokenizer
    tokens: Count
    blocks: Size


class ParentFacts(msgspec.Struct, frozen=True):
    """The run that this one continues."""

    snapshot: str  # the fingerprint of its last snapshot
    new_words: Count
    inherited_words: Count  # which this run does not train


class RunManifest(Manifest, frozen=True, kw_only=True):
    KIND = "run"

    corpus: CorpusFacts
    words: Count
    model: str
    options: dict[str, Any]
    schedule: Schedule
    recipe: dict[str, Any]  # every constant that training uses, so that no later default changes the run
    resources: Resources
    parent: ParentFacts | None = None
    files: dict[str, str] = msgspec.field(default_factory=dict)

    def __post_init__(self) -> None:
        if not {"dim", "lr"} <= self.recipe.keys() or self.schedule.epochs < 1:
            raise ValueError("the settings are incomplete")

    def encode(self) -> bytes:
        """The manifest as JSON. A scratch path that is not UTF-8 is left out, because JSON cannot hold it."""
        if BROKEN.search(self.resources.scratch or ""):
            resources = replace(self.resources, scratch=None)
            return msgspec.structs.replace(self, resources=resources).encode()
        return Manifest.encode(self)

    @property
    def end(self) -> Position:
        return Position(self.schedule.epochs)

    def in_effect(self) -> dict[str, Any]:
        """The model and its schedule, with the recipe's value for each option that was left to the rule."""
        options = {name: self.recipe.get(name) if value is None else value for name, value in self.options.items()}
        schedule = asdict(self.schedule) | {"lr": self.recipe["lr"]}
        return {"model": self.model, "options": options, "schedule": schedule}

    def fraction_done(self, position: Position) -> float:
        return (position.epoch + position.block / self.corpus.blocks) / self.schedule.epochs
