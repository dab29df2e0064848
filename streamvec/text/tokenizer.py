"""How text becomes words. A corpus records its tokenizer, and its runs and stores go on using that one."""

import re
import unicodedata
from collections.abc import Iterator
from functools import lru_cache
from typing import Any, Literal, get_args

import msgspec

from streamvec.errors import SettingError, needing, require
from streamvec.text.characters import CONNECTOR, INFIX, LINE_END, SEPARATOR, Splitting, characters_of, word_pattern
from streamvec.text.rules import CURRENT, WordRule

TokenizerName = Literal["unicode", "whitespace", "icu"]
MAX_WORD_BYTES = 255
JOINER = "_"  # between the words of a phrase

# Unicode's SpecialCasing.txt: what a language does to capitals, in decomposed text, before the usual lower case.
_DOTLESS = re.compile("I(?![\u0300-\u036f])"), "\N{LATIN SMALL LETTER DOTLESS I}"
_CASING = {"tr": _DOTLESS, "az": _DOTLESS, "lt": (re.compile("([IJ]\u0328?)(?=[\u0300-\u0314])"), "\\1\u0307")}
_HAS_LETTER = re.compile(r"[^\W_]")


def _replace(pattern: str, literal: str, text: str) -> str:
    return re.sub(pattern, lambda _: literal, text)


class Tokenizer(msgspec.Struct, frozen=True):
    """The options for splitting text, with the rule that they were used with. It is recorded as it is."""

    name: Literal["unicode", "whitespace", "icu", "pattern"]
    lowercase: bool
    unicode_version: str
    pattern: str | None
    rule: WordRule
    language: str | None = None
    phrases_digest: str | None = None  # of the pairs that are joined after splitting

    @classmethod
    def named(
        cls,
        name: TokenizerName | None,
        lowercase: bool | None = None,
        pattern: str | None = None,
        language: str | None = None,
    ) -> "Tokenizer":
        known = name in (None, *get_args(TokenizerName))
        require(known, f"--tokenizer must be unicode, whitespace or icu, not {name!r}.")
        require(name is None or pattern is None, "Give --tokenizer or --token-pattern, not both.")
        if language is not None:
            require(name == "icu", "--language applies only to --tokenizer icu.")
            is_code = isinstance(language, str) and re.fullmatch(r"(?ai)[a-z]{2,3}([-_][a-z0-9]{2,8}){0,3}", language)
            require(bool(is_code), f"--language must be a code such as zh, th or tr, not {language!r:.60}.")
        tokenizer = cls(
            name or ("unicode" if pattern is None else "pattern"),
            name != "whitespace" if lowercase is None else bool(lowercase),
            unicodedata.unidata_version,
            pattern,
            CURRENT,
            language.lower().replace("-", "_") if language else None,
        )
        list(tokenizer.found_words("") if tokenizer.splitting == "given" else ())  # to raise now what would fail later
        return tokenizer

    def has_options_of(self, other: "Tokenizer") -> bool:
        """Whether both have the same options. The version of Unicode and the rule are not options."""
        return self == msgspec.structs.replace(other, unicode_version=self.unicode_version, rule=self.rule)

    def without_phrases(self) -> "Tokenizer":
        return msgspec.structs.replace(self, phrases_digest=None)

    @property
    def splitting(self) -> Splitting:
        return self.name if self.name in ("unicode", "whitespace") else "given"

    def compiled(self, any_case: bool = False) -> Any:
        """Compile the pattern with `regex`, which unlike `re` knows scripts and counts combining marks as \\w."""
        import regex  # late, because a query seldom needs it

        try:
            return regex.compile(self.pattern or "", regex.IGNORECASE * any_case)
        except (regex.error, TypeError) as error:
            raise SettingError(f"--token-pattern {self.pattern!r} is not a regular expression: {error}.") from None

    def separate_lists(self, text: bytes) -> bytes:
        """Turn the commas of a list of numbers, such as 1041,2210,877, into spaces."""
        if self.name not in ("unicode", "icu"):
            return text
        return re.sub(self.rule.number_lists.encode(), lambda match: match[0].replace(b",", b" "), text)

    def clean(self, text: str) -> str:
        """Apply the changes that come before splitting: drop soft hyphens, straighten apostrophes, and the like."""
        if self.name in ("unicode", "icu") and not text.isascii():
            for pattern, plain in self.rule.look_alikes.items():
                text = _replace(pattern, plain, text)
        return text

    def fold(self, word: str) -> str:
        """Apply lower case and NFC, where the tokenizer uses them: after splitting, but before a user's pattern."""
        if word.isascii() and not self.language:
            return word.lower() if self.lowercase else word
        if self.name in ("unicode", "icu"):
            word = re.sub(self.rule.variants, lambda match: unicodedata.normalize("NFKC", match[0]), word)
        word = self._lower(word) if self.lowercase else word
        return word if self.name == "whitespace" else unicodedata.normalize("NFC", word)

    def _lower(self, word: str) -> str:
        for pattern, small in self.rule.capitals.items():
            word = _replace(pattern, small, word)
        if casing := _CASING.get((self.language or "").partition("_")[0]):
            word = re.sub(*casing, unicodedata.normalize("NFD", word))
        return word.lower()

    def normalize(self, word: str) -> str:
        return self.fold(self.clean(word))

    def spelling(self, word: str) -> str:
        """How a corpus would write what a user has typed. Where phrases are joined, "New York" is new_york."""
        words = self.split(word) if self.phrases_digest else []
        return JOINER.join(words) if len(words) > 1 else self.normalize(word)

    def gaps_among(self, characters: set[str], splitting: Splitting) -> list[str]:
        """Those of these characters, and the pairs of them, that no word can span."""
        classes, groups = characters_of(splitting, self.rule)
        plain = {c: classes[ord(c)] for c in characters if self.clean(c) == c}
        joints = [c for c, kind in plain.items() if kind in (CONNECTOR, INFIX)]
        # An infix connects nothing that is outside its group.
        broken = [a + b for a in joints if plain[a] == INFIX for b in plain if groups[ord(b)] != groups[ord(a)]]
        return [c for c, kind in plain.items() if kind in (SEPARATOR, LINE_END)] + [
            *broken,
            *(a + b for a in joints for b in joints),
        ]

    def found_words(self, text: str) -> Iterator[str]:
        """The words that a pattern or ICU finds, in their final form, with a line feed after each line."""
        if self.name == "pattern":
            pattern = self.compiled()
            for line in re.split("[\r\n]", self.fold(text)):
                yield from (match[0] for match in pattern.finditer(line))
                yield "\n"
            return
        with needing("icu", "--tokenizer icu"):
            from icu4py.breakers import WordBreaker

        @lru_cache(1 << 16)
        def word_in(segment: str) -> str:
            return self.fold(segment) if _HAS_LETTER.search(segment) else "\n" * segment.endswith("\n")

        whole = self.clean(text).encode(errors="replace").decode() + "\n"  # ICU takes no lone surrogate
        yield from filter(None, map(word_in, WordBreaker(whole, self.language or "root")))

    def split(self, text: str) -> list[str]:
        text = self.separate_lists(text.encode(errors="surrogatepass")).decode(errors="surrogatepass")
        if self.splitting == "given":
            words = [word for word in self.found_words(text) if word != "\n"]
        else:
            words = list(map(self.fold, word_pattern(self.splitting, self.rule).findall(self.clean(text))))
        return [word for word in words if 0 < len(word.encode(errors="surrogatepass")) <= MAX_WORD_BYTES]
