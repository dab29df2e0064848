"""What a word is. This is the plain definition, which the compiled tokenizer must equal."""

import re
import sys
import unicodedata
from functools import cache
from typing import Any, Literal, get_args

import msgspec
import numpy as np
from numpy.typing import NDArray

from streamvec.errors import SettingError, require

TokenizerName = Literal["unicode", "whitespace"]
Splitting = Literal["unicode", "whitespace", "given"]  # the last is for words that come with NUL between them
MAX_WORD_BYTES = 255

# A word starts with a letter and goes on over letters and marks, and over a connector that one of those follows.
SEPARATOR, LINE_END, CONNECTOR, MARK, LETTER, IGNORED = range(6)
_CONNECTORS = "'-_.\N{ZERO WIDTH JOINER}\N{ZERO WIDTH NON-JOINER}"
_REWRITTEN = {"\N{SOFT HYPHEN}": "", "\N{RIGHT SINGLE QUOTATION MARK}": "'"}


class Tokenizer(msgspec.Struct, frozen=True):
    name: Literal["unicode", "whitespace", "pattern"]
    lowercase: bool
    unicode_version: str
    pattern: str | None = None

    @classmethod
    def named(
        cls, name: TokenizerName | None, lowercase: bool | None = None, pattern: str | None = None
    ) -> "Tokenizer":
        require(name in (None, *get_args(TokenizerName)), f"--tokenizer must be unicode or whitespace, not {name!r}.")
        require(name is None or pattern is None, "Give --tokenizer or --token-pattern, not both.")
        lowercase = name != "whitespace" if lowercase is None else bool(lowercase)
        tokenizer = cls(
            name or ("unicode" if pattern is None else "pattern"), lowercase, unicodedata.unidata_version, pattern
        )
        if pattern is not None:
            tokenizer.compiled()
        return tokenizer

    def has_options_of(self, other: "Tokenizer") -> bool:
        """Whether both have the same options. The Unicode version comes with Python, and is not an option."""
        return (self.name, self.lowercase, self.pattern) == (other.name, other.lowercase, other.pattern)

    @property
    def splitting(self) -> Splitting:
        return "given" if self.name == "pattern" else self.name

    def compiled(self, any_case: bool = False) -> Any:
        """Compile the pattern with `regex`, which unlike `re` knows scripts and counts combining marks as \\w."""
        import regex  # late, because a query seldom needs it

        try:
            return regex.compile(self.pattern or "", regex.IGNORECASE * any_case)
        except (regex.error, TypeError) as error:
            raise SettingError(f"--token-pattern {self.pattern!r} is not a regular expression: {error}.") from None

    def clean(self, text: str) -> str:
        """Apply the changes that come before splitting: drop soft hyphens and straighten apostrophes."""
        if self.name == "unicode":
            for old, new in _REWRITTEN.items():
                text = text.replace(old, new)
        return text

    def fold(self, word: str) -> str:
        """Apply lower case and NFC, where the tokenizer uses them: after splitting, but before a user's pattern."""
        word = word.lower() if self.lowercase else word
        return word if self.name == "whitespace" else unicodedata.normalize("NFC", word)

    def normalize(self, word: str) -> str:
        return self.fold(self.clean(word))

    def gaps_among(self, characters: set[str], splitting: Splitting) -> list[str]:
        """Those of these characters, and the pairs of them, that no word can span."""
        kinds = {c: character_classes(splitting)[ord(c)] for c in characters if self.clean(c) == c}
        connectors = [c for c, kind in kinds.items() if kind == CONNECTOR]
        return [c for c, kind in kinds.items() if kind in (SEPARATOR, LINE_END)] + [
            a + b for a in connectors for b in connectors
        ]

    def split(self, text: str) -> list[str]:
        if self.name == "pattern":
            lines, pattern = re.split("[\r\n]", self.fold(text)), self.compiled()
            words = [match[0] for line in lines for match in pattern.finditer(line)]
        else:
            words = list(map(self.fold, _pattern(self.name).findall(self.clean(text))))
        return [word for word in words if 0 < len(word.encode(errors="surrogatepass")) <= MAX_WORD_BYTES]


@cache
def character_classes(name: Splitting) -> NDArray[np.uint8]:
    """The class of every code point."""
    if name != "unicode":
        classes = np.full(sys.maxunicode + 1, LETTER, np.uint8)
        classes[list(b"\0" if name == "given" else b" \t\v\f")] = SEPARATOR
    else:
        by_initial = np.full(256, SEPARATOR, np.uint8)
        by_initial[list(b"LNM")] = LETTER, LETTER, MARK
        classes = np.full(sys.maxunicode + 1, SEPARATOR, np.uint8)
        for start, stop in ((0, 0x40000), (0xE0000, 0xE1000)):  # the other planes are unassigned or private
            categories = "".join(map(unicodedata.category, map(chr, range(start, stop))))
            classes[start:stop] = by_initial[np.frombuffer(categories.encode(), np.uint8)[::2]]
        classes[list(map(ord, _CONNECTORS))] = CONNECTOR
        for old, new in _REWRITTEN.items():  # so that text splits before it is cleaned as it does after
            classes[ord(old)] = classes[ord(new)] if new else IGNORED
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
