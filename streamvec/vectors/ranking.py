"""Whether vectors come most frequent word first. Most tools write them so, but some sort them by spelling or by id."""

import unicodedata
from collections.abc import Iterator
from itertools import chain, islice

import numpy as np

from streamvec.store.vectors import Batch

_BATCHES = 4  # that are looked at
_FEWEST_WORDS = 20  # since fewer may be in order by chance
_SORTED = 0.9  # the rank correlation with a sorted list. Sorting only the words of equal count gives far less.


def peek_ranked(batches: Iterator[Batch]) -> tuple[bool, Iterator[Batch]]:
    """Whether the order may be taken for that of frequency, and the same batches again.

    The first words decide: by their counts if they have any, and otherwise by not being sorted.
    """
    head = list(islice(batches, _BATCHES))
    counts = np.concatenate([batch.counts for batch in head])
    if counts.all():
        is_ranked = bool(np.all(counts[:-1] >= counts[1:]))
    else:
        is_ranked = not _is_sorted([word.decode() for batch in head for word in batch.words])
    return is_ranked, chain(head, batches)


def _is_sorted(words: list[str]) -> bool:
    """Whether the words ascend or descend: by code point, as in a dictionary, or as numbers do."""
    if len(words) < _FEWEST_WORDS:
        return False
    places = np.arange(len(words))
    for keys in (words, [(_letters(word), word) for word in words], [(len(word), word) for word in words]):
        order = sorted(range(len(words)), key=keys.__getitem__)
        if abs(np.corrcoef(order, places)[0, 1]) > _SORTED:
            return True
    return False


def _letters(word: str) -> str:
    """The word without its case, accents and punctuation."""
    return "".join(filter(str.isalnum, unicodedata.normalize("NFKD", word.casefold())))
