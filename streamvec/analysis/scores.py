"""Scores on test sets: analogies, and how well cosines agree with people's ratings of word pairs.

a is to b as c is to the word d that scores highest:

    3CosAdd = cos(d, b) + cos(d, c) - cos(d, a)
    3CosMul = cos(d, b) · cos(d, c) / (cos(d, a) + 0.001), with cosines shifted to [0, 1]
"""

import math
from collections.abc import Iterable
from itertools import compress
from typing import Any

import numpy as np
from scipy.stats import spearmanr

from streamvec.analysis.sets import Pair, Question, folded
from streamvec.analysis.vectors import DenseBatch, VectorSample
from streamvec.system.arrays import Array, spans, unit

_METHODS = ("mul", "add")
_AT_ONCE = 48  # questions, so that their scores stay in the CPU's cache
_RELATED = 0.6  # a pair is related above this share of the scale, from 0 to the highest rating rounded up


def score_analogies(
    questions: list[Question], found: VectorSample, among: int, candidates: Iterable[DenseBatch], every: bool = False
) -> dict[str, Any]:
    """Score the questions that lie within the `among` most frequent words, whose vectors are the `candidates`."""
    covered = np.array([all(found.ranks.get(word, among) < among for word in each.words) for each in questions])
    if every:  # a question that cannot be asked, or whose answer is no candidate, counts as wrong
        known = (all(word in found.vectors for word in each.words) for each in questions)
        covered = np.array(list(known)) & [found.ranks.get(each.words[3], among) < among for each in questions]
    right = np.zeros((len(_METHODS), len(questions)), bool)
    if covered.any():
        right[:, covered] = _answer([each.words for each in compress(questions, covered)], found, candidates)

    def summary(chosen: Array) -> dict[str, Any]:
        asked = int((chosen & (covered | every)).sum())
        scores = (100 * int(row[chosen].sum()) / asked if asked else None for row in right)
        return dict(zip(_METHODS, scores, strict=True), items=int(chosen.sum()), coverage=asked / int(chosen.sum()))

    sections = np.array([each.section for each in questions])
    syntactic = np.char.startswith(sections, "gram")
    halves = {"semantic": ~syntactic, "syntactic": syntactic} if 0 < syntactic.sum() < len(questions) else {}
    return (
        summary(np.ones(len(questions), bool))
        | {name: summary(chosen) for name, chosen in halves.items()}
        | {"sections": {name: summary(sections == name) for name in dict.fromkeys(sections.tolist()) if name}}
    )


def _answer(questions: list[tuple[str, ...]], found: VectorSample, candidates: Iterable[DenseBatch]) -> Array:
    """Whether each method gets each question right."""
    numbers = {word: number for number, word in enumerate(dict.fromkeys(word for each in questions for word in each))}
    asked = unit(np.array([found.vectors[word] for word in numbers]))
    ids = np.array([[numbers[word] for word in each] for each in questions])
    best, answers = np.full((2, len(ids)), -np.inf, np.float32), np.full((2, len(ids)), -1)
    for batch in candidates:
        names = np.array([numbers.get(folded(word), -1) for word in batch.words])
        cosines = asked @ unit(batch.vectors).T
        shifted, inverse, negated = 1 + cosines, 1 / (1.002 + cosines), -cosines
        own = names[names >= 0], np.flatnonzero(names >= 0)  # no form of a question's word is an answer to it
        shifted[own] = inverse[own] = 0
        cosines[own] = negated[own] = -np.inf
        for start, stop in spans(len(ids), _AT_ONCE):
            a, b, c, _ = ids[start:stop].T
            for method, scores in enumerate(
                (shifted[b] * shifted[c] * inverse[a], cosines[b] + cosines[c] + negated[a])
            ):
                leaders = scores.argmax(axis=1)
                values = scores[np.arange(len(leaders)), leaders]
                better = np.flatnonzero(values > best[method, start:stop])
                best[method, start + better], answers[method, start + better] = values[better], names[leaders[better]]
    return answers == ids[:, 3]


def score_pairs(pairs: list[Pair], found: VectorSample, every: bool = False) -> dict[str, Any]:
    """With `every`, a pair that lacks a vector is scored too, with a cosine of 0."""
    covered = [pair for pair in pairs if pair.first in found.vectors and pair.second in found.vectors]
    result = {"spearman": None, "items": len(pairs), "coverage": len(covered) / len(pairs), "retrieval": None}
    others = [pair.rating for pair in pairs if not found.vectors.keys() >= set(pair[:2])] if every else []
    if every:
        result |= {"coverage": 1.0, "without_vector": len(others)}
    if not covered:
        return result
    words = sorted({word for pair in pairs for word in pair[:2]} & found.vectors.keys())
    units = unit(np.array([found.vectors[word] for word in words]))
    ids, ratings = np.searchsorted(words, [pair[:2] for pair in covered]), np.array([pair.rating for pair in covered])
    cosines = (units[ids[:, 0]] * units[ids[:, 1]]).sum(axis=1)
    related = (ratings > _RELATED * math.ceil(max(pair.rating for pair in pairs))) & (ids[:, 0] != ids[:, 1])
    cosines, ratings = np.append(cosines, np.zeros(len(others))), np.append(ratings, others)
    return result | {
        "spearman": 100 * float(spearmanr(cosines, ratings)[0]) if np.ptp(cosines) and np.ptp(ratings) else None,
        "retrieval": _retrieval(units, ids[related]) if related.any() else None,
    }


def _retrieval(units: Array, related: Array) -> dict[str, Any]:
    """Recall and precision at each k, averaged over words, when each word ranks the set's other words by cosine."""
    hits, recalled, queries = np.zeros(len(units) - 1), np.zeros(len(units) - 1), np.unique(related)
    for query in queries:
        cosines, right = units @ units[query], np.zeros(len(units))
        right[related[(related == query).any(axis=1)]] = 1
        order = np.argsort(-cosines, kind="stable")
        ranked = right[order[order != query]]
        hits, recalled = hits + ranked, recalled + ranked / ranked.sum()
    precision = np.cumsum(hits) / np.arange(1, len(units)) / len(queries)
    gained, steps = recalled / len(queries), hits > 0
    return {
        "area": 100 * float(precision @ gained),
        "k": (1 + np.flatnonzero(steps)).tolist(),
        "recall": np.cumsum(gained)[steps].tolist(),
        "precision": precision[steps].tolist(),
    }
