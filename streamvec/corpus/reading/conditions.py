"""`--where`: conditions on the fields of a record. The value that the user typed sets the type of the comparison."""

import operator
import re
from dataclasses import dataclass
from datetime import UTC, datetime
from decimal import Decimal
from functools import cached_property
from typing import Any

from streamvec.corpus.reading.values import AmbiguousValue, Period, as_number, as_period, as_text, is_missing
from streamvec.errors import SettingError

_COMPARISONS = {"=": operator.eq, "<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
_CONDITION = re.compile(r"(?s)([^<>=]*?[^<>=!\s])\s*(!=|<=|>=|==?|<|>)(?![<>=])(.*)")
_DAY_AND_MONTH = re.compile(r"\d\d?([-/.])\d\d?\1\d{4}\b.*|\d\d?/\d\d?/\d\d")  # in either order, and then a year
_TRUTHS = {"true": "1", "false": "0"}
_SHORTEST_DATE = len("20240131")  # of those that look like a number, apart from a year
_ADVICE = "Write dates as 2024-01-31, numbers as 1234.5, and nothing for a missing value."


@dataclass(frozen=True)
class Condition:
    field: str
    comparison: str
    value: str

    @classmethod
    def parse(cls, text: str) -> "Condition":
        parts = isinstance(text, str) and _CONDITION.fullmatch(text)
        if not parts:
            raise SettingError(f"--where must be such as 'year>=1990', with =, !=, <, <=, > or >=, not {text!r:.60}.")
        value = re.sub(r"""^(["'])(.*)\1$""", r"\2", parts[3].strip())
        condition = cls(parts[1].strip(), parts[2].replace("==", "="), value)
        is_text = isinstance(condition._wanted, str)
        if is_text and parts[2][0] in "<>" and re.search(r"\d|^$", value):
            raise SettingError(f"--where cannot put {value!r:.40} in order. {_ADVICE}")
        if is_text and _DAY_AND_MONTH.fullmatch(parts[3].strip()):
            advice = f"""Write it as 2024-01-31, or in quotes to match it as text: '{parts[1]}{parts[2]}"{value}"'."""
            raise SettingError(f"The date {value} in --where can be read in two ways. {advice}")
        return condition

    @cached_property
    def _wanted(self) -> Decimal | Period | str:
        try:
            return _number(self.value)
        except ValueError:
            try:
                return as_period(self.value)
            except ValueError:
                return as_text(self.value)

    def holds(self, values: list[Any]) -> bool:
        """Whether it holds for a field with these values: for any of them, or with != for all.

        A field with none equals the empty text, and is neither above nor below anything.
        """
        if self.comparison in ("=", "!="):
            return any(self._compare("=", value) for value in values or [""]) == (self.comparison == "=")
        return any(self._compare(self.comparison, value) for value in values if not is_missing(value))

    def _compare(self, comparison: str, value: Any) -> bool:
        wanted = self._wanted
        try:
            if isinstance(wanted, str):
                return _COMPARISONS[comparison](as_text(value), wanted)
            if isinstance(wanted, Period):
                return _compare_periods(comparison, as_period(value), wanted)
            if re.fullmatch(r"[12]\d{3}", self.value):
                return _compare_with_year(comparison, value, self.value)
            return _COMPARISONS[comparison](_number(value), wanted)
        except ValueError as error:
            if comparison == "=" and not isinstance(error, AmbiguousValue):  # it is plainly another value
                return False
            raise ValueError(f"--where cannot compare `{self.field}` with {self.value}: {error}. {_ADVICE}") from None


def _number(value: Any) -> Decimal:
    return as_number(_TRUTHS.get(as_text(value).lower(), value))


def _compare_with_year(comparison: str, value: Any, year: str) -> bool:
    """What was typed may be a number or a year. So may the value be a number or a date, as 20190131 is."""
    try:
        as_numbers = _COMPARISONS[comparison](_number(value), Decimal(year))
    except ValueError:
        return _compare_periods(comparison, as_period(value), as_period(year))
    if len(as_text(value)) < _SHORTEST_DATE:
        return as_numbers
    try:
        as_dates = _compare_periods(comparison, as_period(value), as_period(year))
    except ValueError:
        return as_numbers
    if as_dates != as_numbers:
        raise AmbiguousValue(f"{as_text(value)} may be a date or a number, so order by {year}-01-01, or type {year}.0")
    return as_numbers


def _compare_periods(comparison: str, found: Period, wanted: Period) -> bool:
    """Every moment within the wanted period equals it. Without a zone in that, times count as they are written."""

    def holds_at(moment: datetime) -> bool:
        moment = moment.replace(tzinfo=(moment.tzinfo or UTC) if wanted.first.tzinfo else None)
        return _COMPARISONS[comparison]((moment > wanted.last) - (moment < wanted.first), 0)

    holds = holds_at(found.first)
    if holds != holds_at(found.last):
        raise AmbiguousValue(f"its value spans {found.first.date()} to {found.last.date()}, and is not that exact")
    return holds
