"""Every error that streamvec expects. A message says what is wrong, where, and what to do."""

import errno
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from numbers import Integral, Real
from typing import Any

try:
    import resource
except ModuleNotFoundError:  # Windows has no such limits
    resource = None  # type: ignore[assignment]


class StreamvecError(Exception):
    """The base of all expected errors."""


class SettingError(StreamvecError, ValueError):
    """An option has a value that cannot work."""


class DamagedError(StreamvecError):
    """A file of a corpus, run or store is missing, cut short or altered."""


class UnknownWordError(StreamvecError, KeyError):
    """A query word is not in the store. As for any KeyError, `args[0]` is the word."""

    _hint: Callable[[], str] = str  # called only for the message, since a search for near spellings is slow

    def __str__(self) -> str:
        return f"{self.args[0]!r:.300} is not in the vocabulary. {self._hint()}".strip()

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), self.args, {"_hint": partial(str, self._hint())}


class MissingExtraError(StreamvecError, ImportError):
    """An optional library is not installed."""


class WorkersLostError(StreamvecError):
    """A worker has died or a cluster is out of reach, but what has been saved is whole."""


class TimeLimitReached(StreamvecError):
    """The work stopped at its time limit. It is saved, and the same call continues it."""


def flag(name: str) -> str:
    """Messages name an option as the command line does."""
    return "--" + name.replace("_", "-")


def require(condition: bool, message: str) -> None:
    if not condition:
        raise SettingError(message)


def require_whole(name: str, value: object, least: int = 1, most: int = 2**63 - 1) -> None:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise SettingError(f"{name} must be a whole number of at least {least}, not {value!r}.")
    require(int(value) <= most, f"{name} must be at most {most:,}, not {value:,}.")


def require_number(name: str, value: object, *, zero: bool = False, below: float = float("inf")) -> None:
    valid = isinstance(value, Real) and (float(value) > 0 or (zero and value == 0)) and float(value) < below
    upper = "" if below == float("inf") else f" and below {below:g}"
    require(valid, f"{name} must be a number {'of at least' if zero else 'above'} 0{upper}, not {value!r}.")


@contextmanager
def needing(extra: str, purpose: str) -> Iterator[None]:
    """Around the import of a library that an extra brings."""
    try:
        yield
    except ModuleNotFoundError as error:
        packages = " ".join(f'"{each}"' for each in _packages_of(extra) or [str(error.name)])
        raise MissingExtraError(
            f"{purpose} needs the extra `{extra}`. Install it with: pip install {packages}"
        ) from error


def _packages_of(extra: str) -> list[str]:
    """Installing an extra's own packages works wherever streamvec itself came from, be it a clone or a URL."""
    from importlib import metadata  # late, because it is slow to import

    with suppress(metadata.PackageNotFoundError):
        requirements = (each.partition(";") for each in metadata.requires("streamvec") or ())
        return [package.strip() for package, _, marker in requirements if re.search(f"extra == .{extra}.$", marker)]
    return []


@contextmanager
def advising(advice: Callable[[], str]) -> Iterator[None]:
    """Add how to continue to the errors after which work can go on. Only the command itself knows that."""
    try:
        yield
    except (TimeLimitReached, WorkersLostError) as error:
        error.args = (f"{error} {advice()}",)
        raise


def address_limit() -> int | None:
    if resource is None:
        return None
    limit = resource.getrlimit(resource.RLIMIT_AS)[0]
    return None if limit == resource.RLIM_INFINITY else limit


def memory_advice() -> str:
    """For a failure that a lack of memory may have caused."""
    if limit := address_limit():
        return f"`ulimit -v` allows only {limit >> 20:,} MiB of address space, of which libraries take much. Raise it."
    return "Free some memory, or give a lower --memory."


@contextmanager
def explained(action: str) -> Iterator[None]:
    """Report the operating system's errors as a failure to do `action`, such as "write wiki.lmdb"."""
    try:
        yield
    except OSError as error:
        full = error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
        advice = " Free some disk space and try again." if full else ""
        advice = f" {memory_advice()}" if error.errno == errno.ENOMEM else advice
        if isinstance(error, PermissionError) and hasattr(error, "winerror") and error.filename2:
            advice = " Windows cannot replace what a program has open. Close it, or choose another output."
        raise StreamvecError(f"Cannot {action}: {error.strerror or error}.{advice}") from error
