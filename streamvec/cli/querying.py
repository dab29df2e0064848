"""The commands that query a store: lookup, similar, analogy, dims and explain."""

import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

import streamvec
from streamvec.cli.options import switch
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
Guess = Annotated[bool, switch("Guess an unknown word's vector from its spelling.", "--guess")]
Words = Annotated[list[str], _word("WORD...")]
Negative = Annotated[list[str] | None, typer.Option(metavar="WORD", help="Subtract a word; repeatable.")]
Numbers = Annotated[list[int] | None, typer.Argument(metavar="[DIM...]", help="From 0. Default: all.")]
Piped = Annotated[list[str], typer.Argument(metavar="WORD...", help=f"{_SPELLING} - reads lines of standard input.")]


def lookup(out: Output, store: StorePath, words: Piped, guess: Guess = False) -> None:
    """Print words' vectors, as the dimensions that are not zero and their values."""
    named: list[str] = []
    unknown, entries, streaming = 0, [], words == ["-"]
    with streamvec.open(store) as vectors:
        has_table = guess and streamvec.info(vectors)["spelling"]
        for word in _lines() if streaming else words:
            entry = _entry(vectors, word, guess)
            if entry["indices"] is None and (unknown := unknown + 1) <= _NAMED:
                named.append(word)
            if entry["guessed"] and not out.as_json:
                out.listen(Notice(next(_origins(_guesses(vectors, [word])))))
            if not streaming:
                entries.append(entry)
            elif out.as_json:
                out.json(entry)
            else:
                print(f"{escape_controls(_label(entry))}\t{_cells(entry)}")
            sys.stdout.flush()  # whoever feeds us may be waiting for this answer
        suggested = [(word, vectors.suggest(word)) for word in named]
    if out.as_json and not streaming:
        out.json({"results": entries})
    elif known := [entry for entry in entries if entry["indices"] is not None]:
        out.table(["word", "dimension:value"], ((_label(entry), _cells(entry)) for entry in known))
    if unknown:
        from streamvec.store.guessing import did_you_mean

        listed = ", ".join(f"{word!r} ({did_you_mean(near)})" if near else repr(word) for word, near in suggested)
        more = f" and {unknown - _NAMED:,} more" if unknown > _NAMED else ""
        why = (
            ""
            if not guess
            else " Spelling gives no guess."
            if has_table
            else f" {store} has no spelling table to guess from."
        )
        raise StreamvecError(f"Not in the vocabulary: {listed}{more}.{why}")


def _lines() -> Iterator[str]:
    for line in sys.stdin.buffer:
        yield line.rstrip(b"\r\n").decode("utf-8-sig", "replace")


def _entry(vectors: "streamvec.Store", word: str, guess: bool) -> dict[str, Any]:
    try:
        vector, guessed = vectors.guess(word) if guess else vectors[word], word not in vectors
    except KeyError:
        return {"word": word, "matched": None, "indices": None, "values": None, "guessed": False}
    matched = _guesses(vectors, [word])[word]["typo_of"] if guessed else vectors.match(word)
    indices, values = vector.indices.tolist(), vector.values.tolist()
    return {"word": word, "matched": matched, "indices": indices, "values": values, "guessed": guessed}


def _guesses(vectors: "streamvec.Store", words: Iterable[str]) -> dict[str, dict[str, Any]]:
    """For each of the words that is unknown, what its guess comes from."""
    from streamvec.store.store import describe_guess

    return {word: origin for word in words if (origin := describe_guess(vectors, word))}


def _origins(guesses: dict[str, dict[str, Any]]) -> Iterator[str]:
    for word, origin in guesses.items():
        source = (
            f"taken for a typo of {origin['typo_of']}"
            if origin["typo_of"]
            else f"guessed from {', '.join(origin['ngrams'][:6])}"
        )
        yield f"{word} is unknown, and is {source}."


def _label(entry: dict[str, Any]) -> str:
    return entry["word"] if entry["guessed"] else entry["matched"] or entry["word"]


def _cells(entry: dict[str, Any]) -> str:
    return " ".join(map("{}:{:.4g}".format, entry["indices"] or (), entry["values"] or ()))


def _ranking(out: Output, ranking: list[tuple[str, float]], measure: str) -> None:
    if out.as_json:
        out.json({"results": [{"word": word, "score": score} for word, score in ranking]})
    elif ranking:
        rows = ((word, f"{score:.3f}") for word, score in ranking)
        out.table(["word", measure], rows, numeric=[1], bars=[score for _, score in ranking])


def similar(
    out: Output,
    store: StorePath,
    words: Words,
    k: Results = 10,
    negative: Negative = None,
    among: Among = None,
    guess: Guess = False,
) -> None:
    """List the nearest neighbours by cosine of a word, or of several together."""
    with streamvec.open(store) as vectors:
        for origin in _origins(_guesses(vectors, (*words, *(negative or ())) if guess else ())):
            out.listen(Notice(origin))
        for word in (*words, *(negative or ())):
            if word in vectors and not len(vectors[word].values):
                out.listen(Notice(f"The vector of {word!r} is all zeros, so it is near no word.", warning=True))
        _ranking(out, vectors.similar(words, k, negative=negative or (), among=among, guess=guess), "cosine")


def analogy(
    out: Output,
    store: StorePath,
    a: Annotated[str, _word("A")],
    b: Annotated[str, _word("B")],
    c: Annotated[str, _word("C")],
    k: Results = 10,
    method: Annotated[Literal["mul", "add"], typer.Option(help="3CosMul, or the cosine to B - A + C.")] = "mul",
    among: Among = None,
    guess: Guess = False,
) -> None:
    """A is to B as C is to what?"""
    with streamvec.open(store) as vectors:
        for origin in _origins(_guesses(vectors, (a, b, c) if guess else ())):
            out.listen(Notice(origin))
        _ranking(
            out,
            vectors.analogy(a, b, c, k, method=method, among=among, guess=guess),
            "3CosMul" if method == "mul" else "cosine",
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
    out: Output,
    store: StorePath,
    words: Annotated[list[str], _word("WORD [WORD]")],
    k: Dimensions = 10,
    guess: Guess = False,
) -> None:
    """Show the dimensions that make up a word, or two words' similarity, each named by its top words."""
    require(len(words) <= 2, f"explain takes one word or two, not {len(words)}.")
    with streamvec.open(store) as vectors:
        parts, guesses = vectors.explain(*words, k=k, guess=guess), _guesses(vectors, words)
        matched, found = (
            [word if word in guesses else vectors.match(word) for word in words],
            list(map(vectors.guess, words)),
        )
        cosine = vectors.similarity(*found) if len(words) == 2 else None
        dims = set.intersection(*(set(vector.indices.tolist()) for vector in found))
    if out.as_json:
        out.json(
            {"words": matched, "cosine": cosine, "guessed": guesses, "results": [part._asdict() for part in parts]}
        )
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
    out.table(
        ["dim", *headers, "top words"],
        rows,
        " ".join([*_origins(guesses), title]),
        numeric=numeric,
        bars=[part.share for part in parts],
    )
