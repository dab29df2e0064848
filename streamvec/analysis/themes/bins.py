"""Round bins for numbers and dates, such as decades or months."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta
from decimal import ROUND_FLOOR, Decimal
from itertools import count, pairwise
from typing import Any, Protocol


class Bins(Protocol):
    """Bins of one width. Each is known by its start."""

    @property
    def nests(self) -> bool:
        """Whether each of these bins lies within one bin of any wider kind."""

    def start(self, value: Any) -> Any: ...

    def label(self, start: Any) -> str: ...

    def middle(self, start: Any) -> float | datetime: ...


@dataclass(frozen=True)
class Numbers:
    width: Decimal  # 0 if each number is a bin of its own
    whole: bool  # whether all the values are whole numbers

    @property
    def nests(self) -> bool:
        return self.width.normalize().as_tuple().digits == (1,)

    def start(self, value: Decimal) -> Decimal:
        return (value / self.width).to_integral_value(ROUND_FLOOR) * self.width if self.width else value

    def label(self, start: Decimal) -> str:
        first, last = (f"{(each + 0).normalize():f}" for each in (start, self._last(start)))  # adding turns -0 into 0
        if first == last:
            return first
        if not self.whole:
            return f"{first} to under {last}"
        return f"{first} to {last}" if start < 0 else f"{first}–{last}"

    def middle(self, start: Decimal) -> float:
        return float(start + self._last(start)) / 2

    def _last(self, start: Decimal) -> Decimal:
        return start + self.width - (self.whole and self.width >= 1)


@dataclass(frozen=True)
class Times:
    width: timedelta
    format: str
    nests: bool = True

    def start(self, value: datetime) -> datetime:
        return value - (value - datetime.min) % self.width  # which was a Monday

    def label(self, start: datetime) -> str:
        return start.strftime(self.format)

    def middle(self, start: datetime) -> datetime:
        return start + min(self.width / 2, datetime.max - start)


@dataclass(frozen=True)
class Months:
    width: int
    nests: bool = True

    def start(self, value: datetime) -> datetime:
        months = (12 * value.year + value.month - 1) // self.width * self.width
        return datetime(max(months // 12, 1), months % 12 + 1, 1)

    def label(self, start: datetime) -> str:
        if self.width > 12:
            years = self.width // 12
            return f"{start.year}–{start.year // years * years + years - 1}"
        return f"{start.year}" + {1: f"-{start.month:02}", 3: f"-Q{start.month // 3 + 1}", 12: ""}[self.width]

    def middle(self, start: datetime) -> datetime:
        return start + min(timedelta(self.width * 365.25 / 24), datetime.max - start)


_CALENDAR: tuple[Bins, ...] = (
    Times(timedelta(seconds=1), "%Y-%m-%d %H:%M:%S"),
    Times(timedelta(minutes=1), "%Y-%m-%d %H:%M"),
    Times(timedelta(hours=1), "%Y-%m-%d %H:00"),
    Times(timedelta(days=1), "%Y-%m-%d"),
    Times(timedelta(weeks=1), "week of %Y-%m-%d", nests=False),
    Months(1),
    Months(3),
    Months(12),
    *(Months(12 * years, nests=False) for years in (2, 5)),
    Months(120),
    *(Months(12 * years, nests=False) for years in (20, 50, 100, 200, 500)),
)
_UNITS = (*_CALENDAR[:4], Months(1), Months(12))  # in which dates are written


def number_bins(values: Collection[Decimal], whole: bool, narrowest: Bins | None) -> Iterator[Bins]:
    """Ever wider bins for these numbers, from the `narrowest` on, or else from a bin for each number."""
    if isinstance(narrowest, Numbers):
        least = narrowest.width
    else:
        yield Numbers(Decimal(0), whole)
        least = min(high - low for low, high in pairwise(sorted(values)))
    for exponent in count(least.adjusted()):
        yield from (Numbers(Decimal(digit).scaleb(exponent), whole) for digit in (1, 2, 5))


def date_bins(values: Collection[datetime], narrowest: Bins | None) -> Iterator[Bins]:
    """Ever wider bins for these dates, from the `narrowest` on, or else from the widest unit that they all start."""
    exact = [bins for bins in _CALENDAR if bins in _UNITS and _all_start(bins, values)]
    return iter(_CALENDAR[_CALENDAR.index(narrowest or (exact or _CALENDAR[:1])[-1]) :])


def _all_start(bins: Bins, values: Collection[datetime]) -> bool:
    return all(bins.start(value) == value for value in values)
