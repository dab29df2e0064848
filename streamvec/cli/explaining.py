"""The commands that answer in dimensions: dims, explain, contrast and compare."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

import streamvec
from streamvec.cli.options import given
from streamvec.cli.output import Output
from streamvec.cli.querying import Among, Guess, Results, StorePath, Words, guesses_of, inherited_among, origins
from streamvec.errors import StreamvecError, require
from streamvec.events import Notice

Dimensions = Annotated[int, typer.Option("-k", metavar="N", help="How many dimensions.")]
Numbers = Annotated[list[int] | None, typer.Argument(metavar="[DIM...]", help="From 0. Default: all.")]
_TEXT_WORDS = 5


def _label(name: str | None, words: Iterable[str]) -> str:
    return f"{name}: " * bool(name) + ", ".join(words)


def _results(parts: Iterable[Any], names: Mapping[int, str]) -> list[dict[str, Any]]:
    return [part._asdict() | {"name": names.get(part.dim)} for part in parts]


def dims(out: Output, store: StorePath, numbers: Numbers = None, k: Results = 10, among: Among = 30_000) -> None:
    """List each dimension's top words, and mark those that are weak or twins."""
    from streamvec.store.clarity import judge_dimensions
    from streamvec.store.explaining import MARKS

    with streamvec.open(store) as vectors:
        tops = [(dim, vectors.top_words(dim, k, among=among)) for dim in numbers or range(vectors.dim)]
        names = vectors.names
        marks = judge_dimensions(vectors)
    results: list[dict[str, Any]] = [
        {
            "dim": dim,
            "name": names.get(dim),
            "words": [word for word, _ in top],
            "values": [value for _, value in top],
            "mark": marks.get(dim),
        }
        for dim, top in tops
    ]
    if out.as_json:
        out.json({"results": results})
        return
    rows = ((each["dim"], _label(each["name"], each["words"]), each["mark"] or "") for each in results)
    out.table(["dim", "top words", "mark"], rows, numeric=[0])
    for mark in sorted({each["mark"] for each in results} - {None}):
        out.listen(Notice(MARKS[mark]))


def _excuse_words(context: typer.Context, texts: list[str] | None) -> list[str] | None:
    """`explain` requires words only if it has no text."""
    next(each for each in context.command.params if each.name == "words").required = not texts
    return texts


def explain(
    out: Output,
    store: StorePath,
    words: Annotated[list[str], typer.Argument(metavar="WORD [WORD]", help="None with --text.", show_default=False)],
    texts: Annotated[
        list[str] | None,
        typer.Option(
            "--text",
            metavar="TEXT",
            help="Explain a text instead; repeatable once, for why two texts are alike.",
            callback=_excuse_words,
            is_eager=True,
        ),
    ] = None,
    pooling: Annotated[
        Literal["mean", "sum", "max", "weighted", "themes"] | None,
        typer.Option(
            metavar="NAME", help="With --text: weighted (default), which favours rare words, mean, sum, max or themes."
        ),
    ] = None,
    k: Dimensions = 10,
    guess: Guess = False,
) -> None:
    """Show the dimensions that make up a word or a text, or the similarity of two, each named by its top words."""
    words = words or []
    texts = texts or []
    require(bool(words) != bool(texts), "Give words or --text, not both.")
    require(len(words) <= 2, f"explain takes one word or two, not {len(words)}. For more, give --text.")
    require(len(texts) <= 2, f"explain takes one --text or two, not {len(texts)}.")
    require(pooling is None or bool(texts), "--pooling applies only to --text.")
    with streamvec.open(store) as vectors:
        if words:
            _explain_words(out, vectors, words, k, guess)
        elif len(texts) == 1:
            _explain_text(out, vectors, texts[0], k, pooling or "weighted", guess)
        else:
            _explain_texts(out, vectors, texts, k, pooling or "weighted", guess)


