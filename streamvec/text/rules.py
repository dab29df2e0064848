"""The rule that finds words, as the data that corpora and stores record. Changing `CURRENT` changes only new corpora.

A word starts with a letter or digit and goes on over those and marks, and over a connector that one of them follows.
The current rule follows the word boundaries of Unicode's UAX #29, but hyphens connect, colons do not, and a comma
connects only the thousands of a number.
"""

import re

import msgspec

_NOTHING = "(?!)"


class WordRule(msgspec.Struct, frozen=True):
    """Every string is a regular expression for Python's `re`, but for the replacements of look-alikes and capitals."""

    connectors: str  # characters that connect any two parts of a word
    look_alikes: dict[str, str]  # characters, and the plain one that replaces them, if any
    infixes: dict[str, str] = {}  # characters, and the only characters that they connect
    number_lists: str = _NOTHING  # ASCII text within which a comma connects nothing
    variants: str = _NOTHING  # text that is normalised to NFKC
    capitals: dict[str, str] = {}  # text, and its lower case where that differs from Python's

    def __hash__(self) -> int:
        return hash(self.connectors)  # since a dict has none

    def __post_init__(self) -> None:
        keys = *self.look_alikes, *self.infixes, *self.capitals
        try:
            for pattern in (self.connectors, self.variants, *keys, *self.infixes.values()):
                re.compile(pattern)
            re.compile(self.number_lists.encode("ascii"))
        except re.error as error:
            raise ValueError(f"the tokenizer's rule has a broken pattern: {error}") from None
        if any(len(plain) > 1 for plain in self.look_alikes.values()):
            raise ValueError("the tokenizer's rule replaces a character by several")


# From the first comma of 1,000 to that of 999,999,999,999,999, unless it lies in a longer number or after a point.
_THOUSANDS = r"(?<![0-9]{4},)(?<!\.[0-9],)(?<!\.[0-9]{2},)(?<!\.[0-9]{3},)(?:[0-9]{3},){0,3}[0-9]{3}(?!,?[0-9])"

CURRENT = WordRule(
    connectors=r"[-'_.\u00b7\u055f\u200c\u200d]",  # with the middle dot, Armenian's abbreviation mark, and joiners
    look_alikes={
        r"[\u00b4\u02bc\u055a\u05f3\u2018\u2019\u201b\u2032\uff07]": "'",
        r"\u05f4": '"',
        r"[\u058a\u05be\u2010\u2011\ufe63\uff0d]": "-",
        r"[\u2024\ufe52\uff0e]": ".",
        r"[\u203f\u2040\u2054\ufe33\ufe34\ufe4d-\ufe4f\uff3f]": "_",
        r"[\u0387\u2027]": "\N{MIDDLE DOT}",
        # These only guide the layout or the voice, as a soft hyphen does.
        r"[\u00ad\u055b\u055c\u055e\u061c\u0640\u180e\u200e\u200f\u202a-\u202e\u2060-\u2064\u2066-\u206f\ufeff]": "",
    },
    infixes={
        r"[,\u066b\u066c\u202f]": r"\d",
        '"': r"[\u0591-\u05bd\u05bf\u05c1\u05c2\u05c7\u05d0-\u05f2]",  # in Hebrew's acronyms
    },
    number_lists=rf",(?<=[0-9],)(?!{_THOUSANDS})[0-9]++(?:,[0-9]++)*+",  # the comma comes first, for a fast search
    # Ligatures, as in text from PDFs, and full-width letters and digits.
    variants=r"[\u00b5\u0132\u0133\u013f\u0140\u017f\ufb00-\ufb06\uff10-\uff19\uff21-\uff3a\uff41-\uff5a]+",
    capitals={r"\u0130|I\u0307": "i"},  # Python would keep the capital's dot beside the small letter's own
)
