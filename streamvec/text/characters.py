"""What each character is to a tokenizer: the tables that a rule gives, and the pattern of a word that they define."""

import re
import sys
import unicodedata
from functools import cache
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamvec.text.rules import WordRule

Splitting = Literal["unicode", "whitespace", "given"]  # the last is for words that come with NUL between them
SEPARATOR, LINE_END, CONNECTOR, MARK, LETTER, IGNORED, INFIX = range(7)


class Characters(NamedTuple):
    """Two tables with an item for every code point."""

    classes: NDArray[np.uint8]
    groups: NDArray[np.uint8]  # of infixes and of what they connect, and otherwise 0


def _points(pattern: str) -> list[int]:
    """The code points that match, among the first two planes."""
    characters = np.arange(0x20000, dtype="<u4").tobytes().decode("utf-32-le", "surrogatepass")
    return [match.start() for match in re.finditer(pattern, characters) if match[0]]


@cache
def characters_of(splitting: Splitting, rule: WordRule) -> Characters:
    classes, groups = np.zeros((2, sys.maxunicode + 1), np.uint8)
    if splitting != "unicode":
        classes[:] = LETTER
        classes[list(b"\0" if splitting == "given" else b" \t\v\f")] = SEPARATOR
    else:
        by_initial = np.full(256, SEPARATOR, np.uint8)
        by_initial[list(b"LNM")] = LETTER, LETTER, MARK
        for start, stop in ((0, 0x40000), (0xE0000, 0xE1000)):  # the other planes are unassigned or private
            categories = "".join(map(unicodedata.category, map(chr, range(start, stop)))).encode()
            classes[start:stop] = by_initial[np.frombuffer(categories, np.uint8)[::2]]
        classes[_points(rule.connectors)] = CONNECTOR
        for group, (infixes, connected) in enumerate(rule.infixes.items(), 1):
            classes[_points(infixes)] = INFIX
            groups[_points(infixes) + _points(connected)] = group
        for pattern, plain in rule.look_alikes.items():  # so that text splits before it is rewritten as it does after
            points = _points(pattern)
            classes[points], groups[points] = (classes[ord(plain)], groups[ord(plain)]) if plain else (IGNORED, 0)
    classes[list(b"\r\n")] = LINE_END
    return Characters(classes, groups)


@cache
def word_pattern(splitting: Splitting, rule: WordRule) -> re.Pattern[str]:
    """The plain definition of a word in rewritten text, which the compiled tokenizer must equal."""

    def any_of(wanted: NDArray[np.bool_]) -> str:
        edges = np.flatnonzero(np.diff(wanted, prepend=False, append=False))
        ranges = "".join(f"\\U{start:08x}-\\U{stop - 1:08x}" for start, stop in edges.reshape(-1, 2))
        return f"[{ranges}]" if ranges else "(?!)"

    classes, groups = characters_of(splitting, rule)
    inside, joints = (classes == LETTER) | (classes == MARK), [any_of(classes == CONNECTOR)]
    for group in (groups == number for number in range(1, len(rule.infixes) + 1)):
        joints.append(f"(?<={any_of(group & inside)}){any_of(group & (classes == INFIX))}(?={any_of(group & inside)})")
    return re.compile(f"{any_of(classes == LETTER)}{any_of(inside)}*(?:(?:{'|'.join(joints)}){any_of(inside)}+)*")
