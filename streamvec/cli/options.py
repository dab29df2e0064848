"""Groups of options that several commands take. Each is None when left out, so that a resumed run can supply it."""

from collections.abc import Mapping
from copy import copy
from pathlib import Path
from typing import Annotated, Any, Literal, get_args

import typer

from streamvec.config.option import Option, declared_options
from streamvec.config.training import Resources, Schedule
from streamvec.errors import flag


def switch(text: str, *names: str, **more: Any) -> Any:
    """An option that takes no value. Typer's help would show one, as <bool>."""
    return typer.Option(*names, metavar="", help=text, **more)


def _group(panel: str, **options: tuple[Any, ...]) -> dict[str, Any]:
    """Declare the options of one help panel, each given as (type, metavar, help, *spellings of its own)."""
    return {
        name: Annotated[
            kind, typer.Option(*names, metavar=metavar, help=text, rich_help_panel=panel, show_default=False)
        ]
        for name, (kind, metavar, text, *names) in options.items()
    }


def _declared(panel: str, kinds: Mapping[str, type]) -> dict[str, Any]:
    """The options that these dataclasses declare. The keys name the classes, if there are several."""
    options: dict[str, dict[str, Option]] = {}
    for owner, kind in kinds.items():
        for name, option in declared_options(kind).items():
            options.setdefault(name, {})[owner] = option
    return _group(panel, **{name: _described(name, by_owner, len(kinds)) for name, by_owner in options.items()})


def _described(name: str, by_owner: dict[str, Option], owners: int) -> tuple[Any, ...]:
    """An option as `_group` takes it. Its help gets its plain defaults, and its owner's name if it has only one."""
    first = next(iter(by_owner.values()))
    text = f"{next(iter(by_owner))}: {first.help}" if len(by_owner) == 1 < owners else first.help
    if not (first.default is None or callable(first.default) or "Default" in text):
        others = (f"; {owner} {each.default}" for owner, each in by_owner.items() if each.default != first.default)
        text += f" Default: {first.default}{''.join(others)}."
    names = [f"{flag(name)}/{first.opposite}"] if first.opposite else []
    return str | None if first.is_parsed else first.type | None, first.metavar, text, *names


def training_options() -> dict[str, Any]:
    """A function, because only the commands that train should load the models."""
    from streamvec.models.catalog import MODELS

    model = str | None, "NAME", "sparse-cbow (default), spvec, or a dense baseline: cbow, skipgram.", "--model"
    parent = Path | None, "RUN", "Start from this finished run's vectors and options. None of its words is lost."
    options = _group("Model", model=model) | _declared("Model", MODELS)
    return options | _declared("Schedule", {"": Schedule}) | _group("Schedule", init_from=parent) | WORKERS | _RESOURCES


def build_options() -> dict[str, Any]:
    """Those that a newcomer needs come first."""
    options = TEXT | DECODING | training_options() | STORE
    return foremost(options, "field", "dim", "sparsity", "min_count", "memory", "where", "tokenizer", "workers")


TEXT = _group(
    "Text",
    tokenizer=(
        Literal["unicode", "whitespace", "icu"] | None,
        "NAME",
        "unicode (default): runs of letters and digits in any script. whitespace: split as word2vec does. "
        "icu: also segment Chinese, Japanese and Thai.",
    ),
    language=(str | None, "CODE", "With icu: the text's language, such as zh, or tr for its dotless i."),
    token_pattern=(str | None, "REGEX", "Instead of a tokenizer: each match in a line is a word."),
    lowercase=(
        bool | None,
        "",
        "Default: lower case, but unchanged with whitespace.",
        "--lowercase/--keep-case",
    ),
    boundary=(
        Literal["line", "paragraph"] | None,
        "NAME",
        "What windows do not cross: a line end (default), or with paragraph only a blank line.",
    ),
    format=(
        Literal["text", "jsonl", "csv", "html"] | None,
        "NAME",
        "Read every input as text, jsonl, csv or html. Default: by its first bytes, or its suffix.",
    ),
    field=(list[str] | None, "NAME", "Of CSV, JSON, Parquet and Arrow; repeatable, dotted for nesting. Default: text."),
    where=(list[str] | None, "TEST", "Keep only such records, as in 'year>=1990' or 'party=Whig'; repeatable."),
)
DECODING = _group(
    "Text",
    encoding=(
        str | None,
        "NAME",
        "Such as latin-1, cp1251 or shift_jis. Default: utf-8, or what a BOM or a page says.",
    ),
    errors=(Literal["strict", "replace"] | None, "NAME", "strict (default) stops at a broken byte; replace counts it."),
)
VECTOR_FILE = DECODING | _group(
    "Text",
    max_vocab=(int | None, "N", "Keep only the first N words."),
    skip_bad_rows=(bool, "", "Skip and count the rows that cannot be read.", "--skip-bad-rows"),
)
STORE = _group(
    "Vectors",
    precision=(
        int | None,
        "8|16|32",
        "Bits for each value. Default: 16 in a store, or that of the store exported; 32 in other formats.",
    ),
    no_index=(bool, "", "Leave the index out: 40% smaller, but neighbours take a scan.", "--no-index"),
)
_RESOURCES = _declared("Resources", {"": Resources})
MEMORY = {"memory": _RESOURCES["memory"]}
WORKERS = {"workers": _RESOURCES["workers"]} | _group(
    "Resources",
    dask=(str | None, "ADDRESS", "Work on this Dask scheduler's cluster, over shared storage. local starts one."),
    time_limit=(str | None, "TIME", "Save and exit with status 75 after this long, such as 3h50m."),
)
FORCE = _group("Options", force=(bool, "", "Replace an output that streamvec wrote before.", "--force"))
HEADERS = _group("Options", headers=(bool, "", "In a pipe or a file, begin with the columns' names.", "--headers"))


def foremost(options: dict[str, Any], *names: str) -> dict[str, Any]:
    """The same options, with the named ones moved to the first panel of the help."""
    moved = {}
    for name in names:
        kind, option = get_args(options[name])
        option = copy(option)
        option.rich_help_panel = None
        moved[name] = Annotated[kind, option]
    return moved | options | moved


def given(options: dict[str, Any]) -> dict[str, Any]:
    """The options that the user gave, in the form that the Python API takes."""
    options = {name: value for name, value in options.items() if value is not None}
    return options | {"index": False} if options.pop("no_index", False) else options


SCORES = _group(
    "Scores",
    analogy=(list[Path] | None, "FILE", "Four words a line; repeatable."),
    similarity=(list[Path] | None, "FILE", "Two words and a rating a line; repeatable."),
    coherence=(Path | None, "CORPUS", "An encoded corpus to measure coherence on. Default: a sample of a run's own."),
    among=(str | None, "N|all", "Ask and answer analogies among the N most frequent words. Default: 30000."),
)
