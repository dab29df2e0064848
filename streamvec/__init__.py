"""Sparse, interpretable word vectors from text of any size.

The names in `__init__.pyi` load on first use, so a program that only queries a store never imports the trainer.
"""

import lazy_loader

from streamvec.system import forking

__version__ = "0.2.0"

_load, _, _names = lazy_loader.attach_stub(__name__, __file__)
# A star import must neither hide the built-in `open` nor need an extra.
__all__ = [name for name in _names if name not in ("open", "sklearn")]


def __getattr__(name: str) -> object:
    with forking.importing:
        return _load(name)


def __dir__() -> list[str]:
    return [*__all__, "open", "__version__"]
