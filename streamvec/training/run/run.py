"""A run, which is what `train` writes: settings, checkpoints, and snapshots of the vectors."""

import time
from bisect import bisect_left
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import msgspec

from streamvec.corpus.corpus import Corpus
from streamvec.corpus.vocabulary import Vocabulary
from streamvec.errors import DamagedError, StreamvecError
from streamvec.models.catalog import MODELS
from streamvec.models.model import Config
from streamvec.system import locks, manifest
from streamvec.system.arrays import Array
from streamvec.system.atomic import StrPath, discard, publishing, remove, resolved
from streamvec.system.manifest import Count, Manifest, Size, verify_files
from streamvec.text.streams import BROKEN
from streamvec.text.tokenizer import Tokenizer
from streamvec.training.run.checkpoints import (
    COLD_FOLDER,
    WARM_START_FOLDER,
    Checkpoint,
    ColdManifest,
    Position,
    WarmStart,
)
from streamvec.training.run.snapshots import Snapshot
from streamvec.training.run.tables import read_array

_ALL_BUT_EXPORTED = 0.99  # the progress of a run whose cold words, or whose last snapshot, are still to come
_NUMBERED_FILES = (".[0-9]*", f"[0-9]*/{manifest.NAME}", "[0-9]*/zarr.json", "[0-9]*/c/*")
RUN_FILES = (
    *(manifest.NAME, f".{manifest.NAME}.draft", "metrics.jsonl", "vocabulary/*.npy", "working/*", f"{COLD_FOLDER}/*"),
    *(
        f"{WARM_START_FOLDER}/{name}"
        for name in (manifest.NAME, "zarr.json", "*/zarr.json", "*/c/*", "order.npy", "novelty.npy")
    ),
    *(f"{series}/{name}" for series in ("checkpoints", "snapshots") for name in _NUMBERED_FILES),
)


class CorpusFacts(msgspec.Struct, frozen=True):
    fingerprint: str
    tokenizer: Tokenizer
    tokens: Count
    blocks: Size


class RunManifest(Manifest, frozen=True, kw_only=True):
    KIND, VERSION = "run", 2

    corpus: CorpusFacts
    words: Count
    model: str  # the name of the config's
    config: Config[Any]
    is_finished: bool = False  # whether the last snapshot has been written, whatever became of it
    corpus_path: str | None = None  # where the corpus lay when the run last trained
    parent_path: str | None = None  # where the parent lay when the run began
    files: dict[str, str] = msgspec.field(default_factory=dict)

    def __post_init__(self) -> None:
        if isinstance(self.config.model, dict):  # as it is decoded, before its type is known
            if self.model not in MODELS:
                raise ValueError(f"there is no model {self.model}")
            model = MODELS[self.model](**self.config.model)
            if None in (model.dim, self.config.schedule.epochs, self.config.schedule.hot_words):
                raise ValueError("the settings are incomplete")
            msgspec.structs.force_setattr(self, "config", replace(self.config, model=model))

    def encode(self) -> bytes:
        """JSON cannot hold a path that is not UTF-8, so such a path is not recorded."""
        paths = self.config.resources.scratch, self.corpus_path, self.parent_path
        scratch, corpus, parent = (None if BROKEN.search(path or "") else path for path in paths)
        config = replace(self.config, resources=replace(self.config.resources, scratch=scratch))
        return Manifest.encode(msgspec.structs.replace(self, config=config, corpus_path=corpus, parent_path=parent))

    @property
    def epochs(self) -> int:
        return self.config.schedule.epochs

    @property
    def trained_words(self) -> int:
        """All but those that a warm start only inherits."""
        return self.words - (self.config.parent.inherited_words if self.config.parent else 0)

    @property
    def hot_words(self) -> int:
        return min(self.config.schedule.hot_words, self.trained_words)

    @property
    def end(self) -> Position:
        return Position(self.epochs)

    @property
    def parent_facts(self) -> dict[str, Any] | None:
        """What `info` and a store's provenance say of the run that this one continues."""
        parent, names = self.config.parent, ("snapshot", "new_words", "inherited_words")
        return {name: getattr(parent, name) for name in names} if parent else None

    @property
    def first_snapshot(self) -> int:
        """The first epoch that ends after the rotation."""
        return bisect_left(range(self.epochs), True, 1, key=lambda epoch: not self.predates_rotation(epoch))

    def predates_rotation(self, epoch: int) -> bool:
        """Whether this epoch ends within the dense start, after which the dimensions get other meanings."""
        return epoch / self.epochs < self.config.dense_start

    def fraction_done(self, position: Position) -> float:
        return (position.epoch + position.block / self.corpus.blocks) / self.epochs


