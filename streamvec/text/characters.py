"""What each character is to a tokenizer, under each version of the rule that finds words.

A word starts with a letter and goes on over letters and marks, and over a connector that one of those follows. An infix
connects only two characters of its own group, as a comma does two digits. Corpora and stores record their version, so
none may change. Version 2 follows the word boundaries of Unicode's UAX #29, but hyphens connect and colons do not.
"""

import re
import sys
import unicodedata
from functools import cache
from typing import Final, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

Splitting = Literal["unicode", "whitespace", "given"]  # the last is for words that come with NUL between them
LATEST_RULE: Final = 2
SEPARATOR, LINE_END, CONNECTOR, MARK, LETTER, IGNORED, INFIX = range(7)


def _between(first: str, last: str) -> str:
    return "".join(map(chr, range(ord(first), ord(last) + 1)))


_CONNECTORS = {1: "'-_.\N{ZERO WIDTH JOINER}\N{ZERO WIDTH NON-JOINER}"}
_CONNECTORS[2] = _CONNECTORS[1] + "\N{MIDDLE DOT}\N{ARMENIAN ABBREVIATION MARK}"
_NUMBER_INFIXES = ",\N{ARABIC DECIMAL SEPARATOR}\N{ARABIC THOUSANDS SEPARATOR}\N{NARROW NO-BREAK SPACE}"
_HEBREW_INFIXES, _HEBREW = '"', _between("\u0591", "\u05bd") + "\u05bf\u05c1\u05c2\u05c7" + _between("\u05d0", "\u05f2")

# The plain form of each look-alike, and nothing for characters that only guide the layout or the voice.
_LOOK_ALIKES = {
    "'": "\u00b4\u02bc\u055a\u05f3\u2018\u2019\u201b\u2032\uff07",
    '"': "\N{HEBREW PUNCTUATION GERSHAYIM}",
    "-": "\u058a\u05be\u2010\u2011\ufe63\uff0d",
    ".": "\u2024\ufe52\uff0e",
    "_": "\u203f\u2040\u2054\ufe33\ufe34\ufe4d\ufe4e\ufe4f\uff3f",
    "\N{MIDDLE DOT}": "\N{GREEK ANO TELEIA}\N{HYPHENATION POINT}",
    "": "\N{SOFT HYPHEN}\N{ARABIC TATWEEL}\N{ARABIC LETTER MARK}\u055b\u055c\u055e\u180e\u200e\u200f\ufeff"
    + _between("\u202a", "\u202e")
    + _between("\u2060", "\u2064")
    + _between("\u2066", "\u206f"),
}
REWRITTEN = {
    1: {"\N{SOFT HYPHEN}": "", "\N{RIGHT SINGLE QUOTATION MARK}": "'"},
    2: {old: new for new, olds in _LOOK_ALIKES.items() for old in olds},
}
# Ligatures, as in text from PDFs, and full-width letters and digits. From version 2 on, they become the usual letters.
_VARIANTS = re.compile("[µĲĳĿŀſﬀ-ﬆ０-９Ａ-Ｚａ-ｚ]+")


def usual_letters(text: str) -> str:
    return _VARIANTS.sub(lambda match: unicodedata.normalize("NFKC", match[0]), text)


class Characters(NamedTuple):
    """Two tables with an item for every code point."""

    classes: NDArray[np.uint8]
    groups: NDArray[np.uint8]  # of infixes and of what they connect, and otherwise 0


def _points(characters: str) -> list[int]:
    return list(map(ord, characters))


@cache
def characters_of(splitting: Splitting, rule: int) -> Characters:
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
            groups[start:stop] = np.frombuffer(categories, "S2") == b"Nd"
        classes[_points(_CONNECTORS[rule])] = CONNECTOR
        if rule > 1:
            classes[_points(_NUMBER_INFIXES + _HEBREW_INFIXES)] = INFIX
            groups[_points(_NUMBER_INFIXES)], groups[_points(_HEBREW_INFIXES + _HEBREW)] = 1, 2
        for old, new in REWRITTEN[rule].items():  # so that text splits before it is rewritten as it does after
            classes[ord(old)], groups[ord(old)] = (classes[ord(new)], groups[ord(new)]) if new else (IGNORED, 0)
    classes[list(b"\r\n")] = LINE_END
    return Characters(classes, groups)


@cache
def word_pattern(splitting: Splitting, rule: int) -> re.Pattern[str]:
    """The plain definition of a word in rewritten text, which the compiled tokenizer must equal."""

    def any_of(wanted: NDArray[np.bool_]) -> str:
        edges = np.flatnonzero(np.diff(wanted, prepend=False, append=False))
        ranges = "".join(f"\\U{start:08x}-\\U{stop - 1:08x}" for start, stop in edges.reshape(-1, 2))
        return f"[{ranges}]" if ranges else "(?!)"

    classes, groups = characters_of(splitting, rule)
    inside, joints = (classes == LETTER) | (classes == MARK), [any_of(classes == CONNECTOR)]
    for group in (groups == 1, groups == 2):
        joints.append(f"(?<={any_of(group & inside)}){any_of(group & (classes == INFIX))}(?={any_of(group & inside)})")
    return re.compile(f"{any_of(classes == LETTER)}{any_of(inside)}*(?:(?:{'|'.join(joints)}){any_of(inside)}+)*")
