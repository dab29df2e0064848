"""How kernels are compiled: on import, for the types that their annotations give."""

from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, TypeVar, cast, get_type_hints

import numba
import numpy as np
from numba import types
from numba.core.caching import InTreeCacheLocator
from numpy.typing import NDArray

from streamvec.kernels.cache import cache_folder

F = TypeVar("F", bound=Callable[..., Any])

Bytes = Annotated[NDArray[np.uint8], types.Array(types.uint8, 1, "C", readonly=True)]
Flags = Annotated[NDArray[np.uint8], types.uint8[::1]]
ByteTable = Annotated[NDArray[np.uint8], types.uint8[:, ::1]]
Ids = Annotated[NDArray[np.uint32], types.uint32[::1]]
IdTable = Annotated[NDArray[np.uint32], types.uint32[:, ::1]]
Longs = Annotated[NDArray[np.int64], types.int64[::1]]
Floats = Annotated[NDArray[np.float32], types.float32[::1]]
Doubles = Annotated[NDArray[np.float64], types.float64[::1]]
Matrix = Annotated[NDArray[np.float32], types.float32[:, ::1]]
Halves = Annotated[NDArray[np.uint16], types.uint16[:, ::1]]  # the bits of a float16 matrix, which Numba lacks
ReadOnlyHalves = Annotated[NDArray[np.uint16], types.Array(types.uint16, 2, "C", readonly=True)]

_SCALARS = {int: types.int64, float: types.float64, bool: types.boolean}
_OPTIONS = {"nogil": True, "error_model": "numpy"}


def _numba_type(hint: Any) -> Any:
    if hint in _SCALARS:
        return _SCALARS[hint]
    if hasattr(hint, "__metadata__"):
        return hint.__metadata__[0]
    fields = get_type_hints(hint, include_extras=True).values()
    return types.BaseTuple.from_types([_numba_type(field) for field in fields], hint)


class Locator(InTreeCacheLocator):
    """Tells Numba to keep a kernel in its module's `cache_folder`."""

    def get_cache_path(self) -> str:
        return str(cache_folder(Path(self._py_file).stem))


def _compile(function: F, **options: bool) -> F:
    hints = get_type_hints(function, include_extras=True)
    signature = tuple(_numba_type(hint) for name, hint in hints.items() if name != "return")
    package, _, module = function.__module__.rpartition(".")
    cached = package == __package__ and cache_folder(module) is not None
    config: Any = numba.config
    others_locators = config.CACHE_LOCATOR_CLASSES
    config.CACHE_LOCATOR_CLASSES = f"{__name__}.Locator"
    try:
        return cast(F, numba.njit([signature], cache=cached, **_OPTIONS, **options)(function))
    finally:
        config.CACHE_LOCATOR_CLASSES = others_locators


def kernel(function: F) -> F:
    """An entry point from Python."""
    return _compile(function)


def bare_kernel(function: F) -> F:
    """An entry point that cannot allocate, and so counts no references: taking a view of an array is free."""
    return _compile(function, _nrt=False)


def inline(function: F) -> F:
    """A part of a kernel. It cannot allocate."""
    wrappers = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True}
    return cast(F, numba.njit(forceinline=True, _nrt=False, **wrappers, **_OPTIONS)(function))
