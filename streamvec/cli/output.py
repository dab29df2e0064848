"""Results go to standard output; progress, warnings and errors to standard error. Users' words stay plain text."""

import json
import re
import sys
import time
import warnings
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from typing import TYPE_CHECKING, Any

from streamvec.events import Event, Notice, Progress, StreamvecWarning

if TYPE_CHECKING:
    from streamvec.cli.bars import Bars

_CONTROLS = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_PLAIN_SECONDS = 10
_BAR_WIDTH = 10
_NARROW = 72  # columns, below which the words need a bar's room


def escape_controls(text: str) -> str:
    """Escape the control characters in `text`, so that they cannot steer a terminal."""
    return _CONTROLS.sub(lambda match: ascii(match[0])[1:-1], text)


class Output:
    def __init__(self, as_json: bool, quiet: bool, headers: bool = False) -> None:
        self.as_json, self._quiet, self._headers = as_json, quiet, headers
        self._last_line = time.monotonic()

    def json(self, value: dict[str, Any]) -> None:
        print(json.dumps(value))

    def result(self, value: dict[str, Any], sentence: str) -> None:
        """Print a command's result: `value` with --json, and otherwise `sentence`, unless --quiet."""
        self.close()
        if self.as_json:
            self.json(value)
        elif not self._quiet:
            print(escape_controls(sentence))

    def headers(self, *names: str) -> None:
        """Begin tab-separated lines with their columns' names, if --headers asks for them."""
        if self._headers and not self.as_json:
            print("\t".join(names))

    def table(
        self,
        headers: Sequence[str],
        rows: Iterable[Sequence[object]],
        title: str = "",
        always_headers: bool = False,
        numeric: Collection[int] = (),
        bars: Sequence[float] = (),
    ) -> None:
        """Print a table: aligned in a terminal, and otherwise as bare tab-separated lines.

        In a terminal, the `numeric` columns keep to the right, and after the last come `bars` of these lengths.
        """
        self.close()
        headers = list(map(escape_controls, headers))
        cells = ([escape_controls(str(cell)) for cell in row] for row in rows)
        if not sys.stdout.isatty():
            if self._headers and title:  # it would spoil the table for a program that reads it
                self.listen(Notice(title))
            elif title:
                print(escape_controls(title))
            if any(headers) and (always_headers or self._headers):
                print("\t".join(headers))
            for row in cells:
                print("\t".join(row))
            return
        from rich import box
        from rich.bar import Bar
        from rich.console import Console, RenderableType
        from rich.table import Column, Table
        from rich.text import Text

        console = Console()
        columns = [
            Column(
                Text(header),
                overflow="fold",
                justify="right" if i in numeric else "left",
                no_wrap=i in numeric or (always_headers and not i and not numeric),
                style="" if i else "cyan",
            )
            for i, header in enumerate(headers)
        ]
        lines: list[list[RenderableType]] = [list(map(Text, row)) for row in cells]
        longest = max(map(abs, bars), default=0)
        if longest and console.width >= _NARROW:
            place = max(numeric) + 1
            columns.insert(place, Column(width=_BAR_WIDTH))
            for line, length in zip(lines, bars, strict=True):
                line.insert(place, Bar(longest, 0, abs(length), color="red" if length < 0 else "blue"))
        table = Table(*columns, box=box.SIMPLE_HEAD, show_edge=False, show_header=any(headers), pad_edge=False)
        for line in lines:
            table.add_row(*line)
        console.print(*([Text(f"\n{escape_controls(title)}", "bold")] if title else []), table)

    def listen(self, event: Event) -> None:
        if isinstance(event, Notice):
            if event.warning or not self._quiet:
                self.say(event.message, "Warning" if event.warning else None)
        elif not self._quiet:
            self._show(event)

    @contextmanager
    def relaying_warnings(self) -> Iterator[None]:
        """Show the Python warnings of this block as the program's own."""
        with warnings.catch_warnings(record=True, action="always", category=StreamvecWarning) as caught:
            yield
        for each in caught or ():
            self.say(str(each.message).replace("guess=True", "--guess"), "Warning")

    def say(self, message: str, label: str | None = None) -> None:
        if sys.stderr.isatty():
            self._bars.say(escape_controls(message), label)
        else:
            print(f"{label}: " * bool(label) + escape_controls(message), file=sys.stderr)

    def _show(self, progress: Progress) -> None:
        self._bars.show(progress)
        if sys.stderr.isatty():
            self._bars.start()
        elif time.monotonic() - self._last_line >= _PLAIN_SECONDS:
            self._last_line = time.monotonic()
            self.say(self._bars.plain_line())

    @cached_property
    def _bars(self) -> "Bars":
        from streamvec.cli.bars import Bars  # late, so that a query does not wait for rich

        return Bars()

    def close(self) -> None:
        if "_bars" in vars(self):
            self._bars.live.stop()
