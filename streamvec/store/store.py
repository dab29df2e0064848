"""Querying a store."""

import os
from bisect import bisect
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import lru_cache, partial
from numbers import Real
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Self, overload

import numpy as np

from streamvec.errors import SettingError, StreamvecError, needing, require, require_whole
from streamvec.events import Notice, default_listener
from streamvec.store import records
from streamvec.store.bands import COMMON, Band, Columns, bands, best, find_record, read_batches
from streamvec.store.explaining import (
    ContrastPart,
    Part,
    TextPairPart,
    TextPart,
    TopWords,
    contrast_parts,
    parts_of,
    text_pair_parts,
    text_parts,
)
from streamvec.store.file import DAMAGE, INHERITED_KEY, StoreFile, open_file, store_in
from streamvec.store.guessing import guess_in, no_table, suggest_in, unknown_word
from streamvec.store.notebook import Results, html_table
from streamvec.store.pooling import Found, Pooler, Pooling, Text, Texts
from streamvec.store.prose import ProseSplitter
from streamvec.store.records import Scaled
from streamvec.store.senses import Sense, senses_of
from streamvec.store.vectors import SparseRows, SparseVector, batch_words
from streamvec.system.arrays import Array
from streamvec.system.atomic import StrPath
from streamvec.text.tokenizer import Tokenizer, TokenizerName

if TYPE_CHECKING:
    from scipy.sparse import csr_array

Term = str | SparseVector | Array
Query = Term | Sequence[Term]
Ranking = list[tuple[str, float]]
_EMPTY = records.HEADER.pack(0, 0)
_SPELLINGS = 1024  # that a splitter remembers, since it tries a word several times


