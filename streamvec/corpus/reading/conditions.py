"""`--where`: conditions on the fields of a record."""

import operator
import re
from dataclasses import dataclass
from datetime import datetime
from decimal import Decimal
from typing import Any

from streamvec.errors import SettingError

_COMPARISONS = {"=": operator.eq, "<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
_NUMBER = re.compile(r"[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]{1,9})?")
_MISSING = re.compile(r"(?i)\s*(#?n/?a|nan|nat|null|none)?\s*")  # as R, pandas and spreadsheets write it
# Dates with the day or month first, and numbers with commas. As text, these would fall in the wrong order unnoticed.
_UNORDERED = re.compile(r"\d\d?([/.-])\d\d?\1\d\d(\d\d)?\b|[-+]?\d[\d.]*,\d[\d,.]*$")


@dataclass(frozen=True)
class Condition:
    field: str
    comparison: str
    value: str

    @classmethod
    def parse(cls, text: str) -> "Condition":
        parts = isinstance(text, str) and re.fullmatch(
            r"(?s)([^<>=]*?[^<>=!\s])\s*(!=|<=|>=|==?|<|>)(?![<>=])(.*)", text
        )
        if not parts:
            raise SettingError(f"--where must be such as 'year>=1990', with =, !=, <, <=, > or >=, not {text!r:.60}.")
        value = re.sub(r"""^(["'])(.*)\1$""", r"\2", parts[3].strip())
        if parts[2][0] in "<>" and _UNORDERED.match(value):
            raise SettingError(_cannot_order(value))
        return cls(parts[1].strip(), parts[2].replace("==", "="), value)

    def holds(self, values: list[Any]) -> bool:
        """Whether it holds for a field with these values: for any of them, or with != for all.

        A field with none equals the empty text, and is neither above nor below anything.
        """
        if self.comparison in ("=", "!="):
            return any(self._compare("=", value) for value in values or [""]) == (self.comparison == "=")
        return any(self._compare(self.comparison, value) for value in values if not _MISSING.fullmatch(str(value)))

    def _compare(self, comparison: str, value: Any) -> bool:
        text, wanted = str(value).strip(), self.value
        if text.lower() in ("true", "false"):
            text, wanted = text.lower(), wanted.lower()
        elif isinstance(value, datetime):
            text, wanted = text.removesuffix(" 00:00:00"), wanted.replace("T", " ").removesuffix(" 00:00:00")
        if _NUMBER.fullmatch(text) and _NUMBER.fullmatch(wanted):
            return _COMPARISONS[comparison](Decimal(text), Decimal(wanted))
        if comparison != "=" and _UNORDERED.match(text):
            raise ValueError(_cannot_order(text))
        return _COMPARISONS[comparison](text, wanted)


def _cannot_order(text: str) -> str:
    return f"--where cannot put {text!r:.40} in order. Write dates as 2024-01-31, and numbers as 1234.5."
