"""The commands that query a store: lookup, similar, analogy, dims and explain."""

import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

import streamvec
from streamvec.cli.output import Output, escape_controls
from streamvec.errors import StreamvecError, require
from streamvec.events import Notice

StorePath = Annotated[Path, typer.Argument(metavar="STORE", help="A file written by export or import.")]
Among = Annotated[int | None, typer.Option(metavar="N", help="Only among the N most frequent words.")]
_SPELLING = "Tried as typed, then as the tokenizer writes it."
_NAMED = 5  # the most unknown words that an error names


def _word(name: str) -> Any:
    return typer.Argument(metavar=name, help=_SPELLING, show_default=False)


Results = Annotated[int, typer.Option("-k", metavar="N", help="How many words to list.")]
Dimensions = Annotated[int, typer.Option("-k", metavar="N", help="How many dimensions.")]
Words = Annotated[list[str], _word("WORD...")]
Negative = Annotated[list[str] | None, typer.Option(metavar="WORD", help="Subtract a word; repeatable.")]
Numbers = Annotated[list[int] | None, typer.Argument(metavar="[DIM...]", help="From 0. Default: all.")]
Piped = Annotated[list[str], typer.Argument(metavar="WORD...", help=f"{_SPELLING} - reads lines of standard input.")]


def lookup(out: Output, store: StorePath, words: Piped) -> None:
    """Print words' vectors, as the dimensions that are not zero and their values."""
    named: list[str] = []
    unknown, entries, streaming = 0, [], words == ["-"]
    with streamvec.open(store) as vectors:
        for word in _lines() if streaming else words:
            entry = _entry(vectors, word)
            if entry["matched"] is None:
                unknown, named = unknown + 1, [*named, repr(word)][:_NAMED]
            if not streaming:
                entries.append(entry)
            elif out.as_json:
                out.json(entry)
            else:
                print(f"{escape_controls(entry['matched'] or word)}\t{_cells(entry)}")
            sys.stdout.flush()  # whoever feeds us may be waiting for this answer
    if out.as_json and not streaming:
        out.json({"results": entries})
    elif known := [entry for entry in entries if entry["matched"] is not None]:
        out.table(["word", "dimension:value"], ((entry["matched"], _cells(entry)) for entry in known))
    if unknown:
        more = f" and {unknown - _NAMED:,} more" if unknown > _NAMED else ""
        raise StreamvecError(f"Not in the vocabulary: {', '.join(named)}{more}.")


def _lines() -> Iterator[str]:
    for line in sys.stdin.buffer:
        yield line.rstrip(b"\r\n").decode("utf-8-sig", "replace")


def _entry(vectors: "streamvec.Store", word: str) -> dict[str, Any]:
    if (vector := vectors.get(word)) is None:
        return {"word": word, "matched": None, "indices": None, "values": None}
    indices, values = vector.indices.tolist(), vector.values.tolist()
    return {"word": word, "matched": vectors.match(word), "indices": indices, "values": values}


def _cells(entry: dict[str, Any]) -> str:
    return " ".join(map("{}:{:.4g}".format, entry["indices"] or (), entry["values"] or ()))


def _ranking(out: Output, ranking: list[tuple[str, float]], measure: str) -> None:
    if out.as_json:
        out.json({"results": [{"word": word, "score": score} for word, score in ranking]})
    elif ranking:
        rows = ((word, f"{score:.3f}") for word, score in ranking)
        out.table(["word", measure], rows, numeric=[1], bars=[score for _, score in ranking])


def similar(
    out: Output, store: StorePath, words: Words, k: Results = 10, negative: Negative = None, among: Among = None
) -> None:
    """List the nearest neighbours by cosine of a word, or of several together."""
    with streamvec.open(store) as vectors:
        for word in (*words, *(negative or ())):
            if not len(vectors[word].values):
                out.listen(Notice(f"The vector of {word!r} is all zeros, so it is near no word.", warning=True))
        _ranking(out, vectors.similar(words, k, negative=negative or (), among=among), "cosine")


def analogy(
    out: Output,
    store: StorePath,
    a: Annotated[str, _word("A")],
    b: Annotated[str, _word("B")],
    c: Annotated[str, _word("C")],
    k: Results = 10,
    method: Annotated[Literal["mul", "add"], typer.Option(help="3CosMul, or the cosine to B - A + C.")] = "mul",
    among: Among = None,
) -> None:
    """A is to B as C is to what?"""
    with streamvec.open(store) as vectors:
        _ranking(
            out, vectors.analogy(a, b, c, k, method=method, among=among), "3CosMul" if method == "mul" else "cosine"
        )


def dims(out: Output, store: StorePath, numbers: Numbers = None, k: Results = 10, among: Among = 30_000) -> None:
    """List each dimension's top words."""
    with streamvec.open(store) as vectors:
        tops = [(dim, vectors.top_words(dim, k, among=among)) for dim in numbers or range(vectors.dim)]
    if out.as_json:
        results = [{"dim": dim, "words": [w for w, _ in top], "values": [v for _, v in top]} for dim, top in tops]
        out.json({"results": results})
    else:
        out.table(["dim", "top words"], ((dim, ", ".join(word for word, _ in top)) for dim, top in tops), numeric=[0])


def explain(
    out: Output, store: StorePath, words: Annotated[list[str], _word("WORD [WORD]")], k: Dimensions = 10
) -> None:
    """Show the dimensions that make up a word, or two words' similarity, each named by its top words."""
    require(len(words) <= 2, f"explain takes one word or two, not {len(words)}.")
    with streamvec.open(store) as vectors:
        parts, matched = vectors.explain(*words, k=k), [vectors.match(word) for word in words]
        cosine = vectors.similarity(*words) if len(words) == 2 else None
        dims = set.intersection(*(set(vectors[word].indices.tolist()) for word in words))
    if out.as_json:
        out.json({"words": matched, "cosine": cosine, "results": [part._asdict() for part in parts]})
        return
    shown = sum(part.share for part in parts)
    if cosine is None:
        title = f"{matched[0]} uses {len(dims)} dimensions. These {len(parts)} make up {shown:.0%} of it."
        headers, shares = ["value", "share"], [f"{part.share:.0%}" for part in parts]
    else:
        title = (
            f"{' and '.join(matched)} have cosine {cosine:.3f}, from {len(dims)} shared dimensions. "
            f"These {len(parts)} give {shown:.3f}."
        )
        headers, shares = [*matched, "cosine"], [f"{part.share:.3f}" for part in parts]
    rows = (
        [part.dim, *(f"{value:.3g}" for value in part.values), share, ", ".join(part.words)]
        for part, share in zip(parts, shares, strict=True)
    )
    numeric = range(len(headers) + 1)
    out.table(["dim", *headers, "top words"], rows, title, numeric=numeric, bars=[part.share for part in parts])
