"""Compiled inner loops, and the only numba.

`kernels.cbow` and its siblings load on first use, so a process that only directs workers never pays for numba.
"""

import importlib
import pkgutil
from collections.abc import Iterable
from types import ModuleType
from typing import TYPE_CHECKING

from streamvec.errors import StreamvecError, address_limit, memory_advice

if TYPE_CHECKING:  # a module that is left out here loads all the same, but calls to it are not checked
    from streamvec.kernels import (
        axes as axes,
        cbow as cbow,
        codes as codes,
        cold as cold,
        contexts as contexts,
        halves as halves,
        merging as merging,
        prediction as prediction,
        quantizing as quantizing,
        rda as rda,
        sampling as sampling,
        skipgram as skipgram,
        text as text,
        themes as themes,
    )

LANES = 8  # positions that advance together and share their negatives
ALIGNMENT = 16  # floats in a cache line: every vector in a row is padded to a multiple

_MODULES = {module.name for module in pkgutil.iter_modules(__path__)}


def __getattr__(name: str) -> ModuleType:
    if name not in _MODULES:
        raise AttributeError(name)
    return importlib.import_module(f"{__name__}.{name}")


def load(names: Iterable[str]) -> None:
    try:
        for name in names:
            __getattr__(name)
    except (ImportError, OSError, MemoryError, SystemError) as error:
        if not address_limit():
            raise
        raise StreamvecError(f"Cannot load the compiled kernels. {memory_advice()}") from error


def padded(dim: int) -> int:
    return -(-dim // ALIGNMENT) * ALIGNMENT