def _explain_words(out: Output, vectors: "streamvec.Store", words: list[str], k: int, guess: bool) -> None:
    parts, guesses, names = vectors.explain(*words, k=k, guess=guess), guesses_of(vectors, words), vectors.names
    matched = [word if word in guesses else vectors.match(word) for word in words]
    found, inherited = list(map(vectors.guess, words)), inherited_among(vectors, matched)
    cosine = vectors.similarity(*found) if len(words) == 2 else None
    if out.as_json:
        facts = {"words": matched, "cosine": cosine, "guessed": guesses, "inherited": inherited}
        out.json(facts | {"results": _results(parts, names)})
        return
    used, shown = len(set.intersection(*(set(each.indices.tolist()) for each in found))), sum(p.share for p in parts)
    if cosine is None:
        title = f"{matched[0]} uses {used} dimensions. These {len(parts)} make up {shown:.0%} of it."
        headers, shares = ["value", "share"], [f"{part.share:.0%}" for part in parts]
    else:
        title = (
            f"{' and '.join(matched)} have cosine {cosine:.3f}, from {used} shared dimensions. "
            f"These {len(parts)} give {shown:.3f}."
        )
        headers, shares = [*matched, "cosine"], [f"{part.share:.3f}" for part in parts]
    rows = (
        [part.dim, *(f"{value:.3g}" for value in part.values), share, _label(names.get(part.dim), part.words)]
        for part, share in zip(parts, shares, strict=True)
    )
    title, bars = " ".join([*origins(guesses, inherited), title]), [part.share for part in parts]
    out.table(["dim", *headers, "top words"], rows, title, numeric=range(len(headers) + 1), bars=bars)


def _explain_text(out: Output, vectors: "streamvec.Store", text: str, k: int, pooling: Any, guess: bool) -> None:
    with out.relaying_warnings():
        parts, names = vectors.explain_text(text, k=k, pooling=pooling, guess=guess), vectors.names
    if k and not parts:
        raise StreamvecError("The text has no known word with a vector, so it uses no dimension.")
    _note_inherited(out, vectors, (word for part in parts for word, _ in part.text_words))
    if out.as_json:
        out.json({"results": _results(parts, names)})
    else:
        rows = (
            [
                part.dim,
                f"{part.share:.0%}",
                _label(names.get(part.dim), part.words),
                _givers(part.text_words, part.value),
            ]
            for part in parts
        )
        title = f"The dimensions below make up {sum(part.share for part in parts):.0%} of the text."
        out.table(["dim", "share", "top words", "from"], rows, title, numeric=[0, 1], bars=[p.share for p in parts])


def _explain_texts(
    out: Output, vectors: "streamvec.Store", texts: list[str], k: int, pooling: Any, guess: bool
) -> None:
    with out.relaying_warnings():
        rows = vectors.transform(texts, pooling=pooling, guess=guess)
        parts = vectors.explain_text(texts[0], texts[1], k=k, pooling=pooling, guess=guess)
    first, second = rows.toarray()
    for place, vector in (("first", first), ("second", second)):
        if not vector.any():
            raise StreamvecError(f"The {place} text has no known word with a vector, so it uses no dimension.")
    cosine = vectors.similarity(first, second)
    names = vectors.names
    _note_inherited(out, vectors, (word for part in parts for word, _ in part.text_words + part.other_words))
    if out.as_json:
        out.json({"cosine": cosine, "results": _results(parts, names)})
        return
    shares = [part.share for part in parts]
    title = f"The texts have cosine {cosine:.3f}. The dimensions below give {sum(shares):.3f}."
    lines = (
        [
            part.dim,
            f"{part.share:.3f}",
            _label(names.get(part.dim), part.words),
            _givers(part.text_words, part.values[0]),
            _givers(part.other_words, part.values[1]),
        ]
        for part in parts
    )
    out.table(["dim", "cosine", "top words", "from the first", "from the second"], lines, title, numeric=[0, 1])


