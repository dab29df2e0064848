"""Known words that are spelled almost like a given one, whatever their case and accents."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence

_ACCENTS = re.compile("[\u0300-\u036f]")
_LETTERS = 25  # that a typist could have hit by mistake


def _bare(word: str) -> str:
    return word.lower() if word.isascii() else _ACCENTS.sub("", unicodedata.normalize("NFKD", word.casefold()))


def other_forms(word: str) -> list[str]:
    """The word in the usual cases, with its accents and then without."""
    return [form for each in (word, _bare(word)) for form in (each.lower(), each.capitalize(), each.upper())]


class TypoIndex:
    """Words in order of frequency, to be searched by edit distance."""

    def __init__(self, words: Sequence[str], first_rank: int = 0) -> None:
        self.words, self._first_rank = words, first_rank
        self._by_length: dict[int, dict[int, str]] = {}
        for place, bare in enumerate(map(_bare, words)):
            self._by_length.setdefault(len(bare), {})[place] = bare

    def near(self, word: str, edits: int) -> list[tuple[tuple[int, float], str]]:
        """The words within so many edits, each after a key that sorts the likeliest first.

        Among equally near ones that follows a noisy channel: a word is meant as often as Zipf's law says, and a letter
        that is wrong or added could have been any of 25, while one that is dropped or swapped could not.
        """
        from rapidfuzz import distance, process  # late, because most queries never need it

        typed, found = _bare(word), []
        for length in range(len(typed) - edits, len(typed) + edits + 1):
            choices = self._by_length.get(length, {})
            for bare, apart, place in process.extract(
                typed, choices, scorer=distance.OSA.distance, score_cutoff=edits, limit=None
            ):
                odds = (self._first_rank + place + 10) * _LETTERS ** (Counter(typed) - Counter(bare)).total()
                found.append(((int(apart), odds), self.words[place]))
        return sorted(found)

    def meant_by(self, word: str) -> str | None:
        """The word of which this is probably a typo. One edit makes another id, number or Chinese word, and no typo."""
        spelled = len(word) > 2 and not any(c.isdigit() or unicodedata.east_asian_width(c) == "W" for c in word)
        return next((meant for _, meant in self.near(word, int(spelled))), None)


def suggestions(word: str, vocabulary: Iterable[TypoIndex], k: int) -> list[str]:
    """The k likeliest words, other than this one. A short word may be one edit away, and a longer one two."""
    edits = min(len(word) // 2, 1 if len(word) < 6 else 2)
    found = sorted(pair for part in vocabulary for pair in part.near(word, edits) if pair[1] != word)
    return [each for _, each in found[:k]]
