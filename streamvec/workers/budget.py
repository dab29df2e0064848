"""How many workers a memory budget holds."""

from collections.abc import Callable

from streamvec import system
from streamvec.errors import SettingError, require_whole
from streamvec.units import MIB, format_size, parse_size

# Interpreters with their libraries, as proportional set sizes.
_DIRECTOR = 75 * MIB
_KERNELS = 110 * MIB
_FORK = 15 * MIB


def memory_budget(memory: str | int | None) -> int:
    return system.memory_limit() // 2 if memory is None else parse_size("--memory", memory)


def interpreter_bytes(workers: int) -> int:
    return _DIRECTOR + _KERNELS + (_FORK * workers if workers > 1 else 0)


def fit_workers(workers: int | None, memory: int, need: Callable[[int], int], cpus: int | None = None) -> int:
    """The workers asked for, or by default one for each CPU but no more than fit. `need` gives the bytes for n."""
    if workers is None:
        workers = next((count for count in range(cpus or system.cpu_count(), 1, -1) if need(count) <= memory), 1)
    require_whole("--workers", workers, most=1024)
    if need(workers) > memory:
        fewer = ", or use fewer --workers" if workers > 1 else ""
        raise SettingError(
            f"{format_size(memory)} of memory is too little. Give --memory {format_size(need(workers))} or more{fewer}."
        )
    return workers
