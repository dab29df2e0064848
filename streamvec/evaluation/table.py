"""`evaluate`'s result as rows of a name and its value, for a terminal or a page."""

from collections.abc import Iterator
from typing import Any


def score_rows(result: dict[str, Any]) -> Iterator[tuple[str, str]]:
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
        for part, each in (*halves.items(), *scores["sections"].items()):
            yield f"  {part}", _covered(each, "mul", "add")


def _number(value: float | None, decimals: int = 1) -> str:
    return "-" if value is None else f"{value:.{decimals}f}"


def _covered(scores: dict[str, Any], *keys: str) -> str:
    return f"{' / '.join(_number(scores[key]).rjust(4) for key in keys)} ({scores['coverage']:.0%})"
