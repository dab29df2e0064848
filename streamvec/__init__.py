"""Sparse, interpretable word vectors from text of any size.

The names in `__init__.pyi` load on first use, so a program that only queries a store never imports the trainer.
"""

import ast
import sys
from pathlib import Path

import lazy_loader

from streamvec.system import forking

__version__ = "0.3.0"

_load, _, _names = lazy_loader.attach_stub(__name__, __file__)
_imports = ast.parse(Path(__file__).with_suffix(".pyi").read_bytes()).body
_modules = {name.name: each.module for each in _imports if isinstance(each, ast.ImportFrom) for name in each.names}
# A star import must neither hide the built-in `open` nor need an extra.
__all__ = [name for name in _names if name not in ("open", "sklearn")]


def __getattr__(name: str) -> object:
    with forking.importing:
        found = _load(name)
        _adopt_loaded_classes()
    return found


def _adopt_loaded_classes() -> None:
    """Make pickles and tracebacks say `streamvec.Store`, so that the module that defines a class is free to move."""
    for name, module in _modules.items():
        value = getattr(sys.modules.get(f"{__name__}.{module}"), name, None)
        if isinstance(value, type):
            value.__module__ = __name__


def __dir__() -> list[str]:
    return [*__all__, "open", "__version__"]
