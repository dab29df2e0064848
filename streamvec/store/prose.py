"""Finding a store's words in prose, where the store does not record how its corpus was split into words.

That is so for an imported store, and for a corpus that another program prepared, to be split at white space.
"""

import re
from collections.abc import Callable
from functools import lru_cache

from streamvec.text.tokenizer import Tokenizer

_CHUNKS = re.compile(r"\S+", re.ASCII)
_JOINTS = re.compile(r"[-.]|'\w{1,2}$|'")  # an ending such as 's is no word of its own
_PUNCTUATION = ",;:!?()[]{}\"'“”„‘’«»…"
_PUNCTUATION_AND_DOT = _PUNCTUATION + "."
_REMEMBERED = 1 << 16  # chunks


class ProseSplitter:
    """It cuts a text at white space into chunks, and cuts a chunk further only while the store lacks it.

    So "C++" and "well-known" stay whole in a store that has them, while "Violin," becomes "violin".
    """

    def __init__(self, spelling: Callable[[str], str | None]) -> None:
        """`spelling` gives a word as the store writes it, or None if the store lacks it."""
        self.spelling = spelling
        self._tokenizer = Tokenizer.named("unicode", lowercase=False)
        self._words_of = lru_cache(_REMEMBERED)(self._split_chunk)

    def split(self, text: str) -> list[str]:
        return [word for chunk in _CHUNKS.findall(text) for word in self._words_of(chunk)]

    def _split_chunk(self, chunk: str) -> list[str]:
        for form in (chunk, chunk.strip(_PUNCTUATION), chunk.strip(_PUNCTUATION_AND_DOT)):  # "U.S.," keeps its dot
            if known := self._in_any_case(form):
                return [known]
        return [part for word in self._tokenizer.split(chunk) for part in self._split_word(word)]

    def _split_word(self, word: str) -> list[str]:
        """The word, or else its parts if the store has them all. An unknown word stays whole, to be guessed."""
        if known := self._in_any_case(word):
            return [known]
        parts = [self._in_any_case(part) or "" for part in _JOINTS.split(word) if part]
        return parts if all(parts) else [word]

    def _in_any_case(self, word: str) -> str | None:
        return self.spelling(word) or self.spelling(word.lower()) or self.spelling(word.capitalize())
