"""How a corpus uses a word, and whether two corpora use it differently.

A word's use is the sum of its neighbours' vectors, as in Khodak et al.'s "à la carte" vectors (2018). Each corpus is
cut into parts, and the word gets a sum in each. Its change is how much more alike two parts of one corpus are, by mean
cosine, than parts of different corpora. Dealing all parts out at random to two corpora shows what chance would give.
"""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache
from itertools import islice, pairwise
from typing import NamedTuple, Self

import numpy as np

from streamvec import kernels
from streamvec.corpus.corpus import END_OF_LINE, Corpus
from streamvec.store.bands import COMMON
from streamvec.store.file import open_file
from streamvec.store.store import Store
from streamvec.store.vectors import batch_words
from streamvec.system.arrays import Array, spans, unit

WINDOW = 10
PARTS, LEAST_PARTS = 8, 4  # of a corpus; and those that must have a word, for its change to be measured
PERMUTATIONS = 999
_SHORTEST_RUN, _MOST_RUNS = 50_000, 8  # A part is a few runs of ids, each long enough that few documents are cut.
_SAMPLE = 1e-4
_RANKS = 1 << 21  # a corpus's rarer words are taken for unknown
_READ = 1 << 18  # ids


class Ranked(NamedTuple):
    """Some words' ranks and counts in a corpus. One that is not there has the count 0."""

    ranks: Array
    counts: Array

    @classmethod
    def of(cls, corpus: Corpus, words: list[str]) -> "Ranked":
        places, first = {word: place for place, word in enumerate(words)}, 0
        ranks, counts = np.zeros((2, len(words)), np.int64)
        for batch in corpus.vocabulary.batches(_RANKS):
            place = np.array([places.get(word, -1) for word in batch.decoded()])
            here = np.flatnonzero(place >= 0)
            ranks[place[here]], counts[place[here]] = first + here, batch.counts[here]
            first += len(place)
        return cls(ranks, counts)

    def by_rank(self, absent: int) -> Array:
        """Each word's place, in a table by rank whose last item stands for all later ranks."""
        table, present = np.full(self.ranks.max() + 2, absent), np.flatnonzero(self.counts)
        table[self.ranks[present]] = present
        return table


@cache
def _deals() -> Array:
    """Ways to deal the parts out, each with 1 for those that go to the first corpus. The true one comes first."""
    true, random = np.repeat(np.array([1, 0], np.float32), PARTS), np.random.default_rng(0)
    others = random.permuted(np.tile(true, (2 * PERMUTATIONS, 1)), axis=1)
    return np.vstack([true, others[others @ true % PARTS != 0][:PERMUTATIONS]])


class Uses(NamedTuple):
    sums: Array  # for each part of each corpus, and each word
    drift: Array  # the direction in which the corpora differ as wholes, such as by the style of their times

    def _without_drift(self) -> Array:
        return self.sums - (self.sums @ self.drift)[..., None] * self.drift

    def changes(self) -> Array:
        """Each word's change, and then its change after each permutation. It is NaN if too few parts have the word."""
        units = unit(self._without_drift().reshape(-1, len(self.drift))).reshape(self.sums.shape).transpose(1, 0, 2)
        cosines, present = (units @ units.transpose(0, 2, 1)).reshape(len(units), -1), units.any(axis=2)

        def total(rows: Array, columns: Array) -> Array:
            return cosines @ (rows[:, :, None] * columns[:, None, :]).reshape(len(rows), -1).T

        sides = _deals(), 1 - _deals()
        sizes = [present @ side.T for side in sides]
        with np.errstate(all="ignore"):
            first, second = ((total(side, side) - n) / (n * (n - 1)) for side, n in zip(sides, sizes, strict=True))
            # Noise shrinks a cosine by a factor for each of its two parts, so only the geometric mean is the cosine
            # across where nothing has changed, but one corpus is smaller or has the word less often.
            change = np.sqrt(np.maximum(first, 0) * np.maximum(second, 0)) - total(*sides) / (sizes[0] * sizes[1])
        return np.where(np.minimum(*sizes) >= LEAST_PARTS, change, np.nan)

    def gains(self) -> Array:
        """What each word has gained in each dimension, both in fact and beyond the drift. A loss is negative."""
        fact, beyond = (
            unit(each[PARTS:].sum(axis=0)) - unit(each[:PARTS].sum(axis=0))
            for each in (self.sums, self._without_drift())
        )
        return np.where(fact * beyond > 0, np.copysign(np.minimum(abs(fact), abs(beyond)), fact), 0)


