"""The commands that answer with words and vectors: lookup, similar, senses and analogy."""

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

StorePath = Annotated[Path, typer.Argument(metavar="STORE", help="A .lmdb file, or the folder that build wrote.")]
Among = Annotated[int | None, typer.Option(metavar="N", help="Only among the N most frequent words.")]
_SPELLING = "Tried as typed, then as the tokenizer writes it."
_COLUMNS = "word", "dimension:value"
_SENSE_DIMS = 4  # that a table shows
_NAMED = 5  # the most unknown words that an error names


def _word(name: str) -> Any:
    return typer.Argument(metavar=name, help=_SPELLING, show_default=False)


Results = Annotated[int, typer.Option("-k", metavar="N", help="How many words to list.")]
Guess = Annotated[bool, switch("Guess an unknown word's vector from its spelling.", "--guess")]
Words = Annotated[list[str], _word("WORD...")]
Negative = Annotated[list[str] | None, typer.Option(metavar="WORD", help="Subtract a word; repeatable.")]
Without = Annotated[
    list[str] | None,
    typer.Option(metavar="DIM,...", help="Drop dimensions from the query, by number or by your name; repeatable."),
]
Piped = Annotated[list[str], typer.Argument(metavar="WORD...", help=f"{_SPELLING} - reads lines of standard input.")]


def lookup(out: Output, store: StorePath, words: Piped, guess: Guess = False) -> None:
    """Print words' vectors, as the dimensions that are not zero and their values."""
    named: list[str] = []
    unknown, entries, streaming = 0, [], words == ["-"]
    with streamvec.open(store) as vectors:
        has_table = guess and streamvec.info(vectors)["spelling"]
        if streaming:
            out.headers(*_COLUMNS)
        for word in _lines() if streaming else words:
            entry = _entry(vectors, word, guess)
            if entry["indices"] is None:
                unknown += 1
                if unknown <= _NAMED:
                    named.append(word)
            if (entry["guessed"] or entry["inherited"]) and not out.as_json:
                out.listen(Notice(next(origins(guesses_of(vectors, [word]), [entry["matched"]]))))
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
        out.table(_COLUMNS, ((_label(entry), _cells(entry)) for entry in known))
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
    from streamvec.store.store import is_inherited

    try:
        vector, guessed = vectors.guess(word) if guess else vectors[word], word not in vectors
    except KeyError:
        return {"word": word, "matched": None, "indices": None, "values": None, "guessed": False, "inherited": False}
    matched = guesses_of(vectors, [word])[word]["typo_of"] if guessed else vectors.match(word)
    entry = {"word": word, "matched": matched, "indices": vector.indices.tolist(), "values": vector.values.tolist()}
    return entry | {"guessed": guessed, "inherited": is_inherited(vectors, word)}


def guesses_of(vectors: "streamvec.Store", words: Iterable[str]) -> dict[str, dict[str, Any]]:
    """For each of the words that is unknown, what its guess comes from."""
    from streamvec.store.store import describe_guess

    return {word: origin for word in words if (origin := describe_guess(vectors, word))}


def inherited_among(vectors: "streamvec.Store", words: Iterable[str]) -> list[str]:
    from streamvec.store.store import is_inherited

    return [word for word in words if is_inherited(vectors, word)]


def origins(guesses: dict[str, dict[str, Any]], inherited: Iterable[str] = ()) -> Iterator[str]:
    """A sentence for each word whose vector was not trained on the store's own text."""
    for word, origin in guesses.items():
        source = (
            f"taken for a typo of {origin['typo_of']}"
            if origin["typo_of"]
            else f"guessed from {', '.join(origin['ngrams'][:6])}"
        )
        yield f"{word} is unknown, and is {source}."
    for word in inherited:
        yield f"{word} is inherited: its vector is from the run of --init-from, and the new text did not train it."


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


def _dimensions(vectors: "streamvec.Store", given: str) -> list[int]:
    """The dimensions that `given` lists by number, or else all that bear it as their name."""
    if all(part.strip().isdecimal() for part in given.split(",")):
        return [int(part) for part in given.split(",")]
    named = [dim for dim, name in vectors.names.items() if name == given]
    require(bool(named), f"--without takes dimensions' numbers, or a name that you gave them, not {given!r}.")
    return named


def similar(
    out: Output,
    store: StorePath,
    words: Words,
    k: Results = 10,
    negative: Negative = None,
    without: Without = None,
    among: Among = None,
    guess: Guess = False,
) -> None:
    """List the nearest neighbours by cosine of a word, or of several together."""
    terms = *words, *(negative or ())
    with streamvec.open(store) as vectors:
        for origin in origins(guesses_of(vectors, terms if guess else ())):
            out.listen(Notice(origin))
        for word in terms:
            if word in vectors and not len(vectors[word].values):
                raise StreamvecError(f"The vector of {word!r} is all zeros, so it is near no word.")
        dropped = [dim for each in without or () for dim in _dimensions(vectors, each)]
        ranking = vectors.similar(words, k, negative=negative or (), without=dropped, among=among, guess=guess)
        used = {dim for word in terms for dim in (vectors.guess(word) if guess else vectors[word]).indices.tolist()}
        for dim in sorted(set(dropped) - used):
            out.listen(Notice(f"The query does not use dimension {dim}. `explain` lists those it does.", warning=True))
        if (negative or without) and k and not among and not ranking:
            raise StreamvecError("--negative or --without leaves the query all zeros, so it is near no word.")
        _ranking(out, ranking, "cosine")


def senses(out: Output, store: StorePath, word: Annotated[str, _word("WORD")], k: Results = 10) -> None:
    """List a word's meanings, each with its share of the word, its dimensions and its own neighbours."""
    with streamvec.open(store) as vectors:
        found = vectors.senses(word, k)
        matched = vectors.match(word)
    if not found:
        raise StreamvecError(f"The vector of {word!r} is all zeros, so it has no senses.")
    if out.as_json:
        out.json({"word": matched, "results": [sense._asdict() for sense in found]})
        return
    title = f"{matched} has {len(found)} senses." if len(found) > 1 else f"{matched} has one sense."
    rows = (
        [f"{sense.share:.0%}", ",".join(map(str, sense.dims[:_SENSE_DIMS])), ", ".join(sense.words)] for sense in found
    )
    out.table(["share", "main dims", "neighbours"], rows, title, numeric=[0], bars=[sense.share for sense in found])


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
        for origin in origins(guesses_of(vectors, (a, b, c) if guess else ())):
            out.listen(Notice(origin))
        _ranking(
            out,
            vectors.analogy(a, b, c, k, method=method, among=among, guess=guess),
            "3CosMul" if method == "mul" else "cosine",
        )
