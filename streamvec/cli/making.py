"""The commands that write: encode, phrases, train, export, import, sparsify, build and demo.

Each imports only its layer.
"""

from dataclasses import asdict
from operator import itemgetter
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

import streamvec
from streamvec.cli.options import given, switch
from streamvec.cli.output import Output
from streamvec.config.defaults import ATOMS, CODE_SPARSITY, MIN_COUNT, PASSES, THRESHOLD
from streamvec.config.units import format_size
from streamvec.errors import require
from streamvec.events import Event, Progress
from streamvec.system.stopping import Deadline

if TYPE_CHECKING:
    from streamvec.training.planning import Planned

OutputFolder = Annotated[Path, typer.Option("--output", "-o", metavar="DIR", help="The folder to write.")]
CorpusPath = Annotated[Path, typer.Argument(metavar="CORPUS", help="A folder written by encode or build.")]
Inputs = Annotated[
    list[str],
    typer.Argument(
        metavar="INPUT...",
        help="Files, folders or archives: text, CSV, JSON Lines, Parquet, HTML, WARC, wiki dumps. - is standard input.",
    ),
]


def _output(metavar: str, text: str) -> Any:
    return typer.Option("--output", "-o", metavar=metavar, help=text)


def _report(out: Output, path: Path, **more: Any) -> None:
    facts = streamvec.info(path) | more
    if facts["kind"] == "corpus":
        contents = f"{facts['tokens']:,} tokens, {facts['lines']:,} lines, {facts['words']:,} distinct words"
    else:
        contents = f"{facts['words']:,} words, {facts['dim']:,} dimensions, {facts['sparsity']:.1%} zeros"
    if facts["kind"] == "store":
        named = f", names for {facts['named_dims']:,} of the dimensions" if facts["named_dims"] else ""
        facts, contents = facts | {"format": "lmdb"}, f"{contents}{named}, LMDB store"
    out.result({"path": str(path)} | facts, f"{path}: {contents} ({format_size(facts['bytes'])})")
    if facts["kind"] == "corpus" and not out.as_json:
        _summarize(out, facts)


def _summarize(out: Output, corpus: dict[str, Any]) -> None:
    """Print a summary of the input, enough to see at once that a field or an encoding is wrong."""
    from streamvec.corpus.reading.files import describe_skipped  # late, so that --help does not load the readers

    skipped = (corpus["skipped"] or {}) | {"tokens_over_255_bytes": corpus["overlong_tokens"]}
    lines = {
        "files": ", ".join(f"{count:,} {format}" for format, count in (corpus["files"] or {}).items()),
        "skipped": describe_skipped(skipped) or "nothing",
        "replaced": corpus["replaced"] and f"{corpus['replaced']:,} broken bytes",
        "top words": ", ".join(corpus["top_words"]),
        "phrases": corpus["phrases"] and f"{corpus['phrases']:,}",
        "strongest": ", ".join(corpus["strongest_phrases"]),
        "weakest": ", ".join(corpus["weakest_phrases"]),
    }
    for name, text in lines.items():
        if text:
            out.result({}, f"  {name:<9}  {text}")


def encode(
    out: Output, inputs: Inputs, output: Annotated[Path, _output("CORPUS", "The folder to write.")], **options: Any
) -> None:
    """Turn text into a corpus of integers. If it is stopped, the same command continues."""
    streamvec.encode(inputs, output, progress=out.listen, **given(options))
    _report(out, output)


def phrases(
    out: Output,
    corpus: CorpusPath,
    output: Annotated[Path, _output("CORPUS", "The folder to write.")],
    threshold: Annotated[float, typer.Option(metavar="NPMI", help="From 0 to 1. Higher joins fewer.")] = THRESHOLD,
    min_count: Annotated[int, typer.Option(metavar="N", help="Leave rarer pairs apart.")] = MIN_COUNT,
    passes: Annotated[int, typer.Option(metavar="N", help="Each may join what the last has joined.")] = PASSES,
    init_from: Annotated[
        Path | None, typer.Option(metavar="RUN", help="Join this run's or store's phrases too; with --passes 0, alone.")
    ] = None,
    **options: Any,
) -> None:
    """Make a corpus with collocations, such as new_york, as words. If it is stopped, the same command continues."""
    options = given(options) | {"threshold": threshold, "min_count": min_count, "passes": passes}
    streamvec.phrases(corpus, output, init_from=init_from, progress=out.listen, **options)
    _report(out, output)


