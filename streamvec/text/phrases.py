"""The pairs of words that were joined in a corpus. Runs and stores keep them, to join new text in the same way."""

import re
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from itertools import pairwise, zip_longest

import msgspec

from streamvec.text.tokenizer import JOINER, Tokenizer

_BETWEEN = "\0"  # the two words of a pair, since a word may hold a space
_LINE_ENDS, _BLANK_LINES = re.compile(r"[\r\n]"), re.compile(r"(?:(?>\r\n|\r|\n)[ \t\f\v]*){2,}")


class Phrases(msgspec.Struct, frozen=True, dict=True):
    """Each pass joins a pair unless a stronger one overlaps it, and the next pass takes what was joined for a word."""

    passes: tuple[str, ...] = ()  # each with a line for each pair, strongest first
    across_lines: bool = False  # whether only a blank line parts a pair, as with --boundary paragraph

    @classmethod
    def from_bytes(cls, encoded: bytes | memoryview) -> "Phrases":
        return msgspec.msgpack.decode(encoded, type=cls) if encoded else cls()

    def to_bytes(self) -> bytes:
        return msgspec.msgpack.encode(self)

    def with_pass(self, pairs: Iterable[tuple[str, str]]) -> "Phrases":
        return Phrases((*self.passes, "\n".join(map(_BETWEEN.join, pairs))), self.across_lines)

    def pairs(self, number: int) -> Iterator[tuple[str, str]]:
        """Those of one pass, counted from 0, strongest first. There are none after the last pass."""
        for line in re.finditer(".+", self.passes[number] if number < len(self.passes) else ""):
            left, _, right = line[0].partition(_BETWEEN)
            yield left, right

    def leading_to(self, is_word: Callable[[str], bool]) -> "Phrases":
        """Only the pairs that make a word, or a part of one that a later pass completes.

        So they reveal no text that those words do not spell out themselves.
        """
        passes: list[str] = []
        parts: set[str] = set()
        for number in reversed(range(len(self.passes))):
            kept = [pair for pair in self.pairs(number) if JOINER.join(pair) in parts or is_word(JOINER.join(pair))]
            passes.insert(0, "\n".join(map(_BETWEEN.join, kept)))
            parts.update(word for pair in kept for word in pair if JOINER in word)
        return Phrases(tuple(passes), self.across_lines)

    def includes(self, other: "Phrases") -> bool:
        """Whether all the other's pairs are here too, as the strongest of their passes."""
        both = zip_longest(self.passes, other.passes, fillvalue="")
        return all(not theirs or f"{ours}\n".startswith(f"{theirs}\n") for ours, theirs in both)

    @cached_property
    def _strengths(self) -> list[dict[str, int]]:
        return [{line: n for n, line in enumerate(reversed(each.split("\n")), 1)} for each in self.passes]

    def join(self, words: list[str], normalize: Callable[[str], str] = str) -> list[str]:
        """The words of one line, with their phrases joined. A pair is looked up in its normalised form."""
        for strengths in self._strengths:
            normal = list(map(normalize, words))
            strength = [0, *(strengths.get(_BETWEEN.join(pair), 0) for pair in pairwise(normal)), 0]
            words, given = [], words
            for place, word in enumerate(given):  # strength[place] is that of the pair which ends here
                if place and strength[place - 1] < strength[place] >= strength[place + 1]:
                    words[-1] = normal[place - 1] + JOINER + normal[place]
                else:
                    words.append(word)
        return words

    def split(self, text: str, tokenizer: Tokenizer, trained: Tokenizer | None) -> list[str]:
        """The words of a text, with their phrases joined. The pairs are spelled as by the `trained` tokenizer."""
        if not self.passes:
            return tokenizer.split(text)
        lines = (_BLANK_LINES if self.across_lines else _LINE_ENDS).split(text)
        normalize = trained.normalize if trained and trained != tokenizer else str
        return [word for line in lines for word in self.join(tokenizer.split(line), normalize)]
