"""Sparse, interpretable word vectors from text of any size.

Names load on first use, so a program that only queries a store never imports the trainer.
"""

import importlib
from typing import TYPE_CHECKING, Any

from streamvec.system import forking

if TYPE_CHECKING:
    from streamvec.corpus.corpus import Corpus as Corpus
    from streamvec.encoding.encode import encode as encode, encode_texts as encode_texts
    from streamvec.encoding.phrases import phrases as phrases
    from streamvec.errors import (
        DamagedError as DamagedError,
        SettingError as SettingError,
        StreamvecError as StreamvecError,
        TimeLimitReached as TimeLimitReached,
        UnknownWordError as UnknownWordError,
    )
    from streamvec.evaluation.evaluate import evaluate as evaluate
    from streamvec.events import Notice as Notice, Progress as Progress, StreamvecWarning as StreamvecWarning
    from streamvec.interchange.export import export as export
    from streamvec.interchange.importing import import_vectors as import_vectors
    from streamvec.options.models import CBOW as CBOW, SPVEC as SPVEC, SkipGram as SkipGram, SparseCBOW as SparseCBOW
    from streamvec.reporting.report import report as report
    from streamvec.run.run import Run as Run
    from streamvec.store.explaining import Part as Part
    from streamvec.store.store import Store as Store, open as open
    from streamvec.store.vectors import SparseVector as SparseVector
    from streamvec.training.train import train as train
    from streamvec.workflows.build import build as build
    from streamvec.workflows.compare import compare as compare
    from streamvec.workflows.footprint import footprint as footprint
    from streamvec.workflows.inspection import info as info, verify as verify
    from streamvec.workflows.sparsify import sparsify as sparsify

__version__ = "0.2.0"

_EXPORTS = {
    "corpus.corpus": ["Corpus"],
    "encoding.encode": ["encode", "encode_texts"],
    "encoding.phrases": ["phrases"],
    "errors": ["DamagedError", "SettingError", "StreamvecError", "TimeLimitReached", "UnknownWordError"],
    "events": ["Notice", "Progress", "StreamvecWarning"],
    "interchange.export": ["export"],
    "interchange.importing": ["import_vectors"],
    "evaluation.evaluate": ["evaluate"],
    "options.models": ["CBOW", "SkipGram", "SparseCBOW", "SPVEC"],
    "reporting.report": ["report"],
    "run.run": ["Run"],
    "store.vectors": ["SparseVector"],
    "store.explaining": ["Part"],
    "store.store": ["Store", "open"],
    "training.train": ["train"],
    "workflows.build": ["build"],
    "workflows.compare": ["compare"],
    "workflows.footprint": ["footprint"],
    "workflows.inspection": ["info", "verify"],
    "workflows.sparsify": ["sparsify"],
}
_HOMES = {name: module for module, names in _EXPORTS.items() for name in names}
__all__ = sorted(_HOMES.keys() - {"open"})  # noqa: PLE0605 - a star import must not hide the built-in

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name == "sklearn":
            return importlib.import_module(f"{__name__}.sklearn")
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        with forking.importing:
            globals()[name] = getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)
        return globals()[name]


def __dir__() -> list[str]:
    return [*_HOMES, "__version__"]