class Store(Mapping[str, SparseVector]):
    """A read-only mapping from words to their vectors, most frequent word first.

    A word is tried as it is given, and then as the store's tokenizer would write it: "King" finds "king", and if
    its corpus had phrases, "New York" finds "new_york".
    With `guess=True`, a call gives an unknown word the vector that `guess` would. Otherwise it is an error.
    Threads and forked children may share a store. It pickles as its path and its id.
    """

    def __init__(self, path: StrPath) -> None:
        self.path = store_in(Path(path))
        self._absolute = os.path.abspath(self.path)
        self._open: StoreFile | None = open_file(self.path)
        self._manifest, self._has_warned = self._open.manifest, False

    def close(self) -> None:
        self._open = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __getstate__(self) -> dict[str, str]:
        return {"path": str(self.path), "absolute": self._absolute, "id": self.id}

    def __setstate__(self, state: dict[str, str]) -> None:
        """Reopen the store by its absolute path, or else by the path as given, which may suit another machine."""
        Store.__init__(self, state["absolute" if os.path.exists(state["absolute"]) else "path"])
        if state["id"] != self.id:
            raise StreamvecError(
                f"{self.path} is not the store that was pickled: it holds other vectors now, which would change "
                "every feature. Put the old store back, or fit again."
            )

    def __fspath__(self) -> str:
        return str(self.path)

    def __repr__(self) -> str:
        return f"Store({str(self.path)!r}, words={len(self)}, dim={self.dim})"

    def _repr_html_(self) -> str:
        row = str(self.path), f"{len(self):,}", f"{self.dim:,}", len(self.names), self._manifest.precision
        return html_table(("store", "words", "dimensions", "named", "bits a value"), [row])

    @property
    def _file(self) -> StoreFile:
        if self._open is None:
            raise StreamvecError(f"The store {self.path} is closed.")
        return self._open

    @property
    def dim(self) -> int:
        return self._manifest.dim

    @property
    def id(self) -> str:
        """A digest of the content."""
        return self._manifest.id

    @property
    def names(self) -> dict[int, str]:
        """The names that `export` was given for some dimensions."""
        return dict(self._manifest.names)

    # Words and their vectors

    def __len__(self) -> int:
        return self._manifest.words

    def __iter__(self) -> Iterator[str]:
        file = self._file
        for band in bands(file, len(self)):
            with file.reading():
                words = [word.decode() for word in band.words()]
            yield from words

    def __contains__(self, word: object) -> bool:
        return bool(self._search(word)[1])

    def __getitem__(self, word: str) -> SparseVector:
        return self._vector(word)

    def _vector(self, word: str, guess: bool = False) -> SparseVector:
        file, record = self._file, self._find(word, guess)[1]
        try:
            return records.unpack(record, file.manifest.dim, file.value_type)
        except DAMAGE as error:
            raise file.damaged() from error

    def _search(self, word: Any, guess: bool = False) -> tuple[str, bytes | None]:
        """The word as the store spells it, and its record or None. With `guess`, a record may be made for it."""
        if not isinstance(word, str):
            return word, None
        try:
            record = find_record(self._file, word)
            tokenizer = self._manifest.tokenizer
            spelled = tokenizer.spelling(word) if record is None and tokenizer else word
            if spelled != word:
                word, record = spelled, find_record(self._file, spelled)
        except DAMAGE as error:
            raise self._file.damaged() from error
        found = guess_in(self._file, word) if record is None and guess else None
        if found:
            if found.vector is None:
                return self._search(found.typo_of)
            scaled = Scaled.of(SparseRows.from_dense(found.vector[None]), self._manifest.precision)
            [record] = records.pack(len(self), scaled, self.dim)  # as if it were the rarest word
        return word, record

    def _find(self, word: str, guess: bool = False) -> tuple[str, Any]:
        found = self._search(word, guess)
        if found[1] is None:
            raise unknown_word(self._file, word, guess)
        return found

    def guess(self, word: str) -> SparseVector:
        """A known word's vector, that of the common word of which this is a typo, or one from its character n-grams."""
        require(isinstance(word, str), f"Give a word, not {word!r:.60}.")
        return self._vector(word, guess=True)

    def suggest(self, word: str, k: int = 3) -> list[str]:
        """Known words that are spelled almost alike, whatever their case and accents, likeliest first."""
        require(isinstance(word, str), f"Give a word, not {word!r:.60}.")
        require_whole("-k", k, 0)
        return suggest_in(self._file, word, k)

    def match(self, word: str) -> str:
        """The store's spelling of a word."""
        return self._find(word)[0]

    def rank(self, word: str) -> int:
        """The word's rank by frequency, which is 0 for the most frequent word."""
        with self._file.reading():
            return records.HEADER.unpack_from(self._find(word)[1])[0]

    def count(self, word: str) -> int:
        """How often the word occurs in the corpus. It is 0 where an imported file did not say."""
        rank, starts = self.rank(word), self._manifest.bands
        number = bisect(starts, rank) - 1
        band = Band(self._file, number, *starts[number : number + 2])
        with self._file.reading():
            return int(band.counts(np.array([rank - band.start]))[0])

    def matrix(
        self, words: Iterable[str] | None = None, *, missing: Literal["error", "zero"] = "error", guess: bool = False
    ) -> "csr_array":
        """A float32 row for each word, by default for all. An unknown word is an error, or a row of zeros."""
        require(missing in ("error", "zero"), f"missing must be error or zero, not {missing!r}.")
        require(not isinstance(words, str), "Give a list of words, not one string: matrix([word]).")
        if words is None:
            return SparseRows.stack([batch.rows for batch in read_batches(self._file)]).to_scipy(self.dim)
        wanted = list(words)
        require(not guess or missing == "error" or self._manifest.spelling, no_table(self._file))
        rows, known, _ = self._look_up(wanted, guess)
        if missing == "error" and not known.all():
            raise unknown_word(self._file, wanted[known.argmin()], guess)
        return rows.to_scipy(self.dim)

    def _look_up(self, words: list[str], guess: bool = False) -> Found:
        file = self._file
        size = batch_words(self.dim)
        parts = []
        known = np.ones(len(words), bool)
        ranks = np.empty(len(words), np.int64)
        with file.reading():
            for start in range(0, len(words), size):
                batch = words[start : start + size]
                found = file.records_of(batch)
                missed = [] if all(found) else [place for place, record in enumerate(found) if record is None]
                for place in missed:
                    record = self._search(batch[place], guess)[1]
                    found[place] = record or _EMPTY
                    known[start + place] = record is not None
                headers, scaled = records.unpack_many(found, self.dim, file.value_type)
                ranks[start : start + size] = headers["rank"]
                parts.append(scaled.unscaled())
        return Found(SparseRows.stack(parts), known, ranks)

    # Neighbours

    def similarity(self, first: Term, second: Term, *, guess: bool = False) -> float:
        """The cosine of two words or vectors. It is 0 if either is all zeros."""
        first, second = (self._guessed(term) if guess else term for term in (first, second))
        return float(np.clip(self._unit(first) @ self._unit(second), -1, 1))

    def similar(
        self,
        query: Query,
        k: int = 10,
        *,
        negative: Query = (),
        without: int | Iterable[int] = (),
        among: int | None = None,
        guess: bool = False,
    ) -> Ranking:
        """The k words with the highest cosine to a word, a vector, or the sum of several at unit length.

        The query's own words are left out. `among` limits the answers to that many most frequent words.
        The dimensions `without` are set to zero in the query. A query that is all zeros has no neighbours.
        """
        added, subtracted = self._terms(query, guess), self._terms(negative, guess)
        require(bool(added or subtracted), "The query is empty. Give a word or a vector.")
        vector = self._sum(added) - self._sum(subtracted)
        for dim in without if isinstance(without, Iterable) and not isinstance(without, str) else [without]:
            require_whole("--without", dim, 0, self.dim - 1)
            vector[dim] = 0
        unit = self._unit(vector)
        ranking = self._best(lambda columns: columns.cosines(unit), k, among, added + subtracted)
        return ranking if unit.any() else []

    def analogy(
        self,
        a: Term,
        b: Term,
        c: Term,
        k: int = 10,
        *,
        method: Literal["mul", "add"] = "mul",
        among: int | None = None,
        guess: bool = False,
    ) -> Ranking:
        """a is to b as c is to what? The scores are 3CosMul, or with "add" the cosine to b - a + c."""
        require(method in ("mul", "add"), f"--method must be mul or add, not {method!r}.")
        if guess:  # the word that a typo stands for is no answer
            a, b, c = (self._guessed(term, as_word=True) for term in (a, b, c))
        if method == "add":
            return self.similar([b, c], k, negative=[a], among=among)
        units = [self._unit(term) for term in (a, b, c)]

        def multiplied(columns: Columns) -> Array:
            to_a, to_b, to_c = ((1 + columns.cosines(unit)) / 2 for unit in units)
            return to_b * to_c / (to_a + 0.001)

        return self._best(multiplied, k, among, [a, b, c])

    def senses(self, word: str, k: int = 10) -> list[Sense]:
        """A word's meanings, largest first, each with its k nearest among the common words. Most words have one.

        A word whose vector is all zeros has none.
        """
        require(isinstance(word, str), f"Give a word, not {word!r:.60}.")
        require_whole("-k", k, 0)
        among = COMMON if self._manifest.is_ranked else None

        def nearest(vector: Array, count: int) -> list[str]:
            unit = self._unit(vector)
            ranking = self._best(lambda columns: columns.cosines(unit), count, among, [word])
            return [neighbour for neighbour, cosine in ranking if cosine > 0]

        return Results(senses_of(self.match(word), nearest, self._unit, k) if self._unit(word).any() else [])

    def _terms(self, query: Any, guess: bool) -> list[Term]:
        is_one = isinstance(query, str) or hasattr(query, "toarray") or not isinstance(query, Iterable)
        terms = [query] if is_one else list(query)
        if not is_one and terms and isinstance(terms[0], Real):
            return [np.array(terms)]
        return [self._guessed(term) if guess else term for term in terms]

    def _sum(self, terms: list[Term]) -> Array:
        return sum(map(self._unit, terms), np.zeros(self.dim))

    def _guessed(self, term: Term, as_word: bool = False) -> Term:
        """A guess in place of an unknown word. With `as_word`, that for a typo is the word that was meant."""
        if not isinstance(term, str) or term in self:
            return term
        meant = self._find(term, guess=True)[0] if as_word else term
        return meant if meant in self else self.guess(term)

    def _best(
        self, score: Callable[[Columns], Array], k: int, among: int | None, asked: Sequence[Term] = ()
    ) -> Ranking:
        require_whole("-k", k, 0)
        among = len(self) if among is None else among
        require_whole("--among", among)
        if among < len(self) and not self._manifest.is_ranked:
            raise SettingError(f"{self.path} is not in order of frequency, so --among cannot work. Leave it out.")
        file, left_out = self._file, {self.match(term) for term in asked if isinstance(term, str)}
        with file.reading():
            ranking = best(file, (score(band.columns()) for band in bands(file, among)), k + len(left_out), among)
        return [pair for pair in ranking if pair[0] not in left_out][:k]

    def _unit(self, term: Term) -> Array:
        vector = self._dense(term)
        return vector / (np.linalg.norm(vector) or 1)

    def _dense(self, term: Term) -> Array:
        given = self[term] if isinstance(term, str) else term
        vector = np.asarray(given.toarray().ravel() if hasattr(given, "toarray") else given)  # scipy's rows too
        if vector.dtype.kind not in "biuf":  # `require` would print every array, which takes a millisecond
            raise SettingError(f"Give a word or a vector, not {term!r:.60}.")
        vector = vector.astype(np.float64)
        require(vector.shape == (self.dim,), f"A query vector needs {self.dim} values, not the shape {vector.shape}.")
        require(bool(np.isfinite(vector).all()), "A query vector must hold finite values only.")
        return vector

    # Dimensions

    def top_words(self, dim: int, k: int = 10, *, among: int | None = COMMON, lowest: bool = False) -> Ranking:
        """The k words with the largest positive values in a dimension, or with `lowest` the most negative ones.

        In a store that is not in order of frequency, the default for `among` is all words.
        """
        require_whole("A dimension", dim, 0, self.dim - 1)
        sign = -1 if lowest else 1
        among = None if among == COMMON and not self._manifest.is_ranked else among
        ranking = self._best(lambda columns: sign * columns.column(dim), k, among)
        return [(word, sign * size) for word, size in ranking if size > 0]

    def _top_words(self, top: int) -> TopWords:
        return lambda dim, lowest: [word for word, _ in self.top_words(dim, top, lowest=lowest)]

    def explain(
        self, word: Query, other: Query | None = None, *, k: int | None = None, top: int = 5, guess: bool = False
    ) -> list[Part]:
        """The dimensions that make up a word, or its cosine to another, largest first, each named by `top` words.

        Either may be a vector, or a list, which stands for the sum of its items at unit length.
        """
        queries = [self._terms(each, guess) for each in ([word] if other is None else [word, other])]
        require(all(queries), "The query is empty. Give a word or a vector.")
        vectors = [self._dense(terms[0]) if len(terms) == 1 else self._sum(terms) for terms in queries]
        return Results(parts_of(vectors, k, self._top_words(top)), self.names)

    def contrast(
        self, words: Query, negative: Query, k: int | None = 10, *, top: int = 5, guess: bool = False
    ) -> list[ContrastPart]:
        """The dimensions in which the means of two lists of words, each at unit length, differ most."""
        sides = [self._terms(each, guess) for each in (words, negative)]
        require(all(sides), "A contrast needs at least one word on each side.")
        first, second = (self._sum(terms) / len(terms) for terms in sides)
        return Results(contrast_parts(first, second, k, self._top_words(top)), self.names)

    @overload
    def explain_text(
        self,
        text: Text,
        other: None = None,
        *,
        k: int | None = ...,
        top: int = ...,
        pooling: Pooling = ...,
        tokenizer: TokenizerName | None = ...,
        guess: bool = ...,
    ) -> list[TextPart]: ...

    @overload
    def explain_text(
        self,
        text: Text,
        other: Text,
        *,
        k: int | None = ...,
        top: int = ...,
        pooling: Pooling = ...,
        tokenizer: TokenizerName | None = ...,
        guess: bool = ...,
    ) -> list[TextPairPart]: ...

    def explain_text(
        self,
        text: Text,
        other: Text | None = None,
        *,
        k: int | None = None,
        top: int = 5,
        pooling: Pooling = "weighted",
        tokenizer: TokenizerName | None = None,
        guess: bool = False,
    ) -> list[TextPart] | list[TextPairPart]:
        """The dimensions of a text's vector from `transform`, or of its cosine to an `other` text, largest first.

        Each comes with the words that gave it.
        """
        with self._pooler(pooling, tokenizer, guess) as pooler:
            texts = [pooler.contributions(each) for each in ([text] if other is None else [text, other])]
        if other is not None:
            return Results(text_pair_parts(texts[0], texts[1], k, self._top_words(top)), self.names)
        parts = text_parts(texts[0], k, self._top_words(top))
        if pooling == "themes":
            parts = [part._replace(share=part.value) for part in parts]
        return Results(parts, self.names)

    def tokenize(self, text: Text, *, tokenizer: TokenizerName | None = None) -> list[str]:
        """The words that `transform` sees in a text, with their phrases joined. Unknown words are among them."""
        return Pooler(self._file, self._look_up, "sum", self._splitter(tokenizer)).words_of(text)

    # Other libraries

    def transform(
        self,
        texts: Texts,
        *,
        pooling: Pooling = "weighted",
        tokenizer: TokenizerName | None = None,
        guess: bool = False,
    ) -> "csr_array":
        """A row for each text, or list of words: the weighted mean, mean, sum or maximum of its known words' vectors.

        The weighted mean counts rare words more, and repeats less. With `pooling="themes"`, a row has the text's
        shares of the dimensions, as `streamvec.themes` gives them. Texts are split as the corpus was, unless a
        `tokenizer` is named, and its phrases are joined. If the store was imported, or its corpus split at white
        space, a word that it lacks is tried in other cases, without its punctuation, and then in parts.
        """
        with self._pooler(pooling, tokenizer, guess) as pooler:
            return pooler.pool(texts).to_scipy(self.dim)

    @contextmanager
    def _pooler(self, pooling: Pooling, tokenizer: TokenizerName | None, guess: bool) -> Iterator[Pooler]:
        require(not guess or self._manifest.spelling, no_table(self._file))
        pooler = Pooler(self._file, partial(self._look_up, guess=guess), pooling, self._splitter(tokenizer))
        yield pooler
        warning = "" if self._has_warned else pooler.warning(self.path, self.__contains__, guess)
        if warning:
            self._has_warned = True
            default_listener(Notice(warning, warning=True))

    def _splitter(self, name: TokenizerName | None) -> Tokenizer | ProseSplitter:
        if name:
            return Tokenizer.named(name)
        own = self._manifest.tokenizer
        return own if own and own.name != "whitespace" else ProseSplitter(lru_cache(_SPELLINGS)(self._spelling))

    def _spelling(self, word: str) -> str | None:
        """How the store writes a word, alone or in a phrase. None if it has no such word."""
        spelled, record = self._search(word)
        return spelled if record or spelled in self._file.phrase_words else None

    def feature_names(self, *, top: int = 3) -> list[str]:
        """A unique name for each dimension, such as "17_violin_cello_viola", or "17_strings" if a user has named it."""
        names, top_words = self.names, self._top_words(top)
        return ["_".join([str(n), *([names[n]] if n in names else top_words(n, False))]) for n in range(self.dim)]

    def to_gensim(self) -> Any:
        """Dense KeyedVectors, in memory, with the words' counts."""
        with needing("gensim", "to_gensim()"):
            from gensim.models import KeyedVectors
        vectors = KeyedVectors(self.dim, len(self))
        counts = np.empty(len(self), np.int64)
        done = 0
        for batch in read_batches(self._file):
            place = slice(done, done + len(batch.words))
            done = place.stop
            vectors.vectors[place], counts[place] = batch.rows.to_dense(self.dim), batch.counts
        vectors.index_to_key = list(self)
        vectors.key_to_index = {word: rank for rank, word in enumerate(vectors.index_to_key)}
        vectors.next_index, vectors.expandos["count"] = len(self), counts
        return vectors


def is_ranked(store: Store) -> bool:
    """Whether frequent words come first."""
    return store._manifest.is_ranked


def theme_pooler(store: Store) -> Pooler:
    """The pooler that `transform` uses for themes."""
    return Pooler(store._file, store._look_up, "themes", store._splitter(None))


def describe_guess(store: Store, word: str) -> dict[str, Any] | None:
    """What the guess at an unknown word comes from, as `explain --json` gives it. None for a known word."""
    if word in store:
        return None
    store.guess(word)  # which raises if there is none
    found = guess_in(store._file, store._search(word)[0])
    return found and {"typo_of": found.typo_of, "ngrams": found.ngrams()}


def is_inherited(store: Store, word: str) -> bool | None:
    """Whether a word kept its vector from the run of --init-from, untrained. None if the store did not record that."""
    if word not in store:
        return False
    file, (byte, bit) = store._file, divmod(store.rank(word), 8)
    with file.reading():
        if bits := file.view(b"meta", INHERITED_KEY):
            return bool(bits[byte] >> bit & 1)
    return None if file.manifest.provenance.get("parent") else False


def open(path: StrPath) -> Store:
    """Open a store, or the one in `build`'s folder. It is mapped, not loaded, so this is quick at any size."""
    return Store(path)
