"""All that is kept of a collection as its documents pass, and the results that follow. Its size is fixed."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import coo_array
from scipy.special import xlogy

from streamvec.analysis.themes import chance
from streamvec.analysis.themes.batches import Measured, strongest
from streamvec.analysis.themes.groups import Group, Groups
from streamvec.errors import StreamvecError
from streamvec.store.bands import words_at
from streamvec.store.file import StoreFile
from streamvec.store.shares import DOUBT, Background
from streamvec.system.arrays import Array

_WORDS = 10
_NEGLIGIBLE = 0.001  # times what a theme's first word gave it
_EXAMPLES = 3
_FEW_KNOWN, _MANY_KNOWN = 0.5, 0.9  # shares of the tokens
_FEW_COMMONEST = 0.25  # times the share that the commonest words have in the store's corpus


class Entry(NamedTuple):
    """A document, without its text."""

    place: str
    opening: str
    kept: dict[str, str | None]  # the fields of --keep
    by: Any  # its value in the field of --by


class Summary:
    def __init__(self, file: StoreFile, background: Background, by: str | None) -> None:
        self._file, self._background, dim = file, background, file.manifest.dim
        self.documents = self.empty = self.tokens = self.unknown = self._commonest = 0
        self._unknown_words: list[str] = []
        self._sums, self._weighted, self._entropies = np.zeros((3, dim))
        self._fed = coo_array((dim, file.manifest.words))
        self._scores = np.zeros((_EXAMPLES, dim))  # of each theme's best documents, best first
        self._examples: list[list[tuple[Entry, float]]] = [[] for _ in range(dim)]
        self._groups, self._sample = None if by is None else Groups(by), chance.Sample(dim)

    def add(self, entries: Sequence[Entry], batch: Measured) -> None:
        shares, weights = batch.shares, batch.weights
        self.documents += len(entries)
        self.empty += int(np.sum(weights == 0))
        self.tokens += batch.tokens
        self.unknown += batch.unknown
        self._commonest += batch.commonest
        self._unknown_words = self._unknown_words or batch.unknown_words
        self._sums += shares.sum(axis=0, dtype=np.float64)
        self._weighted += weights @ shares
        self._entropies += weights @ (shares * np.log(np.maximum(shares, np.float32(1e-30))))
        self._fed = strongest((self._fed + batch.fed).tocoo())
        self._add_examples(entries, shares, weights)
        if self._groups:
            self._groups.add([entry.by for entry in entries], [entry.place for entry in entries], shares)
            self._sample.add(shares[weights > 0])

    def _add_examples(self, entries: Sequence[Entry], shares: Array, weights: Array) -> None:
        """A document of a few words has a large share of some theme by chance, so its share counts for less."""
        scores = shares * np.minimum(weights / DOUBT, 1)[:, None]
        for dim in np.flatnonzero(scores.max(axis=0) > self._scores[-1]):
            rows = np.flatnonzero(scores[:, dim] > self._scores[-1, dim])
            rows = rows[np.argsort(-scores[rows, dim], kind="stable")[:_EXAMPLES]]
            examples = self._examples[dim] + [(entries[row], shares.item(row, dim)) for row in rows.tolist()]
            merged = np.append(self._scores[: len(self._examples[dim]), dim], scores[rows, dim])
            best = np.argsort(-merged, kind="stable")[:_EXAMPLES]
            self._scores[: len(best), dim] = merged[best]
            self._examples[dim] = [examples[place] for place in best]

    def require_known_words(self) -> None:
        """Raise if the store does not suit the documents so far.

        A large store knows most tokens of other languages too, from names and titles. But such a text lacks the
        store's commonest words.
        """
        if not self.tokens:
            raise StreamvecError(f"There are no words in the {self.documents:,} documents.")
        known = 1 - self.unknown / self.tokens
        is_foreign = self._commonest / self.tokens < _FEW_COMMONEST * self._background.commonest
        if known < (_MANY_KNOWN if is_foreign else _FEW_KNOWN) or self.empty == self.documents:
            lacking = ", ".join(f"{word!r:.40}" for word in self._unknown_words[:5])
            raise StreamvecError(
                f"{self._file.path} knows only {known:.0%} of the {self.tokens:,} tokens read, and lacks such as "
                f"{lacking or 'the vectors of the rest'}. Is the text in another language than its corpus? "
                "Give a store of such text. `streamvec build` makes one from these documents."
            )

    def results(self, k: int) -> tuple[list[dict[str, Any]], list[Group], int]:
        """The first k themes, the groups, and how many of all themes are beyond chance."""
        mean = self._weighted / self._weighted.sum()
        telling = (self._entropies - xlogy(self._weighted, mean)) / self._weighted.sum()
        order = np.lexsort((-mean, -telling.round(5)))  # where all documents are alike, the largest theme leads
        order = order[mean[order] > 0]
        if not self._groups:
            return [self._result(dim) for dim in order[:k].tolist()], [], 0
        groups = self._groups.result()
        sizes, means, squares = (np.array(each) for each in zip(*(group[3:] for group in groups), strict=True))
        filled = sizes > 0
        beyond = chance.beyond_chance(sizes[filled], means[filled], sizes @ squares / sizes.sum(), self._sample.shares)
        differences = np.where(beyond, chance.information(sizes[filled], means[filled]), 0)
        order = order[np.argsort(-differences[order], kind="stable")]
        lows, highs = chance.intervals(sizes, means, squares)
        results = []
        for dim in order[:k].tolist():
            parts = [
                {"group": group.label, "documents": group.documents, "share": share, "low": low, "high": high}
                for group, share, low, high in zip(
                    groups, means[:, dim].tolist(), lows[:, dim].tolist(), highs[:, dim].tolist(), strict=True
                )
            ]
            results.append(self._result(dim) | {"groups": parts, "beyond_chance": bool(beyond[dim])})
        return results, groups, int(beyond.sum())

    def _result(self, dim: int) -> dict[str, Any]:
        places = np.flatnonzero(self._fed.row == dim)[:_WORDS]
        given = self._fed.data[places]
        ranks = self._fed.col[places[given > _NEGLIGIBLE * given.max(initial=0)]]
        with self._file.reading():
            words = words_at(self._file, ranks.astype(np.int64))
        return {
            "dim": dim,
            "name": dict(self._file.manifest.names).get(dim),
            "words": words,
            "share": self._sums.item(dim) / (self.documents - self.empty),
            "examples": [
                {"document": entry.place, "share": share, "text": " ".join(entry.opening.split()), "fields": entry.kept}
                for entry, share in self._examples[dim]
            ],
        }
