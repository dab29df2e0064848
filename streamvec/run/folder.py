"""What `train` writes: settings, checkpoints, and a snapshot of the vectors after each epoch."""

import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import msgspec

from streamvec import locks, manifest
from streamvec.atomic import StrPath, aside, publishing, resolved
from streamvec.corpus.vocabulary import Vocabulary
from streamvec.decoding import BROKEN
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

    def encode(self) -> bytes:
        """JSON cannot hold a path that is not UTF-8, so such a scratch folder is not recorded."""
        if BROKEN.search(self.resources.scratch or ""):
            resources = msgspec.structs.replace(self.resources, scratch=None)
            return msgspec.structs.replace(self, resources=resources).encode()
        return Manifest.encode(self)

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
        self._folder = folder = resolved(self.path)  # a link may come to point elsewhere
        self.vocabulary = Vocabulary(folder / "vocabulary")
        self.checkpoints, self.snapshots = Series(folder / "checkpoints"), Series(folder / "snapshots")
        self.metrics_path = folder / "metrics.jsonl"

    def __fspath__(self) -> str:
        return str(self.path)

    @classmethod
    @contextmanager
    def open(cls, path: StrPath) -> Iterator["RunFolder"]:
        """The run, which no command replaces during this block. Its training may go on."""
        with locks.reading(Path(path)):
            yield cls(path)

    @classmethod
    def create(cls, path: Path, settings: RunManifest, vocabulary: Vocabulary) -> "RunFolder":
        with publishing(path) as draft:
            copy = Vocabulary.create(draft / "vocabulary")
            for batch in vocabulary.batches(settings.words):
                copy.append(batch)
            seal(draft, settings)
        return cls(path)

    def record(self, **changes: Any) -> None:
        """Change these fields of the manifest."""
        if (changed := msgspec.structs.replace(self.manifest, **changes)) != self.manifest:
            self.manifest = changed
            with publishing(self._folder / manifest.NAME) as draft:
                draft.write_bytes(changed.encode())

    @property
    def progress(self) -> float:
        if self.manifest.schedule.epochs in self.snapshots.numbers():  # whatever has become of the checkpoints
            return 1.0
        for number in reversed(self.checkpoints.numbers()):
            with suppress(StreamvecError):  # damaged, or deleted just now by the trainer
                return self.manifest.share_done(Checkpoint(self.checkpoints.path(number)).manifest.position)
        return 0.0

    @property
    def is_finished(self) -> bool:
        """Whether the last epoch's snapshot is there, and intact."""
        try:
            self.snapshot(self.manifest.schedule.epochs).verify()
        except StreamvecError:
            return False
        return True

    @property
    def has_checkpoint(self) -> bool:
        """Whether any checkpoint is intact."""
        for number in reversed(self.checkpoints.numbers()):
            with suppress(DamagedError):
                Checkpoint(self.checkpoints.path(number)).verify()
                return True
        return False

    def snapshot(self, epoch: int | None = None) -> Snapshot:
        """The snapshot of the given epoch, or the last. Only the run's trainer can rely on it to stay."""
        return Snapshot(self.snapshots.path(self._snapshot_number(epoch)))

    @contextmanager
    def snapshot_in_use(self, epoch: int | None = None) -> Iterator[Snapshot]:
        """The same snapshot, which the trainer leaves alone during this block."""
        while True:
            with self.snapshots.in_use(self._snapshot_number(epoch)) as folder:
                if folder:
                    yield Snapshot(folder)
                    return
            time.sleep(0.01)

    def _snapshot_number(self, epoch: int | None) -> int:
        epochs = self.snapshots.numbers()
        if not epochs:
            raise StreamvecError(f"{self.path} has no snapshot yet. Finish an epoch with `streamvec train --resume`.")
        if epoch is not None and epoch not in epochs:
            raise StreamvecError(
                f"{self.path} has no snapshot of epoch {epoch}, only of {', '.join(map(str, epochs))}."
            )
        return epoch or epochs[-1]

    def start(self) -> Start | None:
        return Start(self._folder / START) if self.manifest.parent else None

    def verify_vocabulary(self) -> None:
        manifest.verify_files(self._folder, self.manifest.files)

    def verify(self) -> None:
        self.verify_vocabulary()
        if self.checkpoints.folder.exists() and (start := self.start()):
            start.verify()
        for series, kind in ((self.checkpoints, Checkpoint), (self.snapshots, Snapshot)):
            for number in series.numbers():
                with series.in_use(number) as folder:
                    if folder:
                        kind(folder).verify()
        last = self.snapshots.path(self.manifest.schedule.epochs)
        # The last snapshot is drafted before the last checkpoint, and published after it.
        if self.progress == 1 and not aside(last, "draft").exists() and not last.exists():
            raise DamagedError(f"{last} is missing. `streamvec train --resume` writes it again.")
