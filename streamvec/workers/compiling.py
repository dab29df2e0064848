"""Compiling leaves more memory behind than a budget has to spare, so it is done in a process that then ends."""

import subprocess
import sys
import threading
from collections.abc import Iterable
from functools import cache

from streamvec import kernels
from streamvec.kernels.cache import cache_folder, mark_compiled, uncompiled
from streamvec.system import machine

_one_at_a_time = threading.Lock()


def fill_cache(names: Iterable[str]) -> None:
    """Compile and cache the missing kernels. Any that this fails to cache compile on import, which reports errors."""
    with _one_at_a_time:
        missing = list(filter(cache_folder, uncompiled(names)))
        if missing:
            _compile_aside(*missing)


@cache
def _compile_aside(*names: str) -> None:
    command = [sys.executable, "-P", "-m", __name__, *names]
    subprocess.run(command, env=machine.child_environment(), stdin=subprocess.DEVNULL, capture_output=True, check=False)


def load_without_blas(names: Iterable[str]) -> None:
    """Load kernels without scipy's BLAS, which Numba would load and no kernel uses. Only for our own processes."""
    sys.modules["scipy.linalg"] = None  # type: ignore[assignment]
    kernels.load(names)


if __name__ == "__main__":
    load_without_blas(sys.argv[1:])
    mark_compiled(sys.argv[1:])
