"""Groups of options that several commands take. Each is None when left out, so that a resumed run can supply it."""

from copy import copy
from pathlib import Path
from typing import Annotated, Any, Literal, get_args

import typer

from streamvec.config.models import MODELS, SPELLING_WEIGHT, SPVEC
from streamvec.config.training import Schedule


def switch(text: str, *names: str, **more: Any) -> Any:
    """An option that takes no value. Typer's help would show one, as <bool>."""
    return typer.Option(*names, metavar="", help=text, **more)


def _default(option: str) -> str:
    """A sentence with the default of the first model that has this option, and those of the models that differ."""
    values = {name: getattr(model(), option) for name, model in MODELS.items() if hasattr(model, option)}
    first = next(iter(values.values()))
    return "; ".join([f"Default: {first}", *(f"{name} {each}" for name, each in values.items() if each != first)]) + "."


def _group(panel: str, **options: tuple[Any, ...]) -> dict[str, Any]:
    """Declare the options of one help panel, each given as (type, metavar, help, *spellings of its own)."""
    return {
        name: Annotated[
            kind, typer.Option(*names, metavar=metavar, help=text, rich_help_panel=panel, show_default=False)
        ]
        for name, (kind, metavar, text, *names) in options.items()
    }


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
    field=(list[str] | None, "NAME", "Of CSV, JSON Lines and Parquet; repeatable, dotted for nesting. Default: text."),
    where=(list[str] | None, "TEST", "Keep only such records, as in 'year>=1990' or 'party=Whig'; repeatable."),
)
DECODING = _group(
    "Text",
    encoding=(str | None, "NAME", "Such as latin-1, cp1251 or shift_jis. Default: utf-8, or what a BOM says."),
    errors=(Literal["strict", "replace"] | None, "NAME", "strict (default) stops at a broken byte; replace counts it."),
)
VECTOR_FILE = DECODING | _group(
    "Text",
    max_vocab=(int | None, "N", "Keep only the first N words."),
    skip_bad_rows=(bool, "", "Skip and count the rows that cannot be read.", "--skip-bad-rows"),
)
STORE = _group(
    "Vectors",
    precision=(int | None, "8|16|32", "Bits for each value. Default: 16 in a store, 32 in other formats."),
    no_index=(bool, "", "Leave the index out: 40% smaller, but neighbours take a scan.", "--no-index"),
)
MODEL = _group(
    "Model",
    model=(str | None, "NAME", "sparse-cbow (default), spvec, or a dense baseline: cbow, skipgram.", "--model"),
    dim=(int | None, "N", f"Dimensions of the exported vectors. {_default('dim')}"),
    sparsity=(float | None, "SHARE", f"Share of zeros in the exported vectors. {_default('sparsity')}"),
    l1=(float | None, "LAMBDA", "The weight of the ℓ1 penalty, instead of --sparsity."),
    signed=(bool | None, "", "Default: non-negative, but signed with --rule paper.", "--signed/--non-negative"),
    rule=(
        Literal["default", "paper"] | None,
        "NAME",
        "default, or paper: the paper's optimiser, slower and weaker. "
        "spvec trains as published only with --dense-start 0 too.",
    ),
    context_lr=(float | None, "STEP", "sparse-cbow: first step size of the context vectors."),
    dense_start=(
        float | None,
        "SHARE",
        "Share of the run that trains dense vectors. Default: 0.5, or 0 in a short run; spvec 0.95.",
    ),
    spelling=(
        bool | None,
        "",
        "Blend in what spelling suggests, and keep it for --guess. Default: for sparse models.",
        "--spelling/--no-spelling",
    ),
    spelling_weight=(
        float | None,
        "X",
        f"More gains syntactic analogies, and loses semantic ones. Default: {SPELLING_WEIGHT}.",
    ),
    atom_dim=(int | None, "N", f"spvec: dimensions of an atom. {_default('atom_dim')}"),
    loss=(Literal["ns", "nce"] | None, "NAME", "spvec: ns, negative sampling (default), or nce, with adaptive noise."),
    shared_codes=(
        bool | None,
        "",
        "spvec: one code for a word and its context role.",
        "--shared-codes/--separate-codes",
    ),
    clusters=(
        int | None,
        "N",
        f"spvec with nce: clusters of words, each with its own noise. Default: {SPVEC(loss='nce').clusters}.",
    ),
    prune=(float | None, "SHARE", "spvec: zero what is below this share of a code's largest value."),
)
SCHEDULE = _group(
    "Schedule",
    epochs=(int | None, "N", f"Passes over the corpus. Default: {Schedule.epochs}, or more for a small one."),
    window=(int | None, "N", f"Most context words on each side. {_default('window')}"),
    negatives=(int | None, "N", f"Noise words for each real one. {_default('negatives')}"),
    sample=(float | None, "T", f"Subsample words more frequent than this; 0 is off. Default: {Schedule.sample}."),
    lr=(float | None, "STEP", "First step size of the word vectors."),
    seed=(int | None, "N", f"Default: {Schedule.seed}. Training is repeatable only with 1 worker."),
    min_count=(int | None, "N", f"Leave out rarer words. Default: {Schedule.min_count}."),
    max_vocab=(int | None, "N", "Keep only the N most frequent words."),
    init_from=(Path | None, "RUN", "Start from this finished run's vectors and options. None of its words is lost."),
)
MEMORY = _group(
    "Resources",
    memory=(
        str | None,
        "SIZE",
        "Budget of all processes, or of each Dask worker, such as 512M or 2G. Default: half the machine's.",
    ),
)
WORKERS = _group(
    "Resources",
    workers=(int | None, "N", "Processes, or replicas with --dask. Default: one for each CPU, or Dask worker."),
    dask=(str | None, "ADDRESS", "Work on this Dask scheduler's cluster, over shared storage. local starts one."),
    time_limit=(str | None, "TIME", "Save and exit with status 75 after this long, such as 3h50m."),
)
SAVING = _group(
    "Resources",
    scratch=(Path | None, "DIR", "A fast disk for the rows that do not fit in memory. Default: inside the run."),
    merges=(int | None, "N", "With --dask: how often replicas merge in an epoch. Default: more with more replicas."),
    checkpoint_every=(str | None, "SECONDS", "Default: 600, or longer if checkpoints are slow."),
    keep_snapshots=(int | None, "N", "Keep only the last N epochs' vectors. Default: all."),
)
FORCE = _group("Options", force=(bool, "", "Replace an output that streamvec wrote before.", "--force"))
HEADERS = _group("Options", headers=(bool, "", "In a pipe or a file, begin with the columns' names.", "--headers"))


def foremost(options: dict[str, Any], *names: str) -> dict[str, Any]:
    """The same options, with the named ones moved to the first panel of the help."""
    moved = {}
    for name in names:
        kind, option = get_args(options[name])
        (option := copy(option)).rich_help_panel = None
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
