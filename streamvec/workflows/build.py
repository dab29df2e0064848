"""`build`: encode, train and export in one call."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from streamvec.corpus.corpus import CorpusFolder, CorpusManifest
from streamvec.encoding.encode import encode
from streamvec.encoding.phrases import is_joined_from, phrases as join_phrases, phrases_of
from streamvec.errors import DamagedError, StreamvecError, require
from streamvec.events import Listener, Notice, default_listener
from streamvec.files.atomic import StrPath
from streamvec.files.manifest import kind_of
from streamvec.interchange.export import export, found_content, is_current
from streamvec.options.models import Model
from streamvec.options.phrases import PASSES
from streamvec.options.training import TrainingOptions
from streamvec.run.run import RunFolder
from streamvec.store.file import BUILT_STORE, open_file
from streamvec.store.records import Precision, require_precision
from streamvec.system.stopping import Deadline
from streamvec.training.planning.job import flat_choices, resolve_new
from streamvec.training.train import claiming, train_claimed

_ENCODING: tuple[str, ...] = ("tokenizer", "token_pattern", "language", "lowercase", "boundary")
_ENCODING += ("format", "field", "where", "encoding", "errors")


def build(
    inputs: StrPath | Iterable[StrPath],
    output: StrPath,
    model: Model | str | None = None,
    *,
    phrases: bool = False,
    precision: Precision = 16,
    index: bool = True,
    workers: int | None = None,
    memory: str | int | None = None,
    dask: str | None = None,
    time_limit: str | float | None = None,
    force: bool = False,
    progress: Listener | None = None,
    **options: Any,
) -> Path:
    """Write `corpus`, `run` and `vectors.lmdb` into the folder `output`, and return the path of the last.

    Further `options` are those of `encode` and `train`, and where `model` is a name, that model's.
    With `phrases`, or if the run of `init_from` has some, the text is first encoded to `plain`, and then joined.
    The same call again continues, and `force` starts over.
    """
    output, deadline = Path(output), Deadline(time_limit)
    encoding = {name: options.pop(name) for name in _ENCODING if name in options}
    resources: dict[str, Any] = {"workers": workers, "memory": memory, "dask": dask}
    working: dict[str, Any] = resources | {"force": force, "progress": progress}
    require(isinstance(phrases, bool), f"phrases must be True or False, not {phrases!r}. `phrases` has the options.")
    require("resume" not in options, "build always continues where it stopped, so it takes no resume.")
    chosen = TrainingOptions.of(model, not force, force, **resources, **options)
    require_precision(precision)
    run, store, progress = output / "run", output / BUILT_STORE, progress or default_listener
    with _removed_if_empty(output), claiming(run, chosen):
        # Bad options and a foreign store are refused before any text is read, or any output replaced.
        if force or not run.exists():
            resolve_new(run, chosen)
        has_store = bool(found_content(store))
        is_joined = _joins_phrases(output / "corpus", phrases, chosen.init_from, force)
        text = encode(
            inputs, output / ("plain" if is_joined else "corpus"), time_limit=time_limit, **encoding, **working
        )
        if is_joined and (force or not _stays_joined(output / "corpus", text.path, phrases, chosen.init_from)):
            working["time_limit"] = None if time_limit is None else max(deadline.left, 1e-9)
            join_phrases(
                text, output / "corpus", passes=PASSES if phrases else 0, init_from=chosen.init_from, **working
            )
        corpus = CorpusFolder(output / "corpus")
        if has_store and not force and _should_keep_store(store, corpus, run, chosen, precision, index):
            progress(Notice(f"{store} is up to date, and is kept. Its run holds no intact training.", warning=True))
            return store
        again = "Repeat the command without --force to continue." if force else "Repeat the command to continue."
        train_claimed(chosen, corpus, run, deadline, progress, again)
        # The store follows the run. Advice to add --force would here throw the training away.
        stale = not is_current(store, run, precision, index)
        return export(run, store, precision=precision, index=index, memory=memory, force=stale, progress=progress)


def _joins_phrases(corpus: Path, wanted: bool, parent: StrPath | None, force: bool) -> bool:
    """Whether the corpus to train on has phrases. A build that has made its corpus keeps to that."""
    if force or kind_of(corpus) != CorpusManifest.KIND:
        return wanted or bool(parent and os.path.exists(parent) and phrases_of(parent).passes)
    with suppress(DamagedError):  # which is reported, with what to do, when the corpus is to be written
        if CorpusFolder(corpus).manifest.tokenizer.phrases_digest:
            return True
        if wanted:
            raise StreamvecError(f"{corpus.parent} was built without --phrases. Add --force to start over with them.")
    return wanted


def _stays_joined(corpus: Path, plain: Path, wanted: bool, parent: StrPath | None) -> bool:
    """Whether a corpus is kept as it was joined, because the options are left out or their run is gone."""
    if wanted and (parent is None or os.path.exists(parent)):
        return False
    if (is_kept := is_joined_from(corpus, plain)) or wanted or parent:
        return is_kept
    raise StreamvecError(f"{corpus} holds a corpus of other text or options. Add --force to replace it.")


@contextmanager
def _removed_if_empty(folder: Path) -> Iterator[None]:
    """Remove `folder` after the block if it is new and empty, so that a refused build leaves nothing behind."""
    is_new = not os.path.lexists(folder)
    try:
        yield
    finally:
        with suppress(OSError):
            if is_new:
                folder.rmdir()


def _should_keep_store(
    store: Path, corpus: CorpusFolder, run: Path, chosen: TrainingOptions, precision: Precision, index: bool
) -> bool:
    """Whether an intact store holds what was asked for, while its run could give that only by training from nothing."""
    about = open_file(store).manifest
    made = about.provenance
    recorded, wanted = flat_choices(made), chosen.choices
    wanted |= {"parent": True} if chosen.init_from else {}
    recorded["parent"] = bool(made.get("parent"))
    same_text = made.get("corpus") == corpus.fingerprint and made["epoch"] == recorded["epochs"]
    with suppress(StreamvecError):  # the run is gone, or too damaged to open
        (folder := RunFolder(run)).verify_vocabulary()
        is_its_run = same_text and folder.manifest.in_effect().items() <= made.items()
        if not is_its_run or folder.is_finished or folder.has_checkpoint:
            return False
    if same_text and wanted.items() <= recorded.items() and (about.precision, about.indexed) == (precision, index):
        return True
    raise StreamvecError(f"{store} holds other vectors, and its run holds no training. Add --force to replace it.")
