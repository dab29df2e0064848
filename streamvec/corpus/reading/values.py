"""The values of a record's fields: finding them by name, and reading them as text, numbers or dates."""

import math
import re
import unicodedata
from collections.abc import Collection, Iterator
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from functools import lru_cache
from typing import Any, NamedTuple

from dateutil import parser

_NUMBER = re.compile(r"[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]{1,9})?")
_THOUSANDS = re.compile(r"[-+]?\d{1,3},\d{3}((,\d{3})+|(,\d{3})*\.\d+)")  # where no comma can be a decimal mark
_WITH_COMMAS = re.compile(r"[-+]?\d[\d.]*,\d[\d,.]*")
_MISSING = re.compile(r"NaN|nan|NaT|(?i:#?n/?a|<na>|null|none|\\N|)")  # as R, pandas, SQL and spreadsheets write it
UNIX_TIME = re.compile(r"(-?\d{9,10})((?:\d{3}){0,3})(\.\d*)?")  # seconds, and their thousandths down to nanoseconds
_DIGITS_OF_DATE = re.compile(r"\d{4}|\d{8}|(19|20)\d{10}(\d\d)?")  # 2024, 20240131, or that with a time of day
_ISO_TIME = re.compile(r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d")
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
# What a date leaves unsaid is taken from these two, which gives the first and the last moment that it can mean.
_EARLIEST, _LATEST = datetime(4, 1, 1), datetime(8, 12, 31, 23, 59, 59, 999_999)


class AmbiguousValue(ValueError):
    """A number or a date can be read in two ways."""


class Period(NamedTuple):
    """The first and last moments of a year, a day or the like. They have a time zone only if the value had one."""

    first: datetime
    last: datetime


def matching(name: str, names: Collection[str]) -> str:
    """The one of `names` that is `name`, or else the only one that is so in another case. Failing both, `name`."""
    if name in names:
        return name
    alike = [each for each in names if each.casefold() == name.casefold()]
    return alike[0] if len(alike) == 1 else name


def values_at(value: Any, path: str, joined: bool = False) -> Iterator[Any]:
    """Yield the values at a dotted path, which leads into objects and lists. If `joined`, a list of texts is one."""
    if isinstance(value, list):
        if joined and not path:  # chats keep a message as strings, among which a link or a bold word is an object
            value = [item.get("text", item) if isinstance(item, dict) else item for item in value]
        if joined and not path and value and all(isinstance(item, str) for item in value):
            yield " ".join(value)
        else:
            yield from (found for item in value for found in values_at(item, path, joined))
    elif not path:
        if value is not None and not (isinstance(value, float) and math.isnan(value)):  # as pandas writes a null
            yield value
    elif isinstance(value, dict):
        key, rest = first_step(path, value)
        yield from values_at(value.get(key), rest, joined)


def first_step(path: str, record: Collection[str]) -> tuple[str, str]:
    """The key of a record at which a dotted path begins, and the rest of the path. A key may hold dots itself."""
    whole = matching(path, record)
    if whole in record:
        return whole, ""
    key, _, rest = path.partition(".")
    return matching(key, record), rest


def as_text(value: Any) -> str:
    text = value.decode(errors="replace") if isinstance(value, bytes) else str(value)
    return unicodedata.normalize("NFC", text.strip())


def is_missing(value: Any) -> bool:
    return bool(_MISSING.fullmatch(as_text(value)))


def as_number(value: Any) -> Decimal:
    """Read a value as an exact number, or raise a ValueError that says why it is none."""
    text = as_text(value)
    if _NUMBER.fullmatch(text):
        return Decimal(text)
    if _THOUSANDS.fullmatch(text):
        return Decimal(text.replace(",", ""))
    if _WITH_COMMAS.fullmatch(text):
        raise AmbiguousValue(f"the comma in {text!r:.40} can be read in two ways")
    raise ValueError(f"{text!r:.40} is not a number")


def as_period(value: Any) -> Period:
    """Read a value as a date or a time, or raise a ValueError that says why it is none. Unix times are in UTC."""
    text = as_text(value)
    if _ISO_TIME.match(text):  # the usual case, for which dateutil is a hundred times slower
        with suppress(ValueError):
            moment = datetime.fromisoformat(text)
            return Period(moment, moment.replace(microsecond=moment.microsecond or _LATEST.microsecond))
    digits = text.removesuffix(".0")  # as pandas writes whole numbers in a column with gaps
    if _DIGITS_OF_DATE.fullmatch(digits):
        return _written_date(digits)
    if unix := UNIX_TIME.fullmatch(text):
        moment = _EPOCH + timedelta(seconds=float(f"{unix[1]}.{unix[2]}{(unix[3] or '')[1:]}"))
        return Period(moment, moment)
    if _NUMBER.fullmatch(text):
        raise ValueError(f"{text!r:.40} is not a date")
    return _written_date(text)


@lru_cache(1 << 14)
def _written_date(text: str) -> Period:
    def read(unsaid: datetime, dayfirst: bool = False) -> datetime:
        return parser.parse(text, default=unsaid, dayfirst=dayfirst, tzinfos=lambda _, offset: offset)

    try:
        first, last = read(_EARLIEST), read(_LATEST)
        swapped = first if re.match(r"\d{4}", text) else read(_EARLIEST, dayfirst=True)
    except (ValueError, ArithmeticError):
        raise ValueError(f"{text!r:.40} is not a date") from None
    if first.year != last.year or (first.month != last.month and first.day == last.day):
        raise ValueError(f"{text!r:.40} is not a whole date")
    if first != swapped or f"{first.year:04}" not in text:
        raise AmbiguousValue(f"the date {text!r:.40} can be read in two ways")
    return Period(first, last)
