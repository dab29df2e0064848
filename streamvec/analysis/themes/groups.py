"""The groups of `--by`, and the sums of their documents' shares.

The documents pass only once, and there may be as many dates as documents. So numbers and dates go into narrow bins,
which widen whenever there are too many. The final bins are chosen at the end.
"""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Collection, Sequence
from datetime import datetime
from decimal import Decimal
from functools import lru_cache
from itertools import count
from typing import Any, NamedTuple

import numpy as np
from dateutil.parser import parserinfo
from scipy.sparse import csr_array

from streamvec.analysis.themes.bins import Bins, date_bins, number_bins
from streamvec.corpus.reading.values import UNIX_TIME, AmbiguousValue, as_number, as_period, as_text, is_missing
from streamvec.errors import StreamvecError
from streamvec.system.arrays import Array

MOST_NAMES = 2000  # groups that are neither numbers nor dates
MOST_NARROW_BINS = 1000
MOST_BINS = 25
_LARGEST_EXPONENT = 20  # beyond which digits are an identifier, such as a hash, and not a quantity
# 201901, or 20190131 with or without a time of day.
_DIGITS_OF_DATE = re.compile(r"(1[5-9]|20)\d\d(0[1-9]|1[0-2])(?P<day>\d\d(\d{4}(\d\d)?)?)?(\.0)?")
# Any long number could be a Unix time, so only its field's name tells it from an amount or an id.
_NAME_OF_TIME = re.compile(
    r"\b((date|unix|[cm])?time(stamp)?|(pub)?date|day|epoch|unix|utc|(creat|publish|post|modifi|updat|add)ed)\b(?! id$)"
    r"|\b(at|on|ts)$"
)
_BETWEEN_WORDS = re.compile(r"[\W_]+|(?<=[a-z])(?=[A-Z])")  # of a name such as created_utc or sentAt
_MAYBE_MISSING = "na", "none"  # among names, these may be Namibia, or the party of someone who has none

Key = Decimal | datetime | str | None  # None for a missing value


class Group(NamedTuple):
    label: str | None
    position: float | datetime | None  # on the field's axis, if the field is ordered and the group is on it
    documents: int
    size: int  # the documents that have a known word, which are those that the means are of
    means: Array
    squares: Array  # the mean squared shares


class Groups:
    """Digits are dates only if all of them can be. Until that is known, the documents are grouped in both ways."""

    def __init__(self, field: str) -> None:
        self._field, self._as_numbers = field, _Sums(field, digits_are_dates=False)
        self._as_dates: _Sums | None = _Sums(field, digits_are_dates=True)

    def add(self, values: Sequence[Any], places: Sequence[str], shares: Array) -> None:
        numbers = (text for text in map(as_text, values) if re.fullmatch(r"[-+]?\d+\.?\d*", text))
        if self._as_dates and all(_date_in_digits(text, self._field) for text in numbers):
            self._as_dates.add(values, places, shares)
        else:
            self._as_dates = None
        self._as_numbers.add(values, places, shares)

    def result(self) -> list[Group]:
        """Numbers and dates in their order, then names in theirs, and last the documents with no value."""
        return (self._as_dates or self._as_numbers).result()


