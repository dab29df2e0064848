"""The command `themes`."""

import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

import streamvec
from streamvec.cli.options import DECODING, FORCE, HEADERS, MEMORY, TEXT, given
from streamvec.cli.output import Output, escape_controls
from streamvec.cli.querying import StorePath
from streamvec.events import Notice

Result = dict[str, Any]

OPTIONS = {name: TEXT[name] for name in ("format", "field", "where")} | DECODING | MEMORY | FORCE | HEADERS
_MOST_GROUPS = 6  # that a terminal shows for a theme
_MISSING = "(no value)"


def themes(
    out: Output,
    store: StorePath,
    inputs: Annotated[list[Path], typer.Argument(metavar="INPUT...", help="Files and folders, or - for a pipe.")],
    k: Annotated[int, typer.Option("-k", metavar="N", help="How many themes.")] = 20,
    by: Annotated[
        str | None, typer.Option(metavar="FIELD", help="Compare its groups. Many numbers or dates are put in bins.")
    ] = None,
    keep: Annotated[
        list[str] | None, typer.Option(metavar="FIELD", help="Show it with each document, and in -o; repeatable.")
    ] = None,
    document: Annotated[
        Literal["line", "paragraph", "file"] | None,
        typer.Option(
            metavar="NAME", help="In plain text: line, paragraph or file. Default: a folder's files, or a file's lines."
        ),
    ] = None,
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", metavar="TABLE", help="Write each document's shares: .csv, .tsv or .parquet."),
    ] = None,
    plot: Annotated[Path | None, typer.Option(metavar="PICTURE", help="Draw the themes: .png, .svg or .pdf.")] = None,
    workers: Annotated[
        int | None, typer.Option(metavar="N", help="Processes. Default: one for each CPU.", rich_help_panel="Resources")
    ] = None,
    **options: Any,
) -> None:
    """Show what some documents are about, and how that differs by group or over time."""
    options |= {"by": by, "keep": keep, "document": document, "output": output, "plot": plot, "workers": workers}
    found = streamvec.themes(store, inputs, k=k, progress=out.listen, **given(options))
    out.close()
    if out.as_json:
        out.json(found)
    elif sys.stdout.isatty():
        _show(found, by)
    else:
        out.listen(Notice(_title(found, by)))
        headers = ["dim", "name", "words", "share", "examples"]
        headers += [] if by is None else ["beyond_chance", "group", "documents", "group_share", "low", "high"]
        out.table(headers, (row for result in found["results"] for row in _rows(result)))


def _title(found: dict[str, Any], by: str | None) -> str:
    title = f"Documents: {found['documents']:,}"
    title += f", of which {found['empty']:,} with no known word." if found["empty"] else "."
    title += f" Known tokens: {1 - found['unknown_tokens'] / found['tokens']:.0%}."
    return title if by is None else f"{title} Themes that differ by {by} beyond chance: {found['beyond_chance']:,}."


def _rows(result: Result) -> Iterator[list[object]]:
    """For a pipe: a row for the theme, or with --by one for each of its groups."""
    examples = "; ".join(example["document"] for example in result["examples"])
    row = [result["dim"], result["name"] or "", ", ".join(result["words"]), f"{result['share']:.5f}", examples]
    if "groups" not in result:
        yield row
    for group in result.get("groups", ()):
        shares = (f"{group[key]:.5f}" for key in ("share", "low", "high"))
        yield [*row, str(result["beyond_chance"]).lower(), group["group"] or "", group["documents"], *shares]


def _show(found: dict[str, Any], by: str | None) -> None:
    from rich.console import Console  # late, so that other commands do not wait for rich
    from rich.padding import Padding
    from rich.text import Text

    console = Console()
    console.print(Text(escape_controls(_title(found, by)), "bold"))
    if found["results"] and len(found["results"][0].get("groups", ())) > _MOST_GROUPS:
        console.print("Each theme shows its highest and lowest groups. --plot, --json or a pipe gives them all.")
    for result in found["results"]:
        words = f"{result['name']}: " * bool(result["name"]) + ", ".join(result["words"])
        mark = "" if result.get("beyond_chance", True) else "(within chance) "
        heading = Text.assemble((f"{result['dim']:>4}", "cyan"), f" {result['share']:5.1%}  ", (mark, "yellow"))
        lines = [heading.append(escape_controls(words), "bold")]
        for example in result["examples"][: 3 if by is None else 1]:
            place = ", ".join(filter(None, [example["document"], *example["fields"].values()]))
            line = Text.assemble(f"{example['share']:16.0%} ", (escape_controls(place), "cyan"), "  ")
            lines.append(line.append(escape_controls(example["text"]), "dim"))
        console.print()
        for line in lines:
            console.print(line, no_wrap=True, overflow="ellipsis")
        if by is not None:
            console.print(Padding.indent(_group_table(result["groups"]), 12))


def _group_table(groups: list[dict[str, Any]]) -> Any:
    from rich.bar import Bar
    from rich.table import Column, Table
    from rich.text import Text

    right = [Column(justify="right", no_wrap=True) for _ in range(3)]
    table = Table.grid(Column(max_width=24, no_wrap=True), right[0], Column(width=12), *right[1:], padding=(0, 2))
    ranked = sorted(groups, key=lambda group: -group["share"])
    for group in groups if len(groups) <= _MOST_GROUPS else [*ranked[:3], None, ranked[-1]]:
        if group is None:
            table.add_row("…")
            continue
        interval = "" if (group["low"], group["high"]) == (0, 1) else f"{group['low']:.1%} to {group['high']:.1%}"
        table.add_row(
            Text(escape_controls(group["group"] or _MISSING)),
            f"{group['share']:.1%}",
            Bar(ranked[0]["share"] or 1, 0, group["share"], color="blue"),
            Text(interval, "dim"),
            Text(f"n = {group['documents']:,}", "dim"),
        )
    return table
