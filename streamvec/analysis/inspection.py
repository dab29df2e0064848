"""`info` and `verify`, for a corpus, a run or a store."""

from pathlib import Path
from typing import Any

import msgspec

from streamvec.corpus.corpus import Corpus
from streamvec.errors import StreamvecError, explained
from streamvec.store.file import StoreManifest, open_file, store_in, verify_file
from streamvec.system import locks
from streamvec.system.atomic import StrPath, folder_bytes
from streamvec.system.manifest import NAME, Manifest, kind_of, require_no_unfinished_build, version_of
from streamvec.text.tokenizer import JOINER
from streamvec.training.run.run import Run

_TOP_WORDS, _PHRASES = 12, 8


def _open_folder(path: Path) -> Corpus | Run:
    if not (path / NAME).exists():
        require_no_unfinished_build(path)
        raise StreamvecError(f"{path} is not a streamvec corpus, run or store: it has no {NAME}.")
    kind = kind_of(path)
    if kind in ("snapshot", "checkpoint", "cold"):
        raise StreamvecError(f"{path} is a {kind}, which is part of a run. Give the run's folder.")
    return Run(path) if kind == "run" else Corpus(path)


def info(path: StrPath) -> dict[str, Any]:
    """Describe a corpus, run or store. docs/commands.md lists the keys."""
    path = store_in(Path(path))
    with explained(f"read {path}"), locks.reading(path):
        manifest: Manifest
        if not path.is_dir():
            path.stat()
            manifest = open_file(path).manifest
            facts, size = _store_facts(manifest), path.stat().st_size
        else:
            folder = _open_folder(path)
            manifest = folder.manifest
            facts = _run_facts(folder) if isinstance(folder, Run) else _corpus_facts(folder)
            facts["format_version"] = version_of(path)
            size = folder_bytes(path)
    return dict(msgspec.to_builtins({"kind": manifest.KIND, "format_version": manifest.VERSION} | facts), bytes=size)


def _corpus_facts(corpus: Corpus) -> dict[str, Any]:
    from streamvec.corpus.encoding.steps import read_origin

    facts = {
        name: getattr(corpus.manifest, name) for name in ("words", "tokens", "lines", "overlong_tokens", "phrases")
    }
    origin = read_origin(corpus.path)
    summary = origin.summary if origin else None
    facts |= {name: summary and getattr(summary, name) for name in ("files", "skipped", "replaced")}
    corpus.verify(shards=())
    top = corpus.vocabulary.read(0, min(corpus.words, _TOP_WORDS)).spellings()
    facts["top_words"] = [word.decode(errors="replace") for word in top]
    joined = [JOINER.join(pair) for pair in corpus.vocabulary.phrases().pairs(0)]
    facts |= {"strongest_phrases": joined[:_PHRASES], "weakest_phrases": joined[_PHRASES:][-_PHRASES:]}
    return facts | {"tokenizer": corpus.manifest.tokenizer, "fingerprint": corpus.fingerprint}


def _run_facts(run: Run) -> dict[str, Any]:
    settings, epochs, sparsity = run.manifest, run.snapshots.numbers(), None
    if epochs:
        with run.snapshot_in_use() as snapshot:
            sparsity = snapshot.manifest.sparsity
    return {
        "words": settings.words,
        "dim": settings.config.model.dim,
        "sparsity": sparsity,
        "progress": run.progress,
        "snapshots": epochs,
        "before_rotation": list(filter(settings.predates_rotation, epochs)),
        **settings.config.described(),
        "resources": settings.config.resources,
        "corpus": settings.corpus,
        "parent": settings.parent_facts,
    }


def _store_facts(store: StoreManifest) -> dict[str, Any]:
    return {
        name: getattr(store, name)
        for name in ("words", "dim", "sparsity", "precision", "indexed", "spelling", "id", "tokenizer", "provenance")
    } | {"named_dims": len(store.names), "format_version": store.format_version}


def verify(path: StrPath) -> None:
    """Check every checksum of a corpus, run or store. Raise DamagedError, naming the file, at the first that fails."""
    path = Path(path)
    if store_in(path) != path:  # the folder that `build` wrote
        for part in filter(Path.exists, (path / "plain", path / "corpus", path / "run", store_in(path))):
            verify(part)
    elif path.is_dir():
        with locks.reading(path):
            _open_folder(path).verify()
    else:
        verify_file(path)
        open_file(path)