def train(
    out: Output,
    corpus: CorpusPath,
    output: Annotated[Path, _output("RUN", "The folder for checkpoints and snapshots.")],
    resume: Annotated[bool, switch("Continue the run, or start it if there is none.", "--resume")] = False,
    dry_run: Annotated[bool, switch("Print the plan for memory and disk, and stop.", "--dry-run")] = False,
    **options: Any,
) -> None:
    """Train word vectors on a corpus."""
    from streamvec.corpus.corpus import Corpus
    from streamvec.training.planning import plan
    from streamvec.training.request import Request
    from streamvec.training.train import train_with

    deadline, request = Deadline(options.pop("time_limit")), Request.of(resume=resume, **options)
    if dry_run:
        _show_plan(out, plan(Corpus(corpus), output, request, deadline))
    else:
        train_with(request, Corpus(corpus), output, deadline, out.listen)
        _report(out, output)


def _show_plan(out: Output, planned: "Planned") -> None:
    from streamvec.training.cluster.place import DaskCluster
    from streamvec.training.cluster.traffic import WORDS_PER_SECOND, estimate_traffic
    from streamvec.training.cold.uses import wanted_room
    from streamvec.training.request import defaults_of
    from streamvec.workers.pool import memory_budget

    job, place, _, parent = planned
    resources, disk, on_cluster = job.config.resources, place.disk_bytes(job), isinstance(place, DaskCluster)
    sizes = [resources.replicas] if resources.replicas else [4, 16, 64]
    traffic = [estimate_traffic(job, replicas) for replicas in sizes if on_cluster]
    budget = memory_budget(resources.memory)
    memory = min(job.plan.memory + job.plan.workers * wanted_room(job), budget)
    facts: dict[str, Any] = {
        "words": job.words,
        "parameter_bytes": job.words * job.rule.layout.row_bytes,
        "workers": job.plan.workers,
        "memory": memory,
        "budget": budget,
        "hot_words": job.hot,
        "hot_share": job.hot / job.words,
        "hot_token_share": job.frequencies.kept_between(0, job.hot) / job.frequencies.kept_tokens,
        "disk": sum(disk.values()),
        "disk_parts": disk,
    }
    if traffic:
        facts["traffic"] = [asdict(each) | {"break_even": each.break_even} for each in traffic]
    if out.as_json:
        out.json(facts)
    else:
        parts = ", ".join(f"{name} {format_size(size)}" for name, size in disk.items() if size)
        replicas = f"{resources.replicas or 'all'} replicas; memory is for one with one thread"
        shares = f"{facts['hot_share']:.1%} of words, {facts['hot_token_share']:.1%} of trained tokens"
        rows = {
            "parameters": f"{format_size(facts['parameter_bytes'])} for {job.words:,} words",
            "workers": replicas if on_cluster else job.plan.workers,
            "memory": f"at most {format_size(memory)} of a budget of {format_size(budget)}",
            "hot words": f"{job.hot:,}: {shares}",
            "cold words": f"{job.words - job.hot:,}, fitted after the last epoch" if job.hot < job.words else "none",
            "disk": f"{format_size(facts['disk'])}: {parts}",
        }
        if defaults := defaults_of(job.config):
            rows = {"defaults": defaults} | rows
        if parent:
            rows["old words"] = f"all {parent.manifest.words:,} are kept; those that are not trained need no memory"
        for each in traffic:
            pays = f"; it pays if the storage gives {format_size(each.break_even)}/s" if each.break_even else ""
            rows[f"cluster of {each.replicas}"] = f"moves {format_size(each.bytes)} in {each.intervals} merges{pays}"
        if traffic:
            speed = f"{WORDS_PER_SECOND / 1e6:.0f}M words/s"
            rows["one machine"] = f"is taken to train {speed}; to beat a slower one, slower storage will do"
        out.table(["", ""], rows.items())
    place.require_disk(job)


def export(
    out: Output,
    source: Annotated[Path, typer.Argument(metavar="RUN", help="A folder written by train, or a store.")],
    output: Annotated[Path, _output("FILE", "The file to write.")],
    format: Annotated[
        Literal["lmdb", "word2vec", "word2vec-binary", "npz", "csv", "tsv", "parquet"] | None,
        typer.Option(
            metavar="NAME",
            help="word2vec (.txt, .vec), word2vec-binary (.bin), npz, csv, tsv, parquet or lmdb. "
            "Default: by the suffix, or else lmdb.",
        ),
    ] = None,
    epoch: Annotated[int | None, typer.Option(metavar="N", help="Export this epoch instead of the last.")] = None,
    names: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Name dimensions: a TSV or CSV file of numbers and names.")
    ] = None,
    index: Annotated[bool, switch("Add the index to a store that has none.", "--index")] = False,
    **options: Any,
) -> None:
    """Write vectors to a store, which is one small LMDB file, or to another tool's format."""
    from streamvec.system.manifest import part_of_build
    from streamvec.vectors.export import chosen_format

    require(not (index and options["no_index"]), "Give only one of --index and --no-index.")
    options = given(options | {"index": index or None})
    output = streamvec.export(source, output, format=format, epoch=epoch, names=names, progress=out.listen, **options)
    format = chosen_format(output, format)
    if format == "lmdb":
        _report(out, output)
    else:
        exported = source if epoch is None else part_of_build(source, "run")
        about, size = streamvec.info(exported), output.stat().st_size
        facts = {
            "path": str(output),
            "kind": format,
            "format": format,
            "words": about["words"],
            "dim": about["dim"],
            "bytes": size,
        }
        out.result(
            facts, f"{output}: {about['words']:,} words, {about['dim']:,} dimensions, {format} ({format_size(size)})"
        )


