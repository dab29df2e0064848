"""From texts to one vector each."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain, compress, islice
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, cast, get_args

import numpy as np

from streamvec.errors import SettingError, require
from streamvec.store.bands import counts_at, read_batches
from streamvec.store.file import StoreFile
from streamvec.store.prose import ProseSplitter
from streamvec.store.vectors import SparseRows
from streamvec.system.arrays import Array, offsets_of
from streamvec.text.tokenizer import Tokenizer
from streamvec.text.tokens import TokenCheck, token_list

if TYPE_CHECKING:
    from scipy.sparse import csr_array

Pooling = Literal["mean", "sum", "max", "weighted"]
Texts = Iterable[str | Sequence[str]]
_EXAMPLES = 200
_BATCH = 512  # texts
_HALF_WEIGHT = 1e-4  # the relative frequency of a word that counts half as much as the rarest


class Found(NamedTuple):
    """Some words' vectors, with zeros for unknown words."""

    rows: SparseRows
    known: Array
    ranks: Array


@dataclass
class Pooler:
    """It pools texts, and counts the tokens that it must leave out."""

    file: StoreFile
    look_up: Callable[[list[str]], Found]
    pooling: Pooling
    splitter: Tokenizer | ProseSplitter
    tokens: int = 0
    unknown: int = 0
    examples: list[str] = field(default_factory=list)  # some unknown words
    given: TokenCheck = field(default_factory=TokenCheck)  # of the texts that came as lists of words

    def __post_init__(self) -> None:
        require(self.pooling in get_args(Pooling), f"pooling must be weighted, mean, sum or max, not {self.pooling!r}.")

    def pool(self, texts: Texts) -> SparseRows:
        require(not isinstance(texts, str), "Give a list of texts, not one string: transform([text]).")
        require(not hasattr(texts, "columns"), "Give one column of texts, not a whole table.")
        return SparseRows.stack([self._pooled(weights, vectors) for _, weights, vectors in self._batches(texts)])

    def contributions(self, text: str | Sequence[str]) -> tuple[list[str], "csr_array"]:
        """A text's distinct words, and a row for each with what it gives to the text's vector."""
        [(words, weights, vectors)] = self._batches([text])
        if self.pooling != "max":
            return words, vectors.multiply(weights.T.toarray()).tocsr()
        dense, givers = vectors[weights.indices].toarray(), [words[word] for word in weights.indices]
        if givers:
            dense *= np.arange(len(dense))[:, None] == dense.argmax(axis=0)
        return givers, SparseRows.from_dense(dense).to_scipy(dense.shape[1])

    def _batches(self, texts: Texts) -> Iterator[tuple[list[str], "csr_array", "csr_array"]]:
        """For each batch of texts: its distinct words, their weights with a row for each text, and their vectors."""
        lines = map(self._words, texts)
        while batch := list(islice(lines, _BATCH)):
            places: dict[str, int] = {}
            tokens = np.array([places.setdefault(word, len(places)) for word in chain.from_iterable(batch)], np.int64)
            found = self.look_up(list(places))
            self.tokens, self.unknown = self.tokens + len(tokens), self.unknown + int(np.sum(~found.known[tokens]))
            self.examples += islice(compress(places, ~found.known), _EXAMPLES - len(self.examples))
            bounds = offsets_of(np.array([len(words) for words in batch]))
            uses = SparseRows(bounds, tokens, np.ones(len(tokens), np.float32)).filtered(found.known[tokens])
            weights = self._weights(uses.to_scipy(len(places)), found.ranks)
            yield list(places), weights, found.rows.to_scipy(self.file.manifest.dim)

    def _words(self, text: Any) -> list[str]:
        phrases, trained = self.file.phrases, self.file.manifest.tokenizer
        if isinstance(text := text.as_py() if hasattr(text, "as_py") else text, str):  # an item of an Arrow array
            return phrases.split(text, cast(Tokenizer, self.splitter), trained)  # which needs only its `split`
        try:
            self.given.add(words := token_list(text))
        except TypeError:
            raise SettingError(f"A text is a string or a list of words, not {text!r:.60}.") from None
        return phrases.join(words, trained.normalize if trained else str)

    def _weights(self, uses: "csr_array", ranks: Array) -> "csr_array":
        uses.sum_duplicates()
        if self.pooling == "weighted":
            rarity = _HALF_WEIGHT / (_HALF_WEIGHT + _frequencies(self.file, ranks))
            uses.data = np.log1p(uses.data) * rarity[uses.indices].astype(np.float32)
        if self.pooling in ("mean", "weighted"):
            uses.data /= np.repeat(uses.sum(axis=1), np.diff(uses.indptr))
        return uses

    def _pooled(self, weights: "csr_array", vectors: "csr_array") -> SparseRows:
        if self.pooling != "max":
            return SparseRows.from_dense((weights @ vectors).toarray())
        dense = np.zeros((weights.shape[0], vectors.shape[1]), np.float32)
        for text in np.flatnonzero(np.diff(weights.indptr)):
            dense[text] = (
                vectors[weights.indices[weights.indptr[text] : weights.indptr[text + 1]]].max(axis=0).toarray()
            )
        return SparseRows.from_dense(dense)

    def warning(self, path: object, is_known: Callable[[str], bool], guessing: bool) -> str:
        """Why most tokens were left out, or nothing if they were not."""
        if self.given.warning and any(word.split() != [word] for word in self.examples):
            return self.given.warning
        if self.unknown <= self.tokens / 2:
            return ""
        split = Tokenizer.named("unicode").split
        if sum(any(map(is_known, split(token))) for token in self.examples) > len(self.examples) / 2:
            cause = 'They have capitals or punctuation that its words lack: give strings, and tokenizer="unicode".'
        else:
            cause = "Is the text in another language, or of another kind, than its corpus?"
            cause += " guess=True gives unknown words vectors." if self.file.manifest.spelling and not guessing else ""
        left_out = f"{self.unknown / self.tokens:.0%} of the tokens are not in {path}, and were left out"
        return f"{left_out}, such as {', '.join(map(repr, self.examples[:3]))}. {cause}"


def _frequencies(file: StoreFile, ranks: Array) -> Array:
    """Words' shares of the corpus. Where a store has no counts, Zipf's law gives them from the ranks.

    Where its order says nothing either, all words have the same share.
    """
    if file.tokens is None:
        file.tokens = sum(int(batch.counts.sum()) for batch in read_batches(file))
    if file.tokens:
        return counts_at(file, ranks) / file.tokens
    if not file.manifest.is_ranked:
        return np.full(len(ranks), 1 / file.manifest.words)
    return 1 / ((ranks + 1.0) * (np.log(file.manifest.words) + np.euler_gamma))