class _Sums:
    def __init__(self, field: str, digits_are_dates: bool) -> None:
        self._field, self._digits_are_dates = field, digits_are_dates
        self._sums: dict[Key, Array] = {}  # the documents, the size, and then each share and each squared share
        self._bins: dict[type, Bins] = {}  # for numbers and for dates, once there are too many
        self._whole = True  # whether all the numbers are
        self._ambiguity = ""  # about the first value that could be read in two ways
        self._ambiguous: set[str] = set()
        self._names: dict[str, str] = {}  # the first spelling of each, by its plainest
        self._decimals: dict[Decimal, set[str]] = defaultdict(set)  # the spellings of the first few

    def add(self, values: Sequence[Any], places: Sequence[str], shares: Array) -> None:
        keys = list(map(self._key, values, places))
        for kind in (Decimal, datetime):
            held = {key for key in {*self._sums, *map(self._binned, keys)} if isinstance(key, kind)}
            if len(held) > MOST_NARROW_BINS:
                self._widen(kind, held, MOST_NARROW_BINS)
        rows: dict[Key, int] = defaultdict(count().__next__)
        members = [rows[self._binned(key)] for key in keys]
        self._require_few_names({*self._sums, *rows})
        adding = csr_array((np.ones(len(keys)), (members, np.arange(len(keys)))))
        counts = np.column_stack([np.ones(len(keys)), shares.any(axis=1)])
        sums = np.hstack([adding @ counts, adding @ shares, adding @ np.square(shares)])
        for key, row in zip(rows, sums, strict=True):
            self._sums[key] = self._sums.get(key, 0) + row

    def result(self) -> list[Group]:
        ordered = [[key for key in self._sums if isinstance(key, kind)] for kind in (Decimal, datetime)]
        if self._ambiguous and any(ordered):
            raise StreamvecError(self._ambiguity)
        self._require_one_spelling()
        for name in [key for key in self._sums if isinstance(key, str) and is_missing(key) and any(ordered)]:
            self._sums[None] = self._sums.get(None, 0) + self._sums.pop(name)
        everyone, groups = sum(row[0] for key, row in self._sums.items() if key is not None), []
        for keys in filter(None, ordered):
            kind = type(keys[0])
            is_axis = sum(self._sums[key][0] for key in keys) > everyone / 2
            bins = self._widen(kind, keys, MOST_BINS)
            for start in sorted(key for key in self._sums if isinstance(key, kind)):
                groups.append(self._group(start, bins.label(start), bins.middle(start) if is_axis else None))
        names = _in_order([key for key in self._sums if isinstance(key, str)])
        return groups + [self._group(name, name, None) for name in [*names, None] if name in self._sums]

    def _group(self, key: Key, label: str | None, position: float | datetime | None) -> Group:
        documents, size = self._sums[key][:2].astype(int).tolist()
        means, squares = self._sums[key][2:].reshape(2, -1) / max(size, 1)
        return Group(label, position, documents, size, means, squares)

    def _key(self, value: Any, place: str) -> Key:
        if isinstance(value, list | dict):
            raise StreamvecError(f"{place}: `{self._field}` holds several values, and --by needs one for a document.")
        text = "" if value is None else as_text(value)
        try:
            key = (self._digits_are_dates and _date_in_digits(text, self._field)) or _read(text)
        except AmbiguousValue as error:
            self._note_ambiguous(text, f"{place}: {error}.")
            return text
        if isinstance(key, Decimal):
            self._whole &= key == key.to_integral_value()
            if key % 1 and len(self._decimals) <= MOST_BINS:
                self._decimals[key].add(text.partition(".")[2])
        elif isinstance(key, str):  # "WHIG" and "Whig." are no other party than "Whig"
            key = self._names.setdefault(unicodedata.normalize("NFKC", key).casefold().removesuffix("."), key)
        return key

    def _note_ambiguous(self, text: str, message: str) -> None:
        """A few such values, such as versions, can be names. Many, or some among dates, would need an order."""
        self._ambiguity = self._ambiguity or f"{message} For --by, write dates as 2024-01-31, and numbers as 1234.5."
        self._ambiguous.add(text)
        if len(self._ambiguous) > MOST_BINS:
            raise StreamvecError(self._ambiguity)

    def _require_one_spelling(self) -> None:
        """Among a few values, 3.1 and 3.10 may be one number or two versions."""
        for number, endings in self._decimals.items():
            if len(endings) > 1 and len(self._decimals) <= MOST_BINS:
                one, other = (f"{int(number)}.{ending}" for ending in sorted(endings)[:2])
                raise StreamvecError(
                    f"`{self._field}` has both {one} and {other}. For --by, write a number in one way, "
                    f"and a version with a letter, as v{other}."
                )

    def _binned(self, key: Key) -> Key:
        return self._bins[type(key)].start(key) if type(key) in self._bins else key

    def _widen(self, kind: type, values: Collection[Any], most: int) -> Bins:
        """Move to the narrowest bins of which `most` hold the values. All but the final bins nest in wider ones."""
        before = self._bins.get(kind)
        options = number_bins(values, self._whole, before) if kind is Decimal else date_bins(values, before)
        usable = (bins for bins in options if bins.nests or most == MOST_BINS)
        self._bins[kind] = next(bins for bins in usable if len(set(map(bins.start, values))) <= most)
        narrow, self._sums = self._sums, {}
        for key, row in narrow.items():
            start = self._binned(key)
            self._sums[start] = self._sums.get(start, 0) + row
        return self._bins[kind]

    def _require_few_names(self, keys: set[Key]) -> None:
        names = sorted(key for key in keys if isinstance(key, str))
        if len(names) > MOST_NAMES:
            raise StreamvecError(
                f"`{self._field}` has over {MOST_NAMES:,} values that are neither numbers nor dates, such as "
                f"{names[0]!r:.60}. That is too many groups for --by. To have them in the table of -o, give --keep."
            )


def _in_order(names: list[str]) -> list[str]:
    """By the calendar if all are English months or weekdays, and otherwise by the alphabet."""
    for place in (parserinfo().month, parserinfo().weekday):
        if None not in map(place, names):
            return sorted(names, key=place)
    return sorted(names, key=lambda name: (name.casefold(), name))


@lru_cache(1 << 12)
def _date_in_digits(text: str, field: str) -> datetime | None:
    found = _DIGITS_OF_DATE.fullmatch(text)
    is_unix_time = UNIX_TIME.fullmatch(text) and _NAME_OF_TIME.search(_BETWEEN_WORDS.sub(" ", field).lower())
    if not (found or is_unix_time):
        return None
    try:
        is_month = found and not found["day"]
        return as_period(f"{text[:4]}-{text[4:6]}" if is_month else text).first.replace(tzinfo=None)
    except ValueError:
        return None


@lru_cache(1 << 12)
def _read(text: str) -> Key:
    """A value as a number if it is one, or else as a date by its own clock, or else as a name."""
    if is_missing(text) and text.lower() not in _MAYBE_MISSING:
        return None
    if not any(map(str.isdigit, text)):
        return text
    for read in (as_number, as_period):
        try:
            value = read(text)
        except AmbiguousValue:
            raise
        except ValueError:
            continue
        if isinstance(value, Decimal):
            return value if abs(value.adjusted()) <= _LARGEST_EXPONENT else text
        return value.first.replace(tzinfo=None)
    return text
