# The package's public names, for type checkers and for lazy_loader, which takes only relative imports.
from . import sklearn as sklearn
from .analysis.compare import compare as compare
from .analysis.evaluate import evaluate as evaluate
from .analysis.footprint import footprint as footprint
from .analysis.inspection import info as info, verify as verify
from .analysis.report.report import report as report
from .analysis.themes.themes import themes as themes
from .corpus.corpus import Corpus as Corpus
from .corpus.encoding.encode import encode as encode, encode_texts as encode_texts
from .corpus.encoding.phrases import phrases as phrases
from .errors import (
    DamagedError as DamagedError,
    SettingError as SettingError,
    StreamvecError as StreamvecError,
    TimeLimitReached as TimeLimitReached,
    UnknownWordError as UnknownWordError,
)
from .events import Notice as Notice, Progress as Progress, StreamvecWarning as StreamvecWarning
from .models.dense import CBOW as CBOW, SkipGram as SkipGram
from .models.sparse_cbow import SparseCBOW as SparseCBOW
from .models.spvec import SPVEC as SPVEC
from .store.explaining import (
    ContrastPart as ContrastPart,
    Part as Part,
    TextPairPart as TextPairPart,
    TextPart as TextPart,
)
from .store.senses import Sense as Sense
from .store.store import Store as Store, open as open
from .store.vectors import SparseVector as SparseVector
from .training.run.run import Run as Run
from .training.train import train as train
from .vectors.build import build as build
from .vectors.export import export as export
from .vectors.importing import import_vectors as import_vectors
from .vectors.sparsify import sparsify as sparsify

__version__: str