class NumberedFolders:
    """The checkpoints of a run, or its snapshots. Each is a folder that is published whole."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def numbers(self) -> list[int]:
        return sorted(int(path.name) for path in self.folder.glob("*") if path.name.isdecimal())

    def path(self, number: int) -> Path:
        return self.folder / str(number)

    def keep_last(self, count: int) -> None:
        """Delete all but the last `count` folders. Any that a command is reading are left until next time."""
        for number in self.numbers()[::-1][count:]:
            with suppress(locks.InUseError), locks.replacing(self.path(number)):
                discard(self.path(number))

    @contextmanager
    def in_use(self, number: int) -> Iterator[Path | None]:
        """Yield a folder that the trainer neither deletes nor replaces during this block, or None if it just went."""
        with ExitStack() as stack:
            try:
                stack.enter_context(locks.reading(self.path(number)))
                found = self.path(number).exists()
            except locks.InUseError:
                found = False
            yield self.path(number) if found else None

    def remove_drafts(self) -> None:
        """Delete what a killed writer left half done."""
        for pattern in (".*.draft", ".*.old"):
            for path in self.folder.glob(pattern):
                remove(path)


def initialize_run(draft: Path, settings: RunManifest) -> None:
    """Turn a folder that holds a vocabulary into a run, by adding the manifest, metrics file and checkpoints folder."""
    files = {f"vocabulary/{name}": value for name, value in manifest.checksums(draft / "vocabulary").items()}
    msgspec.structs.replace(settings, files=files).write(draft)
    (draft / "metrics.jsonl").touch()
    (draft / "checkpoints").mkdir()


class Run:
    """What `train` has written. `streamvec.info` describes it, and `streamvec.export` gives its vectors."""

    def __init__(self, path: StrPath) -> None:
        self.path = Path(path)
        self.manifest = RunManifest.read(self.path)
        self._folder = folder = resolved(self.path)  # a link may come to point elsewhere
        self.vocabulary = Vocabulary(folder / "vocabulary")
        self.checkpoints = NumberedFolders(folder / "checkpoints")
        self.snapshots = NumberedFolders(folder / "snapshots")
        self.metrics_path, self.warm_start_folder = folder / "metrics.jsonl", folder / WARM_START_FOLDER
        self.cold_folder = folder / COLD_FOLDER

    def __fspath__(self) -> str:
        return str(self.path)

    def __repr__(self) -> str:
        return f"Run({str(self.path)!r}, model={self.manifest.model!r}, progress={self.progress:.3g})"

    @classmethod
    @contextmanager
    def open(cls, path: StrPath) -> Iterator["Run"]:
        """Open the run, and keep any command from replacing it during this block. Its training may go on."""
        with locks.reading(Path(path)):
            yield cls(path)

    @classmethod
    def create(cls, path: Path, settings: RunManifest, vocabulary: Vocabulary) -> "Run":
        with publishing(path) as draft:
            copy = Vocabulary.create(draft / "vocabulary")
            for batch in vocabulary.batches(settings.words):
                copy.append(batch)
            copy.keep_phrases(vocabulary.phrases())
            initialize_run(draft, settings)
        return cls(path)

    def update_manifest(self, **changes: Any) -> None:
        """Change these fields of the manifest."""
        changed = msgspec.structs.replace(self.manifest, **changes)
        if changed != self.manifest:
            self.manifest = changed
            with publishing(self._folder / manifest.NAME) as draft:
                draft.write_bytes(changed.encode())

    @property
    def progress(self) -> float:
        """The share of training that is saved, from 0 to 1."""
        if self.manifest.epochs in self.snapshots.numbers():  # whatever has become of the checkpoints
            return 1.0
        for number in reversed(self.checkpoints.numbers()):
            with suppress(StreamvecError):  # damaged, or deleted just now by the trainer
                return min(self.manifest.fraction_done(self.checkpoint(number).manifest.position), _ALL_BUT_EXPORTED)
        return 0.0

    @property
    def is_being_finished(self) -> bool:
        """Whether the hot words are all but trained, so that the cold words and the last snapshot are what remains."""
        return self.progress == _ALL_BUT_EXPORTED

    def checkpoint(self, number: int) -> Checkpoint:
        return Checkpoint(self.checkpoints.path(number), self.manifest.config, self.manifest.corpus.blocks)

    @property
    def is_finished(self) -> bool:
        """Whether the last epoch's snapshot is there, and intact."""
        try:
            self.snapshot(self.manifest.epochs).verify()
        except StreamvecError:
            return False
        return True

    @property
    def has_checkpoint(self) -> bool:
        """Whether any checkpoint is intact."""
        for number in reversed(self.checkpoints.numbers()):
            with suppress(DamagedError):
                self.checkpoint(number).verify()
                return True
        return False

    def snapshot(self, epoch: int | None = None) -> Snapshot:
        """The snapshot of the given epoch, or the last. Only the run's trainer can rely on it to stay."""
        return Snapshot(self.snapshots.path(self._snapshot_number(epoch)))

    @contextmanager
    def snapshot_in_use(self, epoch: int | None = None) -> Iterator[Snapshot]:
        """Yield the snapshot of `epoch`, or the last, and keep the trainer from deleting it during this block."""
        while True:
            with self.snapshots.in_use(self._snapshot_number(epoch)) as folder:
                if folder:
                    yield Snapshot(folder)
                    return
            time.sleep(0.01)

    def _snapshot_number(self, epoch: int | None) -> int:
        epochs = self.snapshots.numbers()
        if not epochs:
            first = self.manifest.first_snapshot
            advice = f"The first comes after epoch {first}: go on with `streamvec train --resume`."
            raise StreamvecError(f"{self.path} has no snapshot yet. {advice}")
        if epoch is not None and epoch not in epochs:
            message = f"{self.path} has no snapshot of epoch {epoch}, only {', '.join(map(str, epochs))}."
            if self.manifest.predates_rotation(epoch):
                message += " None is taken during the dense start, whose dimensions are not the final ones."
            raise StreamvecError(message)
        return epoch or epochs[-1]

    def find_corpus(self) -> Corpus | None:
        """The corpus that the run was trained on, if it lies where it did, or beside the run."""
        recorded = Path(self.manifest.corpus_path or "corpus")
        for path in (self._folder.parent / name for name in (recorded, recorded.name, "corpus")):
            with suppress(StreamvecError):
                corpus = Corpus(path)
                if corpus.fingerprint == self.manifest.corpus.fingerprint:
                    return corpus
        return None

    def warm_start(self) -> WarmStart | None:
        config, blocks = self.manifest.config, self.manifest.corpus.blocks
        return WarmStart(self.warm_start_folder, config, blocks) if config.parent else None

    def verify_vocabulary(self) -> None:
        manifest.verify_files(self._folder, self.manifest.files)

    def verify(self) -> None:
        self.verify_vocabulary()
        if self.checkpoints.folder.exists() and (start := self.warm_start()):
            start.verify()
        for series, part in ((self.checkpoints, self.checkpoint), (self.snapshots, self.snapshot)):
            for number in series.numbers():
                with series.in_use(number) as folder:
                    if folder:
                        part(number).verify()
        if (self.cold_folder / manifest.NAME).exists():
            verify_files(self.cold_folder, ColdManifest.read(self.cold_folder).files)
        last = self.snapshots.path(self.manifest.epochs)
        if self.manifest.is_finished and not last.exists():
            raise DamagedError(f"{last} is missing. `streamvec train --resume` writes it again.")

    def atoms(self, epoch: int | None = None) -> Array:
        """SPVEC's dictionary, an atom in each row. A word's dense vector is `code @ atoms`."""
        with Run.open(self.path) as run, run.snapshot_in_use(epoch) as snapshot:
            if not (snapshot.folder / "atoms").exists():
                raise StreamvecError(f"{self.path} has no atoms: it is a run of {run.manifest.model}, not of spvec.")
            files = {name: value for name, value in snapshot.manifest.files.items() if name.startswith("atoms/")}
            verify_files(snapshot.folder, files)
            return read_array(snapshot.folder / "atoms")
