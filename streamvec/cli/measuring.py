"""The commands that measure and check: evaluate, report, footprint, vocab, info and verify."""

import json
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

import typer

import streamvec
from streamvec.cli.options import given, switch
from streamvec.cli.output import Output, escape_controls
from streamvec.cli.querying import StorePath
from streamvec.config.units import format_size
from streamvec.errors import require
from streamvec.events import Notice

_WHERE = (
    "No test set was named, so these are the scores that need none. gensim ships three in its test/test_data folder: "
    "questions-words.txt for --analogy, and wordsim353.tsv and simlex999.txt for --similarity."
)
AnyPath = Annotated[Path, typer.Argument(metavar="PATH", help="A corpus, run or store.")]


def evaluate(
    out: Output,
    vectors: Annotated[
        list[Path], typer.Argument(metavar="VECTORS...", help="Runs, stores, and word2vec, GloVe or .vec files.")
    ],
    guess: Annotated[bool, switch("Guess unknown words, and score every item of the test sets.", "--guess")] = False,
    **options: Any,
) -> None:
    """Score vectors side by side: analogies, similarity, interpretability and sparsity."""
    from streamvec.analysis.evaluate import score_meanings, score_rows

    results = streamvec.evaluate(vectors, guess=guess, **_given(options), progress=out.listen)
    if out.as_json:
        out.result({"results": results}, "")
    else:
        rows = ([cells[0][0], *(cell for _, cell in cells)] for cells in zip(*map(score_rows, results), strict=True))
        out.table(["score (coverage)", *(result["vectors"] for result in results)], rows, always_headers=True)
        for meaning in score_meanings(results[0]):
            out.listen(Notice(meaning))
    if not options["analogy"] and not options["similarity"]:
        out.listen(Notice(_WHERE))


def report(
    out: Output,
    source: Annotated[
        Path,
        typer.Argument(metavar="SOURCE", help="The folder that build wrote, a run, or a store, which has no curves."),
    ],
    output: Annotated[Path, typer.Option("--output", "-o", metavar="FILE.html", help="The page to write.")],
    words: Annotated[
        list[str] | None,
        typer.Option(metavar="WORD,...", help="For the heat map, and to be searched however rare; repeatable."),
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


def vocab(
    out: Output,
    corpus: Annotated[Path, typer.Argument(metavar="CORPUS", help="A folder written by encode or build.")],
    top: Annotated[int | None, typer.Option(metavar="N", help="Only the N most frequent words.")] = None,
    min_count: Annotated[int, typer.Option(metavar="N", help="Leave out rarer words.")] = 1,
) -> None:
    """List a corpus's words and counts, most frequent first."""
    entries = streamvec.Corpus(corpus).vocab(top=top, min_count=min_count)
    if out.as_json:  # written as it is read, because a vocabulary may not fit in memory
        items = (json.dumps({"word": word, "count": count}) for word, count in entries)
        sys.stdout.write(f'{{"results": [{next(items, "")}')
        sys.stdout.writelines(f", {item}" for item in items)
        print("]}")
    else:
        out.headers("word", "count")
        sys.stdout.writelines(f"{escape_controls(word)}\t{count}\n" for word, count in entries)


def info(out: Output, path: AnyPath) -> None:
    """Describe a corpus, run or store."""
    facts = streamvec.info(path)
    if out.as_json:
        out.json(facts)
    else:
        out.table(["", ""], _rows(facts))
        if facts.get("before_rotation") or facts.get("provenance", {}).get("before_rotation"):
            out.listen(Notice("What predates the rotation has other dimensions than the run's later snapshots."))


def _rows(facts: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, str]]:
    for name, value in facts.items():
        if (prefix, name) == ("tokenizer.", "rule"):  # regular expressions, which only --json gives
            continue
        if isinstance(value, dict):
            yield from _rows(value, f"{name}.")
        elif value is not None and (value or not name.endswith("_phrases")):
            yield prefix + name, _readable(name, value)


def _readable(name: str, value: Any) -> str:
    if name in ("bytes", "memory"):
        return format_size(value)
    if name in ("progress", "sparsity"):
        return f"{value:.1%}"
    if isinstance(value, list):
        return ", ".join(map(str, value)) or "none"
    return f"{value:,}" if type(value) is int else f"{value:.4g}" if isinstance(value, float) else str(value)


def verify(out: Output, path: AnyPath) -> None:
    """Check every checksum of a corpus, run or store."""
    streamvec.verify(path)
    out.result({"path": str(path), "intact": True}, f"{path} is intact.")


def footprint(out: Output, store: StorePath) -> None:
    """Measure a store's disk, memory and latency, beside the same vectors held dense."""
    from streamvec.analysis.footprint import FOOTPRINT_HEADERS, footprint_rows

    found = streamvec.footprint(store, progress=out.listen)
    if out.as_json:
        out.result(found, "")
        return
    rows = footprint_rows(found)
    title = f"{found['words']:,} words × {found['dim']:,} dimensions, each way in a fresh process"
    out.table(FOOTPRINT_HEADERS, rows, title, always_headers=True, numeric=(1, 2, 3))
