"""`evaluate`, and its result as rows for a terminal or a page. docs/evaluation.md defines the scores."""

import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any, Literal, TypeVar

import numpy as np

from streamvec.analysis.interpretability import Reference, score_dimensions, shared_dims, top_words
from streamvec.analysis.scores import score_analogies, score_pairs
from streamvec.analysis.sets import read_analogies, read_pairs, words_in
from streamvec.analysis.vectors import TOP, DenseBatch, Vectors, add_guesses, is_stream, open_vectors, sample_vectors
from streamvec.corpus.corpus import Corpus
from streamvec.errors import StreamvecError, require, require_whole
from streamvec.events import Listener, Notice, Progress, default_listener
from streamvec.store.spelling import SpellingTable
from streamvec.system.arrays import Array
from streamvec.system.atomic import StrPath
from streamvec.system.manifest import kind_of
from streamvec.training.run.run import Run, RunManifest

T = TypeVar("T")
Paths = StrPath | Iterable[StrPath]


def evaluate(
    vectors: Paths,
    *,
    analogy: Paths = (),
    similarity: Paths = (),
    coherence: StrPath | None = None,
    among: int | Literal["all"] = TOP,
    guess: bool = False,
    progress: Listener | None = None,
) -> Any:
    """Score a run, a store or a file of vectors, and return a dict. For a list of them, return a list of dicts.

    `analogy` and `similarity` name test sets, and `coherence` a corpus: by default a sample of the first run's.
    Analogies are asked and answered `among` that many most frequent words, or all if the vectors are sorted by word.
    The vectors need not fit in memory.
    With `guess`, unknown words are guessed, and every item of the test sets is scored.
    """
    progress, limit = progress or default_listener, None if among == "all" else among
    if limit is not None:
        require_whole("--among", limit)
    analogies = _read_sets(analogy, read_analogies)
    similarities = _read_sets(similarity, lambda path: read_pairs(path, progress))

    tops: list[Array] = []  # each one's top words

    def scores(each: Vectors) -> dict[str, Any]:
        wanted = words_in(analogies.values(), similarities.values())
        found = sample_vectors(each, _reported(each.batches(), "reading", None, progress), wanted, TOP)
        if guess and each.spelling:
            add_guesses(found, wanted, SpellingTable.from_bytes(each.spelling), each.is_ranked)
        elif guess:
            progress(Notice(f"{each.path} has no spelling table, so its unknown words get no vectors.", warning=True))
        top, within = found.top.vectors, min(limit or found.words, found.words)
        if analogies and not each.is_ranked and within < found.words:
            effect = "so its analogies are among all words. To score other vectors alike, give --among all"
            progress(Notice(f"{each.path} is not in order of frequency, {effect}.", warning=True))
        within = within if each.is_ranked else found.words
        tops.append(top_words(found.top))
        return {
            "vectors": str(each.path),
            "words": found.words,
            "dim": top.shape[1],
            "sparsity": 1 - found.nonzeros / (found.words * top.shape[1]),
            "sparsity_top": 1 - int(np.count_nonzero(top)) / top.size,
            "empty_vectors": found.empty,
            **score_dimensions(found.top, tops[-1], reference),
            "shared_dims": shared_dims(tops[-1], tops[0]) if len(paths) > 1 else None,
            "among": within,
            "analogy": {
                name: score_analogies(
                    questions, found, within, _reported(each.batches(within), "analogies", within, progress), guess
                )
                for name, questions in analogies.items()
            },
            "similarity": {name: score_pairs(pairs, found, guess) for name, pairs in similarities.items()},
        }

    with ExitStack() as stack:
        reference, opened, paths = None, [], _paths(vectors)
        if coherence is not None:
            corpus = Corpus(coherence)
            stack.enter_context(corpus.in_use())
            reference = Reference.whole(corpus)
        for path in paths:  # all of them, before any is scored
            twice = bool(analogies) and is_stream(path)
            require(not twice, f"Analogies need to read the vectors twice, so {path} must be a file.")
            each = stack.enter_context(open_vectors(path))
            opened.append(each)
            if each.warning:
                progress(Notice(each.warning, warning=True))
        reference = reference or _own_reference(paths, stack, progress)
        results = list(map(scores, opened))
    return results[0] if isinstance(vectors, str | os.PathLike) else results


