"""Sizes and durations as people write them."""

import math
import re

from streamvec.errors import SettingError, require_number

MIB = 1 << 20
_NUMBER = r"(\d+(?:\.\d+)?)"


def parse_size(name: str, size: str | int) -> int:
    """Bytes from a number, or from text such as "512M" or "1.5G". The units are binary."""
    if isinstance(size, str):
        match = re.fullmatch(_NUMBER + r"\s*(?:([KMGT])I?)?B?", size.strip().upper())
        if not match:
            raise SettingError(f"{name} must be a size such as 512M or 2G, not {size!r}.")
        size = int(float(match[1]) * 1024 ** " KMGT".index(match[2] or " "))
    require_number(name, size)
    return int(size)


def parse_duration(name: str, duration: str | float) -> float:
    """Seconds from a number, or from text such as "90s" or "3h50m"."""
    if isinstance(duration, str):
        match = re.fullmatch("".join(f"(?:{_NUMBER}{unit})?" for unit in ("d", "h", "m", "s?")), duration.strip())
        if not match or not match[0]:
            raise SettingError(f"{name} must be a duration such as 90s or 3h50m, not {duration!r}.")
        duration = sum(float(part or 0) * unit for part, unit in zip(match.groups(), (86400, 3600, 60, 1), strict=True))
    require_number(name, duration)
    return float(duration)


def format_size(size: float) -> str:
    """A size that `parse_size` reads back as no less, so that it can be pasted into an option."""
    for unit, power, decimals in (("T", 40, 2), ("G", 30, 1), ("M", 20, 0), ("K", 10, 0)):
        if size >= 1 << power:
            return f"{math.ceil(size / (1 << power) * 10**decimals) / 10**decimals:g}{unit}"
    return f"{size:.0f}B"


def format_bytes(size: float) -> str:
    """A size with its whole unit, such as 42 MiB, which no reader takes for 42 million."""
    short = format_size(size)
    number, unit = short[:-1], short[-1]
    return f"{number} B" if unit == "B" else f"{number} {unit}iB"


def format_duration(seconds: float) -> str:
    size, unit = (1, "s") if seconds >= 1 else (1e-3, "ms") if seconds >= 1e-3 else (1e-6, "µs")
    return f"{seconds / size:.3g} {unit}"