def _common_words(store: Store, corpora: list[Corpus]) -> list[str]:
    """The store's most frequent words. If it does not know which those are, the corpora tell."""
    if open_file(store.path).manifest.provenance.get("ranked", True):
        return list(islice(store, COMMON))
    counts = sum((Counter(dict(corpus.vocab(top=2 * COMMON))) for corpus in corpora), Counter[str]())
    known = [word for word, _ in counts.most_common() if word in store]
    return known[:COMMON] or list(islice(store, 1))  # with one word that the corpora lack, `compare` can say so


@dataclass(frozen=True)
class Contexts:
    """The store's most frequent words, which stand for the words around a word."""

    corpora: list[Corpus]
    found: list[Ranked]  # in each corpus
    # For each word, its unit vector less the mean, with a 1 appended so that a sum of rows also adds up their weights.
    # A row's weight is its word's chance to survive subsampling. A last row of zeros stands for all other words.
    rows: Array

    @classmethod
    def of(cls, store: Store, corpora: list[Corpus]) -> Self:
        words = _common_words(store, corpora)
        found, rows = [Ranked.of(each, words) for each in corpora], np.zeros((len(words) + 1, store.dim + 1), "f4")
        for start, stop in spans(len(words), batch_words(store.dim)):
            rows[start:stop, :-1] = unit(store.matrix(words[start:stop]).toarray())
        rows[:-1] -= rows[:-1].mean(axis=0)
        rows[:-1, -1] = 1
        ratio = _SAMPLE * sum(each.tokens for each in corpora) / np.maximum(sum(each.counts for each in found), 1)
        rows[:-1] *= np.minimum(np.sqrt(ratio) + ratio, 1).astype(np.float32)[:, None]
        return cls(corpora, found, rows)

    def uses(self, words: list[str], read: Callable[[int], None]) -> Iterator[Uses]:
        """Read the corpora once, and give the words' uses in batches."""
        width = self.rows.shape[1]
        sums = np.zeros((len(self.corpora), PARTS, len(words), width), np.float32)
        totals = np.array([self._add_sums(number, words, out, read) for number, out in enumerate(sums)])
        [drift] = unit(np.diff(totals[:, :-1] / totals[:, -1:], axis=0))
        for start, stop in spans(len(words), min(max((1 << 17) // width, 1), 256)):
            batch = sums[:, :, start:stop].reshape(2 * PARTS, -1, width)
            yield Uses(batch[..., :-1] * (batch[..., -1:] > 1e-6), drift)  # or rounding would stand for neighbours

    def _add_sums(self, number: int, words: list[str], sums: Array, read: Callable[[int], None]) -> Array:
        """Add up one corpus's `sums`, and return the sum of the rows of all its tokens."""
        shards, counts = self.corpora[number].shards, np.zeros(len(self.rows), np.float32)
        row_of, target_of = (
            self.found[number].by_rank(len(self.rows) - 1),
            Ranked.of(self.corpora[number], words).by_rank(-1),
        )
        runs = PARTS * min(max(shards.length // (PARTS * _SHORTEST_RUN), 1), _MOST_RUNS)
        for run, (start, stop) in enumerate(pairwise(np.linspace(0, shards.length, runs + 1).astype(int).tolist())):
            for span in spans(stop, _READ, start):
                ids, (slope, level) = shards.read(*span), np.empty((2, self.rows.shape[1]))
                rows, targets = row_of.take(ids, mode="clip"), target_of.take(ids, mode="clip")
                ends = np.append(np.flatnonzero(ids == END_OF_LINE), len(ids))
                kernels.contexts.add_sums(rows, targets, ends, WINDOW, self.rows, slope, level, sums[run % PARTS])
                counts += np.bincount(rows, minlength=len(self.rows))
                read(len(ids))
        return counts @ self.rows
