"""What a store can say about a word that it lacks: a guess at its vector, and near spellings."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import NamedTuple

import numpy as np

from streamvec.errors import DamagedError, UnknownWordError
from streamvec.store.bands import bands, find_record, words_at
from streamvec.store.file import SPELLING_KEY, StoreFile
from streamvec.store.spelling import SpellingTable
from streamvec.store.typos import TypoIndex, other_forms, suggestions
from streamvec.system.arrays import Array

TYPO_WORDS = 10_000  # that a guess may take a word for a typo of. Near a rarer one, it is more often a word of its own.
_SUGGESTED_FROM = 500_000  # words, most frequent first


class Guess(NamedTuple):
    """Either the known word of which this one is a typo, or a vector with the n-grams that gave it."""

    typo_of: str | None = None
    vector: Array | None = None
    ngrams: Callable[[], list[str]] = list


def guess_from(word: str, common: TypoIndex, table: SpellingTable) -> Guess | None:
    if meant := common.meant_by(word):
        return Guess(typo_of=meant)
    vector = table.guess(word)
    return None if vector is None else Guess(None, vector, partial(table.evidence, word))


def guess_in(file: StoreFile, word: str) -> Guess | None:
    """None if the store has no spelling table, or if the word's spelling says nothing."""
    if not file.manifest.spelling:
        return None
    with file.reading():
        for form in other_forms(word):  # of any rank, unlike the words that an edit may lead to
            if find_record(file, form):
                return Guess(typo_of=form)
        if file.common_words is None:
            common = min(TYPO_WORDS, file.manifest.words) if file.manifest.is_ranked else 0
            file.common_words = TypoIndex(words_at(file, np.arange(common)))
        return guess_from(word, file.common_words, SpellingTable.from_bytes(file.view(b"meta", SPELLING_KEY)))


def suggest_in(file: StoreFile, word: str, k: int) -> list[str]:
    with file.reading():
        parts = (
            TypoIndex([each.decode() for each in band.words()], band.start) for band in bands(file, _SUGGESTED_FROM)
        )
        return suggestions(word, parts, k)


def no_table(file: StoreFile) -> str:
    return f"{file.path} has no spelling table to guess from. Only the last epoch of a run with spelling has one."


def unknown_word(file: StoreFile, word: object, guessing: bool = False) -> UnknownWordError:
    """The error, whose message offers near spellings and says why there is no guess."""

    def hint() -> str:
        why = "" if not guessing else "Its spelling says nothing." if file.manifest.spelling else no_table(file)
        near: list[str] = []
        with suppress(DamagedError):
            near = suggest_in(file, word, 3) if isinstance(word, str) else []
        return f"{why} {did_you_mean(near)}".strip()

    error = UnknownWordError(word)
    error._hint = hint
    return error


def did_you_mean(words: list[str]) -> str:
    return f"Did you mean {' or '.join(map(repr, words))}?" if words else ""