def import_(
    out: Output,
    file: Annotated[
        str, typer.Argument(metavar="FILE", help="word2vec, GloVe, .vec, npz or a table; - is standard input.")
    ],
    output: Annotated[Path, _output("STORE", "The store to write.")],
    **options: Any,
) -> None:
    """Make a store from another tool's vectors."""
    _report(out, streamvec.import_vectors(file, output, progress=out.listen, **given(options)))


def sparsify(
    out: Output,
    vectors: Annotated[str, typer.Argument(metavar="VECTORS", help="A run, a store, or a file that import reads.")],
    output: Annotated[Path, _output("STORE", "The store to write.")],
    dim: Annotated[int, typer.Option(metavar="N", help="Dimensions of the sparse vectors.")] = ATOMS,
    sparsity: Annotated[float, typer.Option(metavar="SHARE", help="Their share of zeros.")] = CODE_SPARSITY,
    spelling: Annotated[
        bool, switch("Blend in what spelling suggests, and keep it for --guess.", "--spelling/--no-spelling")
    ] = True,
    **options: Any,
) -> None:
    """Turn dense vectors, such as GloVe's, into sparse ones with readable dimensions."""
    options = given(options) | {"dim": dim, "sparsity": sparsity, "spelling": spelling}
    _report(out, streamvec.sparsify(vectors, output, progress=out.listen, **options))


def build(
    out: Output,
    inputs: Inputs,
    output: OutputFolder,
    phrases: Annotated[bool, switch("Join collocations, such as new_york, before training.", "--phrases")] = False,
    **options: Any,
) -> None:
    """Turn text into vectors, in DIR/vectors.lmdb. If it is stopped, the same command continues."""
    from streamvec.analysis.verdict import verdict_on

    summarized = out.as_json

    def listen(event: Event) -> None:
        nonlocal summarized
        if not summarized and isinstance(event, Progress) and event.stage == "training":
            summarized = True
            _report(out, output / "corpus")
        out.listen(event)

    store = streamvec.build(inputs, output, phrases=phrases, progress=listen, **given(options))
    verdict = verdict_on(store)
    _report(out, store, verdict=verdict and verdict._asdict())
    for line in verdict.lines() if verdict and not out.as_json else ():
        out.result({}, line)


def demo(out: Output, output: OutputFolder = Path("streamvec-demo")) -> None:
    """Learn vectors from the Python documentation on this machine, and show what they know."""
    import shlex

    from streamvec.analysis.demo import HOT_WORDS, run_demo

    def show(title: str, headers: list[str], lists: dict[Any, list[str]]) -> None:
        out.table(headers, ((key, ", ".join(words)) for key, words in lists.items()), title)

    found = run_demo(output, out.listen)
    if out.as_json:
        out.result(found, "")
        return
    _report(out, Path(found["path"]))
    show("Neighbours", ["word", "nearest words"], found["neighbours"])
    show("The strongest dimension of each of those words", ["dimension", "top words"], found["dimensions"])
    senses = ((word, sense) for word, own in found["senses"].items() for sense in own)
    rows = ((word, f"{sense['share']:.0%}", ", ".join(sense["words"])) for word, sense in senses)
    out.table(["word", "share", "nearest words in this sense"], rows, "Words with several senses", numeric=[1])
    title = f"Only {HOT_WORDS:,} words trained in memory. These are among those that were fitted afterwards"
    show(title, ["word", "nearest words"], found["cold_neighbours"])
    leaders = ((max(theme["groups"], key=itemgetter("share")), theme["words"]) for theme in found["themes"])
    rows = ((group["group"], f"{group['share']:.0%}", ", ".join(words[:6])) for group, words in leaders)
    out.table(["most in", "share", "words"], rows, "The themes in which the libraries differ most", numeric=[1])
    out.result({}, "")
    if found["picture"]:
        out.result({}, f"{found['picture']} shows those themes for every library.")
    out.result({}, f"Try a word of your own: streamvec similar {shlex.quote(found['path'])} pickle")
