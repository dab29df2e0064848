"""The `evaluate` command: one column for each set of vectors."""

from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

import typer

import streamvec
from streamvec.cli.output import Output
from streamvec.errors import require
from streamvec.events import Notice

_WHERE = (
    "No test set was named, so these are the scores that need none. gensim ships three in its test/test_data folder: "
    "questions-words.txt for --analogy, and wordsim353.tsv and simlex999.txt for --similarity."
)


def evaluate(
    out: Output,
    vectors: Annotated[
        list[Path], typer.Argument(metavar="VECTORS...", help="Runs, stores, and word2vec, GloVe or .vec files.")
    ],
    analogy: Annotated[list[Path] | None, typer.Option(metavar="FILE", help="Four words a line; repeatable.")] = None,
    similarity: Annotated[
        list[Path] | None, typer.Option(metavar="FILE", help="Two words and a rating a line; repeatable.")
    ] = None,
    coherence: Annotated[
        Path | None, typer.Option(metavar="CORPUS", help="An encoded corpus to measure dimensions' coherence on.")
    ] = None,
    among: Annotated[
        str, typer.Option(metavar="N|all", help="Ask and answer analogies among the N most frequent words.")
    ] = "30000",
) -> None:
    """Score vectors side by side: analogies, similarity, interpretability and sparsity."""
    require(among == "all" or among.isdecimal(), f"--among must be a whole number or all, not {among!r}.")
    results = streamvec.evaluate(
        vectors,
        analogy=analogy or (),
        similarity=similarity or (),
        coherence=coherence,
        among="all" if among == "all" else int(among),
        progress=out.listen,
    )
    if out.as_json:
        out.result({"results": results}, "")
    else:
        rows = ([cells[0][0], *(cell for _, cell in cells)] for cells in zip(*map(_column, results), strict=True))
        out.table(["score (coverage)", *(result["vectors"] for result in results)], rows, always_headers=True)
    if not analogy and not similarity:
        out.listen(Notice(_WHERE))


def _number(value: float | None, decimals: int = 1) -> str:
    return "-" if value is None else f"{value:.{decimals}f}"


def _covered(scores: dict[str, Any], *keys: str) -> str:
    return f"{' / '.join(_number(scores[key]).rjust(4) for key in keys)} ({scores['coverage']:.0%})"


def _column(result: dict[str, Any]) -> Iterator[tuple[str, str]]:
    yield "words × dimensions", f"{result['words']:,} × {result['dim']:,}"
    yield "zeros: all / top 30,000", f"{result['sparsity']:.1%} / {result['sparsity_top']:.1%}"
    yield "empty vectors / dead dims", f"{result['empty_vectors']:,} / {result['dead_dims']:,}"
    yield "DistRatio / shuffled", f"{_number(result['dist_ratio'], 2)} / {_number(result['dist_ratio_shuffled'], 2)}"
    if result["coherence"]:
        yield "coherence", _covered(result["coherence"], "score")
    for name, scores in result["similarity"].items():
        yield f"{name}: Spearman", _covered(scores, "spearman")
        yield "  recall-precision area", _number(scores["retrieval"] and scores["retrieval"]["area"])
    for name, scores in result["analogy"].items():
        yield f"{name}: 3CosMul / Add", _covered(scores, "mul", "add")
        halves = {half: scores[half] for half in ("semantic", "syntactic") if half in scores}
        yield from ((f"  {part}", _covered(each, "mul", "add")) for part, each in halves.items())
        yield from ((f"    {part}", _covered(each, "mul", "add")) for part, each in scores["sections"].items())