def _own_reference(paths: list[Path], stack: ExitStack, progress: Listener) -> Reference | None:
    """A sample of the first run's corpus. It serves for all the vectors, so that their scores compare."""
    for run in (run for path in paths for run in (path, path / "run") if kind_of(run) == RunManifest.KIND):
        try:
            if corpus := Run(run).find_corpus():
                stack.enter_context(corpus.in_use())
                return Reference.sampled(corpus)
            progress(Notice(f"The corpus of {run} has moved or gone. To measure coherence, name one with --coherence."))
        except StreamvecError as error:
            progress(Notice(f"{error} Coherence is not measured on it.", warning=True))
    return None


def _paths(given: Paths) -> list[Path]:
    return [Path(given)] if isinstance(given, str | os.PathLike) else list(map(Path, given))


def _read_sets(given: Paths, read: Callable[[Path], T]) -> dict[str, T]:
    """Read the test sets, keyed by each file's stem, or by its whole path where two share a stem."""
    paths = _paths(given)
    stems = [path.stem for path in paths]
    return {path.stem if stems.count(path.stem) == 1 else str(path): read(path) for path in paths}


def _reported(batches: Iterable[DenseBatch], stage: str, total: int | None, progress: Listener) -> Iterator[DenseBatch]:
    done = 0
    progress(Progress(stage, done, total, "words"))
    for batch in batches:
        yield batch
        done += len(batch.words)
        progress(Progress(stage, done, total, "words"))


def score_rows(result: dict[str, Any]) -> Iterator[tuple[str, str]]:
    if result["coherence"]:
        yield "coherence", _covered(result["coherence"], "score")
    yield "twin dimensions", f"{result['twins']:,}"
    if result["shared_dims"] is not None:
        yield "dims shared with the first", f"{result['shared_dims']:,}"
    yield "words × dimensions", f"{result['words']:,} × {result['dim']:,}"
    yield "zeros: all / top 30,000", f"{result['sparsity']:.1%} / {result['sparsity_top']:.1%}"
    yield "empty vectors / dead dims", f"{result['empty_vectors']:,} / {result['dead_dims']:,}"
    for name, scores in result["similarity"].items():
        yield f"{name}: Spearman", _covered(scores, "spearman")
        yield "  recall-precision area", _number(scores["retrieval"] and scores["retrieval"]["area"])
    for name, scores in result["analogy"].items():
        yield f"{name}: 3CosMul / Add", _covered(scores, "mul", "add")
        halves = {half: scores[half] for half in ("semantic", "syntactic") if half in scores}
        for part, each in (*halves.items(), *scores["sections"].items()):
            yield f"  {part}", _covered(each, "mul", "add")


def score_meanings(result: dict[str, Any]) -> Iterator[str]:
    """A line on each kind of score in the result."""
    if result["coherence"]:
        corpus = result["coherence"]["corpus"]
        yield f"Coherence: how often a dimension's top ten words share a line of {corpus}. Higher is more readable."
    yield "Twins: dimensions that share half of their top ten words with another. Many mean too little text."
    yield "Zeros: the share of values that are 0. Common words have fewer. A dead dimension has under five words."
    if result["shared_dims"] is not None:
        yield "Shared: dimensions with half of their top ten words in one dimension of the first vectors."
    if result["similarity"]:
        yield "Spearman: how well cosines agree with people's ratings. The area: how early related words are found."
    if result["analogy"]:
        yield "3CosMul / Add: the percentage of analogies answered right, by two methods."
    if result["coherence"] or result["similarity"] or result["analogy"]:
        yield "In brackets: the share of the items that were scored. Without --guess, those in the vocabulary."


def _number(value: float | None) -> str:
    return "-" if value is None else f"{value:.1f}"


def _covered(scores: dict[str, Any], *keys: str) -> str:
    return f"{' / '.join(_number(scores[key]).rjust(4) for key in keys)} ({scores['coverage']:.0%})"
