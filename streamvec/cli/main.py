"""The `streamvec` program."""

import atexit
import gc
import io
import sys
from typing import Annotated

import typer

import streamvec
from streamvec.cli import inspecting, making, querying, scoring
from streamvec.cli.command import command
from streamvec.cli.options import DECODING, FORCE, MEMORY, MODEL, SAVING, SCHEDULE, SCORES, STORE, TEXT, WORKERS, switch

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["--help", "-h"]},
)

for each in (
    command(making.demo),
    command(making.build, TEXT, DECODING, MODEL, SCHEDULE, STORE, MEMORY, WORKERS, SAVING, FORCE),
    command(making.encode, TEXT, DECODING, MEMORY, WORKERS, FORCE),
    command(making.train, MODEL, SCHEDULE, MEMORY, WORKERS, SAVING, FORCE),
    command(making.export, STORE, MEMORY, FORCE),
    command(making.import_, DECODING, STORE, FORCE),
):
    app.command(each.__name__.rstrip("_"), rich_help_panel="Make vectors")(each)
for query in (querying.similar, querying.analogy, querying.explain, querying.dims, querying.lookup):
    app.command(rich_help_panel="Ask a store")(command(query))
for each in (command(scoring.evaluate, SCORES), command(scoring.report, SCORES, FORCE)):
    app.command(rich_help_panel="Measure and check")(each)
for check in (inspecting.footprint, inspecting.vocab, inspecting.info, inspecting.verify):
    app.command(rich_help_panel="Measure and check")(command(check))


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"streamvec {streamvec.__version__}")
        raise typer.Exit


@app.callback()
def _program(
    version: Annotated[bool, switch("Print the version.", "--version", callback=_print_version, is_eager=True)] = False,
) -> None:
    """Sparse, interpretable word vectors from text of any size."""


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    atexit.register(gc.freeze)  # or Python would spend a tenth of a query on a last collection
    app(prog_name="streamvec")
