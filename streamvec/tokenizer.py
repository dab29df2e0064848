"""What a word is. This is the plain definition, which the compiled tokenizer must equal."""

import re
import sys
import unicodedata
from functools import cache
from typing import Literal, get_args

import msgspec
import numpy as np
from numpy.typing import NDArray

from streamvec.errors import require

TokenizerName = Literal["unicode", "whitespace"]
MAX_WORD_BYTES = 255

# A word starts with a letter and goes on over letters and marks, and over a connector that one of those follows.
SEPARATOR, LINE_END, CONNECTOR, MARK, LETTER = range(5)
_CONNECTORS = "'-_.\N{ZERO WIDTH JOINER}\N{ZERO WIDTH NON-JOINER}"
_REWRITTEN = {"\N{SOFT HYPHEN}": "", "\N{RIGHT SINGLE QUOTATION MARK}": "'"}


class Tokenizer(msgspec.Struct, frozen=True):
    name: TokenizerName
    lowercase: bool
    unicode_version: str

    @classmethod
    def named(cls, name: TokenizerName, lowercase: bool | None = None) -> "Tokenizer":
        require(name in get_args(TokenizerName), f"--tokenizer must be unicode or whitespace, not {name!r}.")
        return cls(name, name == "unicode" if lowercase is None else lowercase, unicodedata.unidata_version)

    def clean(self, text: str) -> str:
        """The changes that come before text is split."""
        if self.name == "unicode":
            for old, new in _REWRITTEN.items():
                text = text.replace(old, new)
        return text

    def fold(self, word: str) -> str:
        """The changes that come after."""
        word = word.lower() if self.lowercase else word
        return unicodedata.normalize("NFC", word) if self.name == "unicode" else word

    def normalize(self, word: str) -> str:
        return self.fold(self.clean(word))

    def split(self, text: str) -> list[str]:
        words = map(self.fold, _pattern(self.name).findall(self.clean(text)))
        return [word for word in words if len(word.encode()) <= MAX_WORD_BYTES]


@cache
def character_classes(name: TokenizerName) -> NDArray[np.uint8]:
    """The class of every code point."""
    if name == "whitespace":
        classes = np.full(sys.maxunicode + 1, LETTER, np.uint8)
        classes[list(b" \t\v\f")] = SEPARATOR
    else:
        by_category = {"L": LETTER, "N": LETTER, "M": MARK}
        classes = np.full(sys.maxunicode + 1, SEPARATOR, np.uint8)
        for start, stop in ((0, 0x40000), (0xE0000, 0xE1000)):  # the other planes are unassigned or private
            categories = map(unicodedata.category, map(chr, range(start, stop)))
            classes[start:stop] = [by_category.get(category[0], SEPARATOR) for category in categories]
        classes[list(map(ord, _CONNECTORS))] = CONNECTOR
    classes[list(b"\r\n")] = LINE_END
    return classes


@cache
def _pattern(name: TokenizerName) -> re.Pattern[str]:
    def any_of(*wanted: int) -> str:
        edges = np.flatnonzero(np.diff(np.isin(character_classes(name), wanted), prepend=False, append=False))
        ranges = "".join(f"\\U{start:08x}-\\U{stop - 1:08x}" for start, stop in edges.reshape(-1, 2))
        return f"[{ranges}]" if ranges else "(?!)"

    inside = any_of(LETTER, MARK)
    return re.compile(f"{any_of(LETTER)}{inside}*(?:{any_of(CONNECTOR)}{inside}+)*")
