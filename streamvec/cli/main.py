"""The `streamvec` program, and what every command shares: --json, --quiet, and how it ends."""

import atexit
import errno
import gc
import inspect
import io
import os
import signal
import sys
from collections.abc import Callable, Container
from functools import wraps
from types import FrameType
from typing import Annotated, Any, get_args

import typer

import streamvec
from streamvec.cli import explaining, making, measuring, querying, themes
from streamvec.cli.help import Program, with_examples
from streamvec.cli.options import (
    DECODING,
    FORCE,
    HEADERS,
    MEMORY,
    SCORES,
    STORE,
    TEXT,
    VECTOR_FILE,
    WORKERS,
    build_options,
    switch,
    training_options,
)
from streamvec.cli.output import Output
from streamvec.cli.parsing import StrictCommand
from streamvec.errors import SettingError, StreamvecError, TimeLimitReached, address_limit, memory_advice

_EVERY_COMMAND: dict[str, Any] = {
    "as_json": Annotated[bool, switch("Print the result as one JSON object.", "--json")],
    "quiet": Annotated[bool, switch("Show no progress.", "--quiet", "-q")],
}
_EXIT_CODES = {SettingError: 2, TimeLimitReached: 75}


def _terminate(number: int, frame: FrameType | None) -> None:
    raise SystemExit(128 + number)


def command(function: Callable[..., None], *groups: dict[str, Any]) -> Callable[..., None]:
    """Give `function` an Output as its first argument, and the options of `groups` as keywords.

    Its expected errors become a message and an exit status.
    """

    @wraps(function)
    def run(as_json: bool, quiet: bool, headers: bool = False, **arguments: Any) -> None:
        out = Output(as_json, quiet, headers)
        signal.signal(signal.SIGTERM, _terminate)
        try:
            function(out, **arguments)
            sys.stdout.flush()
        except BrokenPipeError:
            raise  # as when piped into `head`; typer then exits quietly
        except OSError as error:
            if sys.platform != "win32" or error.filename or error.errno != errno.EINVAL:  # which is a broken pipe there
                out.say(f"{error.filename or 'Standard output'}: {error.strerror}.", "Error")
            os._exit(1)  # or Python would try standard output again
        except StreamvecError as error:
            out.close()
            out.say(str(error), None if isinstance(error, TimeLimitReached) else "Error")
            raise typer.Exit(_EXIT_CODES.get(type(error), 1)) from None
        except (MemoryError, ImportError, RuntimeError) as error:
            if not isinstance(error, MemoryError) and not (address_limit() and _is_address_space_error(error)):
                raise
            out.close()
            out.say(f"Out of memory. {memory_advice()}", "Error")
            raise typer.Exit(1) from None
        except KeyboardInterrupt:
            raise typer.Exit(128 + signal.SIGINT) from None
        finally:
            out.close()

    declared = inspect.signature(function).parameters.values()
    own = [parameter for parameter in declared if parameter.kind is not parameter.VAR_KEYWORD][1:]
    shared = [
        inspect.Parameter(
            name, inspect.Parameter.KEYWORD_ONLY, annotation=hint, default=False if _is_flag(hint) else None
        )
        for group in (*groups, _EVERY_COMMAND)
        for name, hint in group.items()
    ]
    run.__signature__ = inspect.Signature(own + shared)  # type: ignore[attr-defined]
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in own + shared}
    return run


def _is_address_space_error(error: Exception) -> bool:
    """Whether this is how a library or a thread fails to start when there is no address space left."""
    return isinstance(error, ImportError) or "can't start new thread" in str(error)


def _is_flag(hint: Any) -> bool:
    return get_args(hint)[0] is bool


Group = dict[str, Any] | Callable[[], dict[str, Any]]  # of options, or a function that loads them

# Each command with its groups of options, by the panel that lists it.
_COMMANDS: dict[str, dict[Callable[..., None], list[Group]]] = {
    "Start here": {
        making.demo: [],
        making.build: [build_options, FORCE],
        making.sparsify: [VECTOR_FILE, STORE, MEMORY, FORCE],
    },
    "Make vectors step by step": {
        making.encode: [TEXT, DECODING, MEMORY, WORKERS, FORCE],
        making.phrases: [MEMORY, WORKERS, FORCE],
        making.train: [training_options, FORCE],
        making.export: [STORE, MEMORY, FORCE],
        making.import_: [VECTOR_FILE, STORE, FORCE],
    },
    "Find words": {
        querying.similar: [HEADERS],
        querying.senses: [HEADERS],
        querying.analogy: [HEADERS],
        querying.lookup: [HEADERS],
    },
    "Read the dimensions": {
        explaining.dims: [HEADERS],
        explaining.explain: [HEADERS],
        explaining.contrast: [HEADERS],
        themes.themes: [themes.OPTIONS],
        explaining.compare: [MEMORY, HEADERS],
        measuring.report: [SCORES, FORCE],
    },
    "Measure and check": {
        measuring.evaluate: [SCORES],
        measuring.footprint: [],
        measuring.vocab: [HEADERS],
        measuring.info: [],
        measuring.verify: [],
    },
}


def program(arguments: Container[str] | None = None) -> typer.Typer:
    """Given the `arguments` of a command line, only a command that they name gets its options, which is quicker."""
    app = typer.Typer(
        cls=Program,
        callback=_program,
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["--help", "-h"]},
    )
    for panel, commands in _COMMANDS.items():
        for function, groups in commands.items():
            name = function.__name__.rstrip("_")
            is_named = arguments is None or name in arguments
            options = [group() if callable(group) else group for group in groups if is_named]
            help = with_examples(name, function.__doc__ or "")
            app.command(name, cls=StrictCommand, help=help, rich_help_panel=panel)(command(function, *options))
    return app


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"streamvec {streamvec.__version__}")
        raise typer.Exit


def _program(
    version: Annotated[bool, switch("Print the version.", "--version", callback=_print_version, is_eager=True)] = False,
) -> None:
    """Sparse, interpretable word vectors from text of any size."""


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    if sys.platform == "win32" and "PYTHONIOENCODING" not in os.environ:
        for stream in (sys.stdout, sys.stderr):  # a pipe or a file would get a code page, which lacks most letters
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")  # type: ignore[union-attr]
    atexit.register(gc.freeze)  # or Python would spend a tenth of a query on a last collection
    # On Windows typer expands wildcards itself, even in quotes. That suits names of texts, but not a word such as "*".
    program(sys.argv[1:])(prog_name="streamvec", windows_expand_args=sys.argv[1:2] in (["build"], ["encode"]))
