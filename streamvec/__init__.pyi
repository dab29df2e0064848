# The package's public names, for type checkers and for lazy_loader, which takes only relative imports.
from . import sklearn as sklearn
from .corpus.corpus import Corpus as Corpus
from .encoding.encode import encode as encode, encode_texts as encode_texts
from .encoding.phrases import phrases as phrases
from .errors import (
    DamagedError as DamagedError,
    SettingError as SettingError,
    StreamvecError as StreamvecError,
    TimeLimitReached as TimeLimitReached,
    UnknownWordError as UnknownWordError,
)
from .evaluation.evaluate import evaluate as evaluate
from .events import Notice as Notice, Progress as Progress, StreamvecWarning as StreamvecWarning
from .interchange.export import export as export
from .interchange.importing import import_vectors as import_vectors
from .options.models import CBOW as CBOW, SPVEC as SPVEC, SkipGram as SkipGram, SparseCBOW as SparseCBOW
from .reporting.report import report as report
from .run.run import Run as Run
from .store.explaining import Part as Part
from .store.store import Store as Store, open as open
from .store.vectors import SparseVector as SparseVector
from .training.train import train as train
from .workflows.build import build as build
from .workflows.compare import compare as compare
from .workflows.footprint import footprint as footprint
from .workflows.inspection import info as info, verify as verify
from .workflows.sparsify import sparsify as sparsify

__version__: str
