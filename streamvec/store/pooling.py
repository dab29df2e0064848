"""From texts to one vector each."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain, compress, count, islice
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, cast, get_args

import numpy as np

from streamvec.errors import SettingError, require
from streamvec.store.file import StoreFile
from streamvec.store.prose import ProseSplitter
from streamvec.store.shares import Shares, background_of, frequencies_at, rarity, shares_of
from streamvec.store.vectors import SparseRows
from streamvec.system.arrays import Array, offsets_of
from streamvec.text.markup import without_html
from streamvec.text.tokenizer import Tokenizer
from streamvec.text.tokens import TokenCheck, token_list

if TYPE_CHECKING:
    from scipy.sparse import csr_array

Pooling = Literal["mean", "sum", "max", "weighted", "themes"]
Text = str | Sequence[str]
Texts = Iterable[Text]
_EXAMPLES = 200
_BATCH = 512  # texts


class Found(NamedTuple):
    """Some words' vectors, with zeros for unknown words."""

    rows: SparseRows
    known: Array
    ranks: Array


class Bags(NamedTuple):
    """Some texts as bags of words."""

    words: list[str]  # the distinct ones, known or not
    ranks: Array
    vectors: "csr_array"  # a row for each word
    counts: "csr_array"  # a row for each text, with how often it has each known word


class Contributions(NamedTuple):
    """What each of a text's distinct words gives to the text's vector."""

    words: list[str]
    given: "csr_array"  # a row for each word

    def vector(self) -> Array:
        return self.given.sum(axis=0)


def _as_document(text: Any) -> Any:
    """A text as `themes` reads it."""
    text = text.as_py() if hasattr(text, "as_py") else text
    return without_html(text) if isinstance(text, str) else text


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
        is_known = self.pooling in get_args(Pooling)
        require(is_known, f"pooling must be weighted, mean, sum, max or themes, not {self.pooling!r}.")

    def pool(self, texts: Texts) -> SparseRows:
        require(not isinstance(texts, str), "Give a list of texts, not one string: transform([text]).")
        require(not hasattr(texts, "columns"), "Give one column of texts, not a whole table.")
        return SparseRows.stack([SparseRows.from_dense(self._pooled(bags)) for bags in self._batches(texts)])

    def contributions(self, text: Text) -> Contributions:
        bags = next(self._batches([text]))
        if self.pooling == "themes":
            shares = self._shares(bags)
            texts, dims = shares.shares.nonzero()
            return Contributions(bags.words, shares.given(texts, dims, 1 / shares.weights[texts]))
        if self.pooling != "max":
            return Contributions(bags.words, bags.vectors.multiply(self._weights(bags).T.toarray()).tocsr())
        givers = [bags.words[word] for word in bags.counts.indices]
        dense = bags.vectors[bags.counts.indices].toarray()
        if givers:
            dense *= np.arange(len(dense))[:, None] == dense.argmax(axis=0)
        return Contributions(givers, SparseRows.from_dense(dense).to_scipy(dense.shape[1]))

    def bags(self, texts: Texts) -> Bags:
        """Split the texts, and look their words up."""
        lines = list(map(self.words_of, texts))
        bounds = offsets_of(np.array([len(words) for words in lines], np.int64))
        places: dict[str, int] = defaultdict(count().__next__)
        tokens = np.fromiter(map(places.__getitem__, chain.from_iterable(lines)), np.int64, bounds[-1])
        return self.bags_of(list(places), tokens, bounds)

    def bags_of(self, words: list[str], tokens: Array, bounds: Array) -> Bags:
        """The same for texts that are split already. `tokens` are places in `words`, and `bounds` part the texts."""
        found = self.look_up(words)
        is_known = found.known[tokens]
        self.tokens += len(tokens)
        self.unknown += int(np.sum(~is_known))
        self.examples += islice(compress(words, ~found.known), _EXAMPLES - len(self.examples))
        counts = SparseRows(bounds, tokens, np.ones(len(tokens), np.float32)).filtered(is_known).to_scipy(len(words))
        counts.sum_duplicates()
        return Bags(words, found.ranks, found.rows.to_scipy(self.file.manifest.dim), counts)

    def _batches(self, texts: Texts) -> Iterator[Bags]:
        waiting = map(_as_document, texts) if self.pooling == "themes" else iter(texts)
        while batch := list(islice(waiting, _BATCH)):
            yield self.bags(batch)

    def words_of(self, text: Any) -> list[str]:
        phrases, trained = self.file.phrases, self.file.manifest.tokenizer
        if hasattr(text, "as_py"):  # an item of an Arrow array
            text = text.as_py()
        if isinstance(text, str):
            return phrases.split(text, cast(Tokenizer, self.splitter), trained)  # which needs only its `split`
        try:
            words = token_list(text)
        except TypeError:
            raise SettingError(f"A text is a string or a list of words, not {text!r:.60}.") from None
        self.given.add(words)
        return phrases.join(words, trained.normalize if trained else str)

    def _shares(self, bags: Bags) -> Shares:
        return shares_of(bags.counts, bags.vectors, frequencies_at(self.file, bags.ranks), background_of(self.file))

    def _weights(self, bags: Bags) -> "csr_array":
        weights = bags.counts.copy()
        if self.pooling == "weighted":
            rarities = rarity(frequencies_at(self.file, bags.ranks)).astype(np.float32)
            weights.data = np.log1p(weights.data) * rarities[weights.indices]
        if self.pooling in ("mean", "weighted"):
            weights.data /= np.repeat(weights.sum(axis=1), np.diff(weights.indptr))
        return weights

    def _pooled(self, bags: Bags) -> Array:
        if self.pooling == "themes":
            return self._shares(bags).shares
        if self.pooling != "max":
            return (self._weights(bags) @ bags.vectors).toarray()
        bounds, words = bags.counts.indptr, bags.counts.indices
        dense = np.zeros((len(bounds) - 1, bags.vectors.shape[1]), np.float32)
        for text in np.flatnonzero(np.diff(bounds)):
            dense[text] = bags.vectors[words[bounds[text] : bounds[text + 1]]].max(axis=0).toarray()
        return dense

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
