"""The commands that score vectors: evaluate and report."""

from pathlib import Path
from typing import Annotated, Any

import typer

import streamvec
from streamvec.cli.options import given
from streamvec.cli.output import Output
from streamvec.errors import require
from streamvec.evaluation.table import score_rows
from streamvec.events import Notice
from streamvec.options.units import format_size

_WHERE = (
    "No test set was named, so these are the scores that need none. gensim ships three in its test/test_data folder: "
    "questions-words.txt for --analogy, and wordsim353.tsv and simlex999.txt for --similarity."
)


def evaluate(
    out: Output,
    vectors: Annotated[
        list[Path], typer.Argument(metavar="VECTORS...", help="Runs, stores, and word2vec, GloVe or .vec files.")
    ],
    **options: Any,
) -> None:
    """Score vectors side by side: analogies, similarity, interpretability and sparsity."""
    results = streamvec.evaluate(vectors, **_given(options), progress=out.listen)
    if out.as_json:
        out.result({"results": results}, "")
    else:
        rows = ([cells[0][0], *(cell for _, cell in cells)] for cells in zip(*map(score_rows, results), strict=True))
        out.table(["score (coverage)", *(result["vectors"] for result in results)], rows, always_headers=True)
    if not options["analogy"] and not options["similarity"]:
        out.listen(Notice(_WHERE))


def report(
    out: Output,
    source: Annotated[Path, typer.Argument(metavar="RUN_OR_STORE", help="Only a run has training curves.")],
    output: Annotated[Path, typer.Option("--output", "-o", metavar="FILE.html", help="The page to write.")],
    words: Annotated[
        list[str] | None,
        typer.Option(metavar="WORD,...", help="For the heat map; repeatable. Default: a few, with their neighbours."),
    ] = None,
    **options: Any,
) -> None:
    """Write one HTML page that works offline: a browser of dimensions, charts and scores."""
    chosen = [word for each in words or () for word in [*filter(None, map(str.strip, each.split(",")))] or [each]]
    streamvec.report(source, output, words=chosen, **_given(options), progress=out.listen)
    size = output.stat().st_size
    out.result({"path": str(output), "bytes": size}, f"Wrote {output} ({format_size(size)}). Open it in a browser.")


def _given(options: dict[str, Any]) -> dict[str, Any]:
    if (among := options["among"]) not in (None, "all"):
        require(among.isdecimal(), f"--among must be a whole number or all, not {among!r}.")
        options = options | {"among": int(among)}
    return given(options)