def _note_inherited(out: Output, vectors: "streamvec.Store", words: Iterable[str]) -> None:
    for origin in origins({}, inherited_among(vectors, dict.fromkeys(words))[:_TEXT_WORDS]):
        out.listen(Notice(origin))


def _givers(words: list[tuple[str, float]], total: float) -> str:
    shares = ((word, value / total) for word, value in words[:_TEXT_WORDS])
    return ", ".join(f"{word} {share:.0%}" for n, (word, share) in enumerate(shares) if not n or abs(share) >= 0.05)


def contrast(
    out: Output,
    store: StorePath,
    words: Words,
    negative: Annotated[list[str], typer.Option(metavar="WORD", help="One word of the other list; repeatable.")],
    k: Dimensions = 10,
    guess: Guess = False,
) -> None:
    """Show the dimensions that separate two lists of words."""
    with streamvec.open(store) as vectors:
        parts, names = vectors.contrast(words, negative, k, guess=guess), vectors.names
        both = [*words, *negative]
        for origin in origins(guesses_of(vectors, both), inherited_among(vectors, both)):
            out.listen(Notice(origin))
    if out.as_json:
        out.json({"results": _results(parts, names)})
    elif k and not parts:
        out.listen(Notice("The two lists have the same mean, so no dimension separates them.", warning=True))
    else:
        title = (
            f"The dimensions below make up {sum(part.share for part in parts):.0%} of the difference. "
            f"+ is towards {_first(words)}, and - towards {_first(negative)}."
        )
        rows = ([p.dim, f"{p.value:+.3f}", f"{p.share:.0%}", _label(names.get(p.dim), p.words)] for p in parts)
        out.table(["dim", "value", "share", "top words"], rows, title, numeric=range(3), bars=[p.value for p in parts])


def _first(words: list[str]) -> str:
    return ", ".join(words[:3]) + f" and {len(words) - 3} more" * (len(words) > 3)


def compare(
    out: Output,
    store: StorePath,
    first: Annotated[
        Path, typer.Argument(metavar="CORPUS", help="A folder written by encode, such as the earlier text.")
    ],
    second: Annotated[Path, typer.Argument(metavar="CORPUS", help="Another, in which dimensions are gained or lost.")],
    k: Results = 20,
    min_count: Annotated[int, typer.Option(metavar="N", help="List no word that either has less often.")] = 50,
    word: Annotated[list[str] | None, typer.Option("--word", metavar="WORD", help="Ask about it; repeatable.")] = None,
    **options: Any,
) -> None:
    """List the words that two corpora use most differently, with the dimensions that each gained and lost."""
    options = given(options) | {"k": k, "min_count": min_count, "words": word or ()}
    found = streamvec.compare(store, first, second, progress=out.listen, **options)
    if out.as_json:
        out.result(found, "")
        return
    results, beyond = found["results"], found["beyond_chance"]
    title = f"Words that differ beyond chance: {beyond:,} of {found['compared']:,}."
    if not results:
        out.close()
        print(title if beyond else f"Nothing differs beyond chance, among {found['compared']:,} words.")
        return
    title += " Changes in brackets may be chance." * any(
        r["change"] is not None and not r["beyond_chance"] for r in results
    )
    rows = (
        [r["word"], _change(r), "{:,} → {:,}".format(*r["counts"]), *map(_dims, (r["lost"], r["gained"]))]
        for r in results
    )
    out.table(["word", "change", "counts", "lost", "gained"], rows, title, numeric=[1, 2])


def _change(result: dict[str, Any]) -> str:
    if result["change"] is None:
        return "too rare"
    return f"{result['change']:.3f}" if result["beyond_chance"] else f"({result['change']:.3f})"


def _dims(found: list[dict[str, Any]]) -> str:
    return "; ".join(f"{each['dim']} {each['name'] or ' '.join(each['words'][:3])}" for each in found[:2])
