"""`build`: encode, train and export in one call."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from streamvec.config.defaults import PASSES
from streamvec.corpus.corpus import Corpus, CorpusManifest
from streamvec.corpus.encoding.encode import encode
from streamvec.corpus.encoding.phrases import is_joined_from, phrases as join_phrases, phrases_of
from streamvec.errors import DamagedError, StreamvecError, require
from streamvec.events import Listener, Notice, default_listener
from streamvec.models.model import Model
from streamvec.store.file import StoreManifest, open_file
from streamvec.store.records import Precision, require_precision
from streamvec.system.atomic import StrPath, hidden_sibling, publishing
from streamvec.system.manifest import BUILT_STORE, checksum, kind_of
from streamvec.system.stopping import Deadline
from streamvec.training.request import Request
from streamvec.training.run.run import Run
from streamvec.training.train import claiming, train_claimed
from streamvec.vectors.export import export, found_content

_ENCODING: tuple[str, ...] = ("tokenizer", "token_pattern", "language", "lowercase", "boundary")
_ENCODING += ("format", "field", "where", "encoding", "errors")


def build(
    inputs: StrPath | Iterable[StrPath],
    output: StrPath,
    model: Model | str | None = None,
    *,
    phrases: bool = False,
    precision: Precision | None = None,
    index: bool | None = None,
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
    The same call again continues, and keeps a store that is there. `force` starts over.
    """
    output, deadline = Path(output), Deadline(time_limit)
    encoding = {name: options.pop(name) for name in _ENCODING if name in options}
    resources: dict[str, Any] = {"workers": workers, "memory": memory, "dask": dask}
    working: dict[str, Any] = resources | {"force": force, "progress": progress}
    require(isinstance(phrases, bool), f"phrases must be True or False, not {phrases!r}. `phrases` has the options.")
    require("resume" not in options, "build always continues where it stopped, so it takes no resume.")
    request = Request.of(model, resume=not force, force=force, **resources, **options)
    if precision is not None:
        require_precision(precision)
    run, store, progress = output / "run", output / BUILT_STORE, progress or default_listener
    with _removed_if_empty(output), claiming(run, request):
        # Bad options and a foreign store are refused before any text is read, or any output replaced.
        if force or not run.exists():
            request.parent_and_model()
        has_store = bool(found_content(store))
        is_joined = _joins_phrases(output / "corpus", phrases, request.init_from, force)
        text = encode(
            inputs, output / ("plain" if is_joined else "corpus"), time_limit=time_limit, **encoding, **working
        )
        if is_joined and (force or not _stays_joined(output / "corpus", text.path, phrases, request.init_from)):
            working["time_limit"] = None if time_limit is None else max(deadline.left, 1e-9)
            join_phrases(
                text, output / "corpus", passes=PASSES if phrases else 0, init_from=request.init_from, **working
            )
        corpus = Corpus(output / "corpus")
        if has_store and force:
            with publishing(_outdated_mark(store)) as draft:
                draft.write_text(checksum(store))
        kept = _store_to_keep(store)
        if kept and not _has_training_of(run, store, kept):
            _require_as_asked(store, kept, corpus, request, precision, index)
            progress(Notice(f"{store} is up to date, and is kept. Its run holds no intact training.", warning=True))
            return store
        again = "Repeat the command without --force to continue." if force else "Repeat the command to continue."
        trained = train_claimed(request, corpus, run, deadline, progress, again)
        kept = _store_to_keep(store)  # which may have been put there during training
        if kept:
            if not _is_made_by(kept, trained):
                raise _in_the_way(store)
            if _has_form(kept, precision, index):
                progress(Notice(f"{store} is up to date."))
                return store
            precision, index = precision or kept.precision, kept.indexed if index is None else index
        export(run, store, precision=precision, index=index, memory=memory, force=True, progress=progress)
        _outdated_mark(store).unlink(missing_ok=True)
        return store


def _joins_phrases(corpus: Path, wanted: bool, parent: StrPath | None, force: bool) -> bool:
    """Whether the corpus to train on has phrases. A build that has made its corpus keeps to that."""
    if force or kind_of(corpus) != CorpusManifest.KIND:
        return wanted or bool(parent and os.path.exists(parent) and phrases_of(parent).passes)
    with suppress(DamagedError):  # which is reported, with what to do, when the corpus is to be written
        if Corpus(corpus).manifest.tokenizer.phrases_digest:
            return True
        if wanted:
            raise StreamvecError(f"{corpus.parent} was built without --phrases. Add --force to start over with them.")
    return wanted


def _stays_joined(corpus: Path, plain: Path, wanted: bool, parent: StrPath | None) -> bool:
    """Whether a corpus is kept as it was joined, because the options are left out or their run is gone."""
    if wanted and (parent is None or os.path.exists(parent)):
        return False
    is_kept = is_joined_from(corpus, plain)
    if is_kept or wanted or parent:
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


def _outdated_mark(store: Path) -> Path:
    """The file with the checksum of a store that --force has given up. A build that is continued has no --force."""
    return hidden_sibling(store, "outdated")


def _store_to_keep(store: Path) -> StoreManifest | None:
    """The store's manifest, unless the store is missing, damaged or given up."""
    mark = _outdated_mark(store)
    if not found_content(store) or (mark.exists() and mark.read_bytes() == checksum(store).encode()):
        return None
    return open_file(store).manifest


def _in_the_way(store: Path) -> StreamvecError:
    return StreamvecError(
        f"{store} holds other vectors than this build's. Move it away and repeat the command, "
        "or add --force to replace it and train from the beginning."
    )


def _has_form(about: StoreManifest, precision: Precision | None, index: bool | None) -> bool:
    return precision in (None, about.precision) and index in (None, about.indexed)


def _is_made_by(about: StoreManifest, run: Run) -> bool:
    """Whether a store holds the last epoch of a run with these settings, on this corpus."""
    settings, made = run.manifest, about.provenance
    if (made.get("corpus"), made.get("epoch")) != (settings.corpus.fingerprint, settings.epochs):
        return False
    if run.is_finished and run.snapshot().fingerprint == made["snapshot"]:
        return True
    recorded = {name: value for name, value in _choices(made).items() if value is not None}
    return recorded.items() <= settings.config.choices.items()


def _choices(provenance: dict[str, Any]) -> dict[str, Any]:
    """A store's model, options and schedule side by side, as in `Config.choices`."""
    return {"model": provenance.get("model")} | provenance.get("options", {}) | provenance.get("schedule", {})


def _has_training_of(run: Path, store: Path, about: StoreManifest) -> bool:
    """Whether a run could give its store again without training from nothing. A store of other vectors is refused."""
    try:
        folder = Run(run)
        folder.verify_vocabulary()
    except StreamvecError:  # the run is gone, or too damaged to open
        return False
    if not _is_made_by(about, folder):
        raise _in_the_way(store)
    return folder.is_finished or folder.has_checkpoint


def _require_as_asked(
    store: Path,
    about: StoreManifest,
    corpus: Corpus,
    request: Request,
    precision: Precision | None,
    index: bool | None,
) -> None:
    made = about.provenance
    if made.get("corpus") != corpus.fingerprint:
        raise _in_the_way(store)
    recorded = _choices(made) | {"parent": bool(made.get("parent"))}
    wanted = request.choices | ({"parent": True} if request.init_from else {})
    is_as_asked = wanted.items() <= recorded.items() and _has_form(about, precision, index)
    if made["epoch"] != recorded["epochs"] or not is_as_asked:
        raise _in_the_way(store)
