"""From texts to one vector each."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from itertools import chain, compress, islice
from typing import Any, Literal, get_args

import numpy as np

from streamvec.errors import SettingError, require
from streamvec.files.arrays import Array, offsets_of
from streamvec.store.vectors import SparseRows
from streamvec.text.tokens import TokenCheck, token_list

Pooling = Literal["mean", "sum", "max"]
Texts = Iterable[str | Sequence[str]]
LookUp = Callable[[list[str]], tuple[SparseRows, Array]]
_EXAMPLES = 200
_BATCH = 512  # texts


@dataclass
class Coverage:
    tokens: int = 0
    unknown: int = 0
    examples: list[str] = field(default_factory=list)  # some unknown words
    given: TokenCheck = field(default_factory=TokenCheck)  # of the texts that came as lists of words


def pool(
    texts: Texts, pooling: Pooling, split: Callable[[str], list[str]], look_up: LookUp, dim: int
) -> tuple[SparseRows, Coverage]:
    """Pool each text's word vectors into one. `look_up` gives words' vectors, and which of the words are known."""
    require(pooling in get_args(Pooling), f"pooling must be mean, sum or max, not {pooling!r}.")
    require(not isinstance(texts, str), "Give a list of texts, not one string: transform([text]).")
    require(not hasattr(texts, "columns"), "Give one column of texts, not a whole table.")
    parts, coverage = [], Coverage()
    lines = (_words(text, split, coverage.given) for text in texts)
    while batch := list(islice(lines, _BATCH)):
        places: dict[str, int] = {}
        tokens = np.array([places.setdefault(word, len(places)) for word in chain.from_iterable(batch)], np.int64)
        rows, known = look_up(list(places))
        coverage.tokens, coverage.unknown = (
            coverage.tokens + len(tokens),
            coverage.unknown + int(np.sum(~known[tokens])),
        )
        coverage.examples += islice(compress(places, ~known), _EXAMPLES - len(coverage.examples))
        bounds = offsets_of(np.array([len(words) for words in batch]))
        uses = SparseRows(bounds, tokens, np.ones(len(tokens), np.float32)).filtered(known[tokens])
        parts.append(_pooled(uses, rows, pooling, dim))
    return SparseRows.stack(parts), coverage


def _words(text: Any, split: Callable[[str], list[str]], check: TokenCheck) -> list[str]:
    if isinstance(text := text.as_py() if hasattr(text, "as_py") else text, str):  # an item of an Arrow array
        return split(text)
    try:
        check.add(words := token_list(text))
    except TypeError:
        raise SettingError(f"A text is a string or a list of words, not {text!r:.60}.") from None
    return words


def _pooled(uses: SparseRows, rows: SparseRows, pooling: Pooling, dim: int) -> SparseRows:
    """Pool the word vectors `rows` for each text. `uses` has a row for each text and a column for each word."""
    vectors, sizes = rows.to_scipy(dim), np.diff(uses.indptr)
    if pooling == "max":
        dense = np.zeros((len(sizes), dim), np.float32)
        for text in np.flatnonzero(sizes):
            words = np.unique(uses.indices[uses.indptr[text] : uses.indptr[text + 1]])
            dense[text] = vectors[words].max(axis=0).toarray()
    else:
        dense = (uses.to_scipy(vectors.shape[0]) @ vectors).toarray()
        if pooling == "mean":
            dense /= np.maximum(sizes, 1)[:, None]
    return SparseRows.from_dense(dense)
