"""A worker's task: from a batch of texts to their shares, and to the words that fed each theme.

It finds the same words as `Store.transform` does, but splits the whole batch at once, with a kernel.
"""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
from functools import cached_property
from itertools import chain, count, filterfalse, islice, repeat
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import coo_array, csr_array, vstack

from streamvec import kernels
from streamvec.corpus.corpus import END_OF_LINE
from streamvec.corpus.reading import wiki
from streamvec.corpus.reading.formats import unwrapped
from streamvec.store import records
from streamvec.store.bands import read_batches
from streamvec.store.pooling import Bags, Found, Pooler
from streamvec.store.prose import ProseSplitter
from streamvec.store.shares import COMMONEST, Background, Shares, frequencies_at, shares_of
from streamvec.store.store import Store, theme_pooler
from streamvec.store.vectors import SparseRows
from streamvec.system.arrays import Array, offsets_of
from streamvec.text.characters import Splitting, characters_of
from streamvec.text.rules import CURRENT, WordRule
from streamvec.text.tokenizer import JOINER, Tokenizer

KERNELS = "text", "themes"
# A document is about a theme that has over 5% of it. A long one has many subjects, so 1% will do if that is 10 tokens.
_ABOUT, _ABOUT_IF_LONG, _ABOUT_TOKENS = 0.05, 0.01, 10
_CANDIDATES = 200  # the most words that are kept for each theme
_HELD_WORDS, _HELD_VALUES = 1 << 16, 1 << 22
_LISTED_WORDS = 1 << 18
_NO_VECTOR = records.HEADER.pack(0, 0)
_STAND_IN = 1e-6  # the factor for a batch's best document, so that it names only a theme that no document is about


class Measured(NamedTuple):
    """A batch of documents."""

    shares: Array  # a row for each
    weights: Array  # of each, in mean tokens. It is 0 for one with no known word.
    fed: coo_array  # a row for each theme and a column for each rank: what that word gave in documents about the theme
    tokens: int
    unknown: int
    commonest: int  # tokens that are among the commonest words of the store's corpus
    unknown_words: list[str]  # some of them


class Tokens(NamedTuple):
    """Lines of words, each as its place in a list of distinct words."""

    words: list[str]
    places: Array
    bounds: Array  # of the lines


class Measurer:
    """Each worker process makes one, and keeps it from one batch to the next."""

    def __init__(self, store: Store, background: Background) -> None:
        self._store, self._background, self._pooler = store, background, theme_pooler(store)
        phrases = self._pooler.file.phrases
        self._pairs = [list(phrases.pairs(number))[::-1] for number in range(len(phrases.passes))]

    def __reduce__(self) -> tuple[Any, ...]:
        return _workers_measurer, (self._store, self._background)

    def __call__(self, texts: list[str], are_wiki: list[bool]) -> Measured:
        pooler = replace(self._pooler, look_up=self._look_up, examples=[])
        bags = self._bags(pooler, [wiki.prose(t) if is_wiki else t for t, is_wiki in zip(texts, are_wiki, strict=True)])
        frequencies = frequencies_at(pooler.file, bags.ranks)
        found = shares_of(bags.counts, bags.vectors, frequencies, self._background)
        commonest = int(bags.counts.sum(axis=0, dtype=np.float64)[frequencies >= COMMONEST].sum())
        fed = _fed(found, bags.ranks, len(self._store))
        return Measured(found.shares, found.weights, fed, pooler.tokens, pooler.unknown, commonest, pooler.examples)

    @cached_property
    def _frequent(self) -> tuple[dict[str, int], csr_array]:
        """The ranks and vectors of the most frequent words, which nearly every batch has."""
        ranks: dict[str, int] = {}
        parts: list[SparseRows] = []
        for batch in read_batches(self._pooler.file):
            ranks.update(zip(map(bytes.decode, batch.words), count(len(ranks))))
            parts.append(batch.rows)
            if len(ranks) >= _HELD_WORDS or sum(len(part.values) for part in parts) >= _HELD_VALUES:
                break
        return ranks, SparseRows.stack(parts).to_scipy(self._store.dim)

    @cached_property
    def _prose_splitter(self) -> ProseSplitter:
        """The store's own, but with its words in a set, since each chunk of text is tried in several forms."""

        def spelling(word: str) -> str | None:
            if word in listed:
                return word
            return None if is_whole and word.isascii() else exact(word)

        assert isinstance(self._pooler.splitter, ProseSplitter)
        exact, is_whole = self._pooler.splitter.spelling, len(self._store) <= _LISTED_WORDS
        listed = {*islice(self._store, _LISTED_WORDS), *self._pooler.file.phrase_words}
        return ProseSplitter(spelling)

    def _look_up(self, words: list[str]) -> Found:
        """A word that LMDB does not find is unknown. That needs no second search, as the whole store was verified."""
        (held, vectors), file = self._frequent, self._pooler.file
        ranks = np.fromiter(map(held.get, words, repeat(-1)), np.int64, len(words))
        known = ranks >= 0
        frequent, others = np.flatnonzero(known), np.flatnonzero(~known)
        with file.reading():
            found = [file.record(words[place].encode(errors="surrogatepass")) for place in others.tolist()]
            headers, scaled = records.unpack_many([_NO_VECTOR, *filter(None, found)], self._store.dim, file.value_type)
            rare_vectors = scaled.unscaled().to_scipy(self._store.dim)
        rare = others[np.array([record is not None for record in found], bool)]
        known[rare] = True
        places = np.zeros(len(words), np.int64)  # among these rows: one of zeros, the rare words', and the others'
        places[np.append(rare, frequent)] = np.arange(1, 1 + known.sum())
        rows = vstack([rare_vectors, vectors[ranks[frequent]]], "csr")[places]
        ranks[others] = headers["rank"][places[others]]
        return Found(SparseRows(rows.indptr, rows.indices, rows.data), known, ranks)

    def _bags(self, pooler: Pooler, texts: list[str]) -> Bags:
        splitter, across_lines = pooler.splitter, pooler.file.phrases.across_lines
        if isinstance(splitter, Tokenizer) and splitter.splitting == "given":  # a pattern or ICU, which no kernel knows
            return pooler.bags(texts)
        texts = [unwrapped(text) if across_lines else text.replace("\r", "\n") for text in texts]
        raw = "\n".join([*texts, ""]).replace("\0", " ").encode(errors="replace")
        if isinstance(splitter, Tokenizer):
            tokens = _normalized(_split(splitter.separate_lists(raw), "unicode", splitter.rule), splitter)
        else:
            tokens = _split_further(_split(raw, "whitespace", CURRENT), self._prose_splitter)
        for pairs in self._pairs:
            tokens = _joined(tokens, pairs)
        first_lines = offsets_of(np.array([text.count("\n") + 1 for text in texts]))
        return pooler.bags_of(tokens.words, tokens.places, tokens.bounds[first_lines])


