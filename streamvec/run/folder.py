"""What `train` writes: settings, checkpoints, and a snapshot of the vectors after each epoch."""

from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec

from streamvec import manifest
from streamvec.atomic import StrPath, publishing
from streamvec.corpus.vocabulary import Vocabulary
from streamvec.errors import DamagedError, StreamvecError
from streamvec.manifest import Count, Manifest, Size
from streamvec.run.checkpoints import Checkpoint, Position
from streamvec.run.series import Series
from streamvec.run.snapshots import Snapshot
from streamvec.run.start import START, Start
from streamvec.tokenizer import Tokenizer

_SERIES_FILES = (".[0-9]*", f"[0-9]*/{manifest.NAME}", "[0-9]*/zarr.json", "[0-9]*/c/*")
FILES = (
    *(manifest.NAME, f".{manifest.NAME}.draft", "metrics.jsonl", "vocabulary/*.npy", "working/*"),
    *(f"{START}/{name}" for name in (manifest.NAME, "zarr.json", "*/zarr.json", "*/c/*", "order.npy", "novelty.npy")),
    *(f"{series}/{name}" for series in ("checkpoints", "snapshots") for name in _SERIES_FILES),
)


class CorpusFacts(msgspec.Struct, frozen=True):
    fingerprint: str
    tokenizer: Tokenizer
    tokens: Count
    blocks: Size


class Schedule(msgspec.Struct, frozen=True):
    epochs: Size = 5
    sample: float = 1e-4
    lr: float | None = None
    seed: int = 1
    min_count: int = 5
    max_vocab: int | None = None


class Resources(msgspec.Struct, frozen=True):
    workers: int | None  # not on a cluster
    memory: int | None  # on a cluster, only if it was given
    scratch: str | None = None
    checkpoint_every: float | None = None
    keep_snapshots: int | None = None
    replicas: int | None = None  # if they were given
    merges: int | None = None  # in an epoch


class Parent(msgspec.Struct, frozen=True):
    """The run that this one continues."""

    snapshot: str  # the fingerprint of its last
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
    parent: Parent | None = None
    files: dict[str, str] = msgspec.field(default_factory=dict)

    def __post_init__(self) -> None:
        if not {"dim", "lr"} <= self.recipe.keys():
            raise ValueError("the recipe is incomplete")

    @property
    def end(self) -> Position:
        return Position(self.schedule.epochs)

    def in_effect(self) -> dict[str, Any]:
        """The model and its schedule, with the recipe's value for each option that was left to it."""
        options = {name: self.recipe.get(name) if value is None else value for name, value in self.options.items()}
        schedule = msgspec.to_builtins(self.schedule) | {"lr": self.recipe["lr"]}
        return {"model": self.model, "options": options, "schedule": schedule}

    def share_done(self, position: Position) -> float:
        return (position.epoch + position.block / self.corpus.blocks) / self.schedule.epochs


def seal(draft: Path, settings: RunManifest) -> None:
    """Make a run of a folder that has its vocabulary."""
    files = {f"vocabulary/{name}": value for name, value in manifest.checksums(draft / "vocabulary").items()}
    msgspec.structs.replace(settings, files=files).write(draft)
    (draft / "metrics.jsonl").touch()
    (draft / "checkpoints").mkdir()


class RunFolder:
    def __init__(self, path: StrPath) -> None:
        self.path = Path(path)
        self.manifest = RunManifest.read(self.path)
        self.vocabulary = Vocabulary(self.path / "vocabulary")
        self.checkpoints, self.snapshots = Series(self.path / "checkpoints"), Series(self.path / "snapshots")
        self.metrics_path = self.path / "metrics.jsonl"

    def __fspath__(self) -> str:
        return str(self.path)

    @classmethod
    def create(cls, path: Path, settings: RunManifest, vocabulary: Vocabulary) -> "RunFolder":
        with publishing(path) as draft:
            copy = Vocabulary.create(draft / "vocabulary")
            for batch in vocabulary.batches(settings.words):
                copy.append(batch)
            seal(draft, settings)
        return cls(path)

    def record(self, resources: Resources) -> None:
        if resources != self.manifest.resources:
            self.manifest = msgspec.structs.replace(self.manifest, resources=resources)
            with publishing(self.path / manifest.NAME) as draft:
                draft.write_bytes(self.manifest.encode())

    @property
    def progress(self) -> float:
        for number in reversed(self.checkpoints.numbers()):
            with suppress(StreamvecError):  # damaged, or deleted just now by the trainer
                return self.manifest.share_done(Checkpoint(self.checkpoints.path(number)).manifest.position)
        # The owner of a finished run may delete its checkpoints to save space.
        return float(not self.checkpoints.folder.exists() and self.manifest.schedule.epochs in self.snapshots.numbers())

    def snapshot(self, epoch: int | None = None) -> Snapshot:
        """Of the given epoch, or the last."""
        epochs = self.snapshots.numbers()
        if not epochs:
            raise StreamvecError(f"{self.path} has no snapshot yet. Finish an epoch with `streamvec train --resume`.")
        if epoch is not None and epoch not in epochs:
            raise StreamvecError(
                f"{self.path} has no snapshot of epoch {epoch}, only of {', '.join(map(str, epochs))}."
            )
        return Snapshot(self.snapshots.path(epoch or epochs[-1]))

    def start(self) -> Start | None:
        return Start(self.path / START) if self.manifest.parent else None

    def verify_vocabulary(self) -> None:
        manifest.verify_files(self.path, self.manifest.files)

    def verify(self) -> None:
        self.verify_vocabulary()
        if self.checkpoints.folder.exists() and (start := self.start()):
            start.verify()
        for number in self.checkpoints.numbers():
            Checkpoint(self.checkpoints.path(number)).verify()
        for number in self.snapshots.numbers():
            self.snapshot(number).verify()
        if self.progress == 1 and self.manifest.schedule.epochs not in self.snapshots.numbers():
            raise DamagedError(f"{self.snapshots.path(self.manifest.schedule.epochs)} is missing.")
