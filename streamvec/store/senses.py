"""A word's senses, from its vector and its neighbours' alone.

The neighbours of a word are those of its commonest meaning. So that meaning is partly subtracted, the neighbours of the
rest are taken, and so on. All these words are clustered, and the word's values are divided among the clusters.

Many clusters are only aspects of one meaning, as lessons are of "piano". The main meaning is about as near to such a
cluster as the word is. So a cluster is a sense only if the word is clearly nearer to it than any larger sense is.

The report's page/senses.js does the same in a browser, with the constants of `SETTINGS`.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from streamvec.system.arrays import Array

Nearest = Callable[[Array, int], list[str]]  # so many neighbours of a vector, without the word itself


class Sense(NamedTuple):
    """One meaning of a word."""

    share: float  # of the word's squared length: all senses add up to 1
    dims: list[int]  # those of which this sense has more than any other, largest first
    words: list[str]  # the neighbours in this sense


class Settings(NamedTuple):
    rounds: int = 12
    neighbours: int = 5  # new ones in each round
    candidates: int = 17  # for those, of which some are forms of the word itself
    shortest_stem: int = 4  # characters
    step: float = 0.7  # how much of their direction is then subtracted
    linkage: float = 0.28  # the least mean cosine at which two clusters are joined
    fewest_words: int = 3  # of a cluster that may be a sense
    least_share: float = 0.1
    margin: float = 0.12  # by which the word's cosine to a sense must exceed that of each larger sense


SETTINGS = Settings()


def senses_of(spelling: str, nearest: Nearest, unit_of: Callable[[str], Array], k: int) -> list[Sense]:
    """The senses of a word, largest first, each with k neighbours."""
    word, stem = unit_of(spelling), spelling[: max(len(spelling) - 1, SETTINGS.shortest_stem)]
    rows = _varied_neighbours(word, stem, nearest, unit_of)
    centres = [_unit(rows[cluster].sum(axis=0)) for cluster in _clusters(rows) if len(cluster) >= SETTINGS.fewest_words]
    parts = _divided(word, _distinct(word, centres) if centres else [word])
    owners = abs(parts).argmax(axis=0)
    dims = np.argsort(-abs(word), kind="stable")[: np.count_nonzero(word)]
    senses = [
        Sense(float(part @ word), dims[owners[dims] == number].tolist(), nearest(part, k))
        for number, part in enumerate(parts)
    ]
    return sorted(senses, key=lambda sense: -sense.share)


def _unit(vector: Array) -> Array:
    return vector / (np.linalg.norm(vector) or 1)


def _varied_neighbours(word: Array, stem: str, nearest: Nearest, unit_of: Callable[[str], Array]) -> Array:
    """The unit vectors of the word's neighbours, and of those of what is left of it after each round.

    Those that begin with its `stem`, such as its plural, are left out: they have all its meanings, and would join them.
    """
    found: dict[str, Array] = {}
    left = word
    for _ in range(SETTINGS.rounds):
        candidates = nearest(left, len(found) + SETTINGS.candidates)
        new = [each for each in candidates if each not in found and not each.startswith(stem)][: SETTINGS.neighbours]
        if not new:
            break
        found |= {each: unit_of(each) for each in new}
        centre = _unit(np.sum([found[each] for each in new], axis=0))
        left = left - SETTINGS.step * (left @ centre) * centre
        left[left * word <= 0] = 0
    return np.reshape(list(found.values()), (len(found), len(word)))


def _clusters(rows: Array) -> list[list[int]]:
    """Cluster unit vectors by average linkage. scipy's would take longer to import than the whole query takes."""
    clusters = [[number] for number in range(len(rows))]
    totals = np.einsum("ik,jk->ij", rows, rows)  # of the cosines between two clusters; BLAS would start threads
    while len(clusters) > 1:
        sizes = list(map(len, clusters))
        cosines = np.triu(totals / np.outer(sizes, sizes), 1)
        first, second = np.unravel_index(cosines.argmax(), cosines.shape)
        if cosines[first, second] < SETTINGS.linkage:
            break
        clusters[first] += clusters.pop(second)
        totals[first] += totals[second]
        totals[:, first] += totals[:, second]
        totals = np.delete(np.delete(totals, second, 0), second, 1)
    return clusters


def _divided(word: Array, centres: list[Array]) -> Array:
    """A part of the word for each centre. Each value is divided as the centres' squares are, or evenly if all are 0."""
    weights = np.square(centres) + 1e-12
    return word * weights / weights.sum(axis=0)


def _distinct(word: Array, centres: list[Array]) -> list[Array]:
    """The centre with the largest share of the word, and those others that are senses."""
    shares = _divided(word, centres) @ word
    largest, *others = np.argsort(-shares, kind="stable")
    kept = [centres[largest]]
    for number in others:
        centre = centres[number]
        lead = centre @ word - max(centre @ larger for larger in kept)
        if shares[number] >= SETTINGS.least_share and lead >= SETTINGS.margin:
            kept.append(centre)
    return kept
