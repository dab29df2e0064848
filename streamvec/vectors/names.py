"""The names of dimensions: from the file of `export --names`, or from the build that a run continues."""

import csv
import re
from contextlib import suppress
from pathlib import Path

from streamvec.errors import StreamvecError
from streamvec.store.file import open_file
from streamvec.system.manifest import BUILT_STORE
from streamvec.text.streams import BROKEN, Decoding, open_stream, source_name
from streamvec.training.run.run import Run, RunManifest

_LONGEST = 200  # characters
_COLUMNS = {"dim": 0, "dimension": 0, "name": 1}
_HEADER = re.compile(r'(?i)(^|[\t,;])[ "]*(dim|dimension)[ "]*([\t,;]|$)')
_ENTRY = re.compile(r'[ "]*\d+[ "]*[\t,;]')


def read_names(source: str, dim: int) -> dict[int, str]:
    """Names by dimension, from lines of a number and a name, with a tab, a comma or a semicolon between.

    A header may call them `dim` and `name` among other columns. A title, blank lines and empty names are skipped.
    """
    with open_stream(source) as stream:
        lines = Decoding().open(stream).readlines()
    first = next((number for number, line in enumerate(lines) if _HEADER.search(line)), 0)
    if any(map(_ENTRY.match, lines[: first + 1])):  # then `dim` is a name, and what stands above it no title
        first = 0
    separator = re.search(r"[\t,;]", "".join(lines[first:]))
    reader = csv.reader(
        lines[first:], delimiter=separator[0] if separator else "\t", skipinitialspace=True, strict=True
    )
    names: dict[int, str] = {}
    columns: list[int] = []
    try:
        for cells in filter(any, ([cell.strip() for cell in row] for row in reader)):
            if reader.line_num == 1 and _HEADER.search(lines[first]) and not _ENTRY.match(lines[first]):
                columns = sorted(range(len(cells)), key=lambda at: _COLUMNS.get(cells[at].lower(), 2))
                continue
            if len(cells) == len(columns) > 1:
                cells = [cells[at] for at in columns[:2]]
            number, name = _entry(cells, dim, names)
            names[number] = name
    except (ValueError, csv.Error) as error:
        cause = error if isinstance(error, ValueError) else "a name that begins with a quotation mark must end with one"
        raise StreamvecError(f"{source_name(source)}, line {first + reader.line_num:,}: {cause}.") from None
    names = {number: name.replace("\N{NO-BREAK SPACE}", " ") for number, name in names.items() if name}
    if not names:
        raise StreamvecError(f"{source_name(source)} names no dimension. A line is a number, a tab and a name.")
    return dict(sorted(names.items()))


def inherited_names(run: RunManifest) -> dict[int, str]:
    """The names in the store of the nearest build that a run descends from by --init-from, which keeps dimensions."""
    while run.config.parent and run.parent_path:
        path, snapshot = Path(run.parent_path), run.config.parent.snapshot
        with suppress(StreamvecError):  # the parent is no build's run, or the store is gone
            store = open_file(path.with_name(BUILT_STORE)).manifest
            if store.names and store.provenance.get("snapshot") == snapshot:
                return dict(store.names)
        try:
            parent = Run(path)
            if parent.snapshot().fingerprint != snapshot:  # another run has taken its place
                break
        except StreamvecError:
            break
        run = parent.manifest
    return {}


def _entry(cells: list[str], dim: int, seen: dict[int, str]) -> tuple[int, str]:
    number, name, *more = *cells, ""
    if not number.isdecimal() or any(more):
        raise ValueError(f"a line is a dimension's number, a tab and a name, and not {chr(9).join(cells)!r:.60}")
    if int(number) >= dim:
        raise ValueError(f"there is no dimension {number}, since the vectors have those from 0 to {dim - 1}")
    if int(number) in seen:
        raise ValueError(f"dimension {number} is named twice")
    if len(name) > _LONGEST or "\n" in name:
        raise ValueError(f"a name is one line of at most {_LONGEST} characters")
    if BROKEN.search(name):
        raise ValueError("the text is not UTF-8. Save the file in that encoding")
    return int(number), name