_measurers: dict[str, Measurer] = {}


def _workers_measurer(store: Store, background: Background) -> Measurer:
    """Only a worker process calls this, and it ends with the call of `themes` that started it."""
    if store.id not in _measurers:
        _measurers[store.id] = Measurer(store, background)
    return _measurers[store.id]


def _fed(found: Shares, ranks: Array, words: int) -> coo_array:
    least = np.clip(_ABOUT_TOKENS / np.maximum(found.weights, 1), _ABOUT_IF_LONG, _ABOUT)
    texts, dims = np.divmod(np.flatnonzero(found.shares > least[:, None]), found.shares.shape[1])
    weak = np.setdiff1d(np.arange(found.shares.shape[1]), dims)
    factors = np.repeat(np.array([1, _STAND_IN], np.float32), [len(dims), len(weak)])
    given = found.given(np.append(texts, found.shares[:, weak].argmax(axis=0)), np.append(dims, weak), factors).tocoo()
    return strongest(coo_array((given.data, (given.col, ranks[given.row])), (given.shape[1], words)))


def strongest(fed: coo_array) -> coo_array:
    """The largest values of each row, in order of row and then of falling value."""
    bits = fed.data.astype(np.float32).view(np.int32)  # which are in the order of positive floats, and sort faster
    order = np.argsort((fed.row.astype(np.int64) << 32) - bits)
    rows = fed.row[order]
    kept = order[np.arange(len(rows)) - np.searchsorted(rows, rows) < _CANDIDATES]
    return coo_array((fed.data[kept].astype(np.float64), (fed.row[kept], fed.col[kept])), fed.shape)


def _split(raw: bytes, splitting: Splitting, rule: WordRule) -> Tokens:
    ids, starts, stops = kernels.text.split(np.frombuffer(raw, np.uint8), *characters_of(splitting, rule), END_OF_LINE)
    words = [raw[start:stop].decode() for start, stop in zip(starts.tolist(), stops.tolist(), strict=True)]
    line_ends = np.flatnonzero(ids == END_OF_LINE)
    return Tokens(words, ids[ids != END_OF_LINE], np.append(0, line_ends - np.arange(len(line_ends))))


def _numbered(words: Iterable[str]) -> tuple[list[str], Array]:
    """The distinct words, and the place of each word among them."""
    places: dict[str, int] = defaultdict(count().__next__)
    numbers = np.fromiter(map(places.__getitem__, words), np.int64)
    return list(places), numbers


def _normalized(tokens: Tokens, tokenizer: Tokenizer) -> Tokens:
    foreign = iter(tokenizer.normalize("\n".join(filterfalse(str.isascii, tokens.words))).split("\n"))
    fold = str.lower if tokenizer.lowercase else str
    words, numbers = _numbered([fold(word) if word.isascii() else next(foreign) for word in tokens.words])
    return Tokens(words, numbers[tokens.places], tokens.bounds)


def _split_further(chunks: Tokens, splitter: ProseSplitter) -> Tokens:
    """Replace each chunk of text by its words, which may be none, one or several."""
    parts = list(map(splitter.split, chunks.words))
    words, numbers = _numbered(chain.from_iterable(parts))
    picked = SparseRows(offsets_of(np.fromiter(map(len, parts), np.int64)), numbers, numbers).picked(chunks.places)
    return Tokens(words, picked.indices, picked.indptr[chunks.bounds])


def _joined(tokens: Tokens, weakest_first: list[tuple[str, str]]) -> Tokens:
    """One pass of `Phrases.join`, on all lines at once."""
    places = {word: place for place, word in enumerate(tokens.words)}
    pairs = [pair for pair in weakest_first if pair[0] in places and pair[1] in places]
    if not pairs or len(tokens.places) < 2:
        return tokens
    lefts, rights = np.array([(places[left], places[right]) for left, right in pairs]).T
    table = coo_array((np.arange(1, len(pairs) + 1), (lefts, rights)), (len(places), len(places))).tocsr()
    strength = np.pad(table[tokens.places[:-1], tokens.places[1:]], 1)  # of the pair that ends at each token
    strength[tokens.bounds] = 0
    ends = 1 + np.flatnonzero((strength[:-2] < strength[1:-1]) & (strength[1:-1] >= strength[2:]))
    joined = np.array([places.setdefault(JOINER.join(pair), len(places)) for pair in pairs])
    tokens.places[ends - 1] = joined[strength[ends] - 1]
    return Tokens(list(places), np.delete(tokens.places, ends), tokens.bounds - np.searchsorted(ends, tokens.bounds))
