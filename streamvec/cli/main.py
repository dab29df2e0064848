"""The `streamvec` program."""

import io
import sys
from typing import Annotated

import typer

import streamvec
from streamvec.cli import making, querying, scoring
from streamvec.cli.command import command
from streamvec.cli.options import FORCE, MEMORY, MODEL, SAVING, SCHEDULE, TEXT, WORKERS

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["--help", "-h"]},
)

for each in (
    command(making.demo),
    command(making.build, TEXT, MODEL, SCHEDULE, MEMORY, WORKERS, SAVING, FORCE),
    command(making.encode, TEXT, MEMORY, WORKERS, FORCE),
    command(making.train, MODEL, SCHEDULE, MEMORY, WORKERS, SAVING, FORCE),
    command(making.export, MEMORY, FORCE),
):
    app.command(rich_help_panel="Make vectors")(each)
for function in (querying.similar, querying.lookup, scoring.evaluate, querying.vocab, querying.info, querying.verify):
    app.command(rich_help_panel="Look inside")(command(function))


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"streamvec {streamvec.__version__}")
        raise typer.Exit


@app.callback()
def _program(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """Sparse, interpretable word vectors from text of any size."""


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    app(prog_name="streamvec")
