"""Compiling leaves more memory behind than a budget has to spare, so it is done in a process that then ends."""

import subprocess
import sys
import threading
from collections.abc import Iterable
from functools import cache

from streamvec import kernels, system

_one_at_a_time = threading.Lock()


def fill_cache(names: Iterable[str]) -> None:
    """Whatever this fails to keep is compiled on import, which also reports the error."""
    with _one_at_a_time:
        if kernels.cache_folder() and (missing := kernels.uncompiled(names)):
            _compile_aside(*missing)


@cache
def _compile_aside(*names: str) -> None:
    command = [sys.executable, "-P", "-m", __name__, *names]
    subprocess.run(command, env=system.child_environment(), stdin=subprocess.DEVNULL, capture_output=True, check=False)


def load_lean(names: Iterable[str]) -> None:
    """For processes of our own. Numba loads scipy and its BLAS wherever they are installed, and no kernel uses them."""
    sys.modules["scipy.linalg"] = None  # type: ignore[assignment]
    kernels.load(names)


if __name__ == "__main__":
    load_lean(sys.argv[1:])
    kernels.mark_compiled(sys.argv[1:])
