"""How an option is declared: its name, default, check and help stand once, as a field of a frozen dataclass.

The command line, the Python calls and a run's manifest all take their options from those fields.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, fields, replace
from functools import cache, partial
from typing import Any, Literal, TypeVar, get_args, get_origin, get_type_hints

from streamvec.errors import flag, require, require_number, require_whole

T = TypeVar("T", bound="Options")
Check = Callable[[str, Any], Any]  # takes a flag and a value, and raises SettingError. It may return a parsed value.


@dataclass(frozen=True)
class Option:
    default: Any  # a value, or a function of the options before it and of whatever `filled` is given
    metavar: str = ""
    help: str = ""
    check: Check | None = None  # a bool or a Literal needs none
    opposite: str = ""  # the flag that turns a switch off
    is_parsed: bool = False  # whether `check` takes text, such as "2G"
    type: Any = None  # as the field is annotated


def option(
    default: Any, metavar: str, help: str, check: Check | None = None, opposite: str = "", is_parsed: bool = False
) -> Any:
    """Declare a field of `Options`."""
    return field(default=None, metadata={"option": dict(locals())})


def default(value: Any) -> Any:
    """Give an option of a base class another default."""
    return field(default=None, metadata={"option": {"default": value}})


def whole(least: int = 1, most: int = 2**63 - 1) -> Check:
    return partial(require_whole, least=least, most=most)


def number(*, zero: bool = False, below: float = float("inf")) -> Check:
    return partial(require_number, zero=zero, below=below)


@dataclass(frozen=True, kw_only=True)
class Options:
    """An option that is left out is None, whatever its type, until `filled` gives it its default."""

    def __post_init__(self) -> None:
        for name, declared in declared_options(type(self)).items():
            value = plain(getattr(self, name))
            if value is not None:
                object.__setattr__(self, name, _checked(flag(name), declared, value))


def filled(options: T, *context: Any) -> T:
    """A copy with a default for each option that was left out."""
    for name, declared in declared_options(type(options)).items():
        if getattr(options, name) is None:
            value = declared.default(options, *context) if callable(declared.default) else declared.default
            options = replace(options, **{name: value})
    return options


def given(options: Options) -> dict[str, Any]:
    """The options that are not None."""
    return {name: value for name, value in vars(options).items() if value is not None}


def declared_options(kind: type) -> dict[str, Option]:
    """By name. A subclass may declare an option again, to change a part of it."""
    return _declared_options(kind)


@cache
def _declared_options(kind: type) -> dict[str, Option]:
    found: dict[str, dict[str, Any]] = {}
    for base in reversed(kind.__mro__[:-1]):
        for each in fields(base):
            if "option" in each.metadata:
                found[each.name] = found.get(each.name, {}) | each.metadata["option"]
    hints = get_type_hints(kind)
    return {name: Option(**arguments, type=hints[name]) for name, arguments in found.items()}


def _checked(name: str, declared: Option, value: Any) -> Any:
    if declared.check:
        parsed = declared.check(name, value)
        return value if parsed is None else parsed
    allowed = get_args(declared.type) if get_origin(declared.type) is Literal else (True, False)
    require(value in allowed, f"{name} must be {' or '.join(map(str, allowed))}, not {value!r}.")
    return allowed[allowed.index(value)]


def plain(value: Any) -> Any:
    """A sweep over np.linspace hands us NumPy's numbers, which JSON does not take."""
    return value.item() if type(value).__module__ == "numpy" and value.ndim == 0 else value
