"""Which dimensions make up a vector, a similarity, a contrast or a text."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from streamvec.errors import require_whole
from streamvec.store.pooling import Contributions
from streamvec.system.arrays import Array

TopWords = Callable[[int, bool], list[str]]  # of a dimension, and with True those of its negative end

MARKS = {  # what each mark of `clarity.judge_dimensions` tells a reader
    "weak": "A weak dimension's top words are less alike than usual, so training with another seed may not find it.",
    "twin": "A twin shares half of its top ten words with another dimension, so the two stand for one thing.",
}


class Part(NamedTuple):
    """One dimension's part in a word, or in two words' similarity."""

    dim: int
    share: float  # of the word's squared length, or of the cosine: all parts add up to 1, or to the cosine
    values: tuple[float, ...]  # each word's value in this dimension
    words: list[str]  # the dimension's top words, from its negative end if the first word's value is negative


class ContrastPart(NamedTuple):
    """One dimension's part in the difference between the means of two lists of unit vectors."""

    dim: int
    share: float  # of the difference's squared length
    value: float  # positive if the first list has more of this dimension, and negative if the second has
    words: list[str]  # the dimension's top words, from the end at which the lists' words are


class TextPart(NamedTuple):
    """One dimension's part in a text's vector."""

    dim: int
    share: float  # of the vector's squared length; a theme's share is its value
    value: float  # as `transform` gives it
    words: list[str]  # the dimension's top words
    text_words: list[tuple[str, float]]  # those that gave the value, each with how much of it, largest first


class TextPairPart(NamedTuple):
    """One dimension's part in the cosine of two texts."""

    dim: int
    share: float  # all parts add up to the cosine
    values: tuple[float, float]  # each text's value, as `transform` gives it
    words: list[str]  # the dimension's top words
    text_words: list[tuple[str, float]]  # those that gave the first text's value, as in a TextPart
    other_words: list[tuple[str, float]]  # and those that gave the second's


def _largest(shares: Array, k: int | None) -> Iterator[tuple[int, float]]:
    """The k dimensions whose shares are furthest from 0, with those shares."""
    if k is not None:
        require_whole("-k", k, 0)
    dims = np.argsort(-abs(shares), kind="stable")[: np.count_nonzero(shares)][:k]
    return zip(dims.tolist(), shares[dims].tolist(), strict=True)


def _unit(vector: Array) -> Array:
    vector = vector.astype(np.float64)
    return vector / (np.linalg.norm(vector) or 1)


def parts_of(vectors: list[Array], k: int | None, top_words: TopWords) -> list[Part]:
    """Those of one vector, or of the cosine of two."""
    return [
        Part(dim, share, tuple(vector.item(dim) for vector in vectors), top_words(dim, vectors[0].item(dim) < 0))
        for dim, share in _largest(_unit(vectors[0]) * _unit(vectors[-1]), k)
    ]


def contrast_parts(first: Array, second: Array, k: int | None, top_words: TopWords) -> list[ContrastPart]:
    """Where the words' values are negative, as they may be in a signed store, to have more is to be further below 0."""
    difference = np.where(np.isclose(first, second, 0, 1e-12), 0, first - second)
    ends = np.sign(first + second)
    ends = np.where(ends, ends, 1)
    return [
        ContrastPart(dim, share, ends.item(dim) * difference.item(dim), top_words(dim, ends.item(dim) < 0))
        for dim, share in _largest(_unit(difference) ** 2, k)
    ]


def text_parts(text: Contributions, k: int | None, top_words: TopWords) -> list[TextPart]:
    vector = text.vector()
    return [
        TextPart(dim, share, vector.item(dim), top_words(dim, vector.item(dim) < 0), _givers(text, dim))
        for dim, share in _largest(_unit(vector) ** 2, k)
    ]


def text_pair_parts(
    text: Contributions, other: Contributions, k: int | None, top_words: TopWords
) -> list[TextPairPart]:
    return [
        TextPairPart(dim, share, (values[0], values[1]), words, _givers(text, dim), _givers(other, dim))
        for dim, share, values, words in parts_of([text.vector(), other.vector()], k, top_words)
    ]


def _givers(text: Contributions, dim: int) -> list[tuple[str, float]]:
    return [(text.words[word], value) for word, value in _largest(text.given[:, [dim]].toarray().ravel(), None)]
