"""Finding the input files, and reading their text."""

import codecs
import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import IO

from streamvec.atomic import StrPath
from streamvec.errors import StreamvecError, explained, require
from streamvec.manifest import digest, kind_of
from streamvec.streams import STANDARD_INPUT, open_stream, source_name

_CHUNK = 1 << 18


def find_sources(inputs: Iterable[StrPath]) -> list[str]:
    """The inputs in their order, with each folder replaced by its files."""
    sources: list[str] = []
    for name in inputs:
        require(isinstance(name, str | os.PathLike), f"encode takes paths of files and folders, not {name!r:.60}.")
        name = os.fspath(name)
        with explained(f"read {name:.200}"):
            if name != STANDARD_INPUT:
                os.stat(name)
            sources.extend(_walk(name, ()) if name != STANDARD_INPUT and os.path.isdir(name) else [name])
    if not sources:
        raise StreamvecError("There are no input files. Name a text file, or a folder that holds some.")
    return sources


def _walk(folder: str, ancestors: tuple[str, ...]) -> Iterator[str]:
    """In sorted order, without hidden files, streamvec's own output, or links that lead in a circle."""
    if (real := os.path.realpath(folder)) in ancestors or kind_of(Path(folder)) in ("corpus", "run"):
        return
    for name in sorted(name for name in os.listdir(folder) if not name.startswith(".")):
        path = os.path.join(folder, name)
        if os.path.isdir(path):
            yield from _walk(path, (*ancestors, real))
        elif not name.endswith(".lmdb"):
            yield path


def signature(sources: list[str]) -> str | None:
    """A value that changes when a file does, or None if a source is a stream, which only reading can tell about."""
    value = ""
    for source in sources:
        if source == STANDARD_INPUT or not os.path.isfile(source):
            return None
        status = os.stat(source)
        value = digest([value, ascii(os.path.abspath(source)), status.st_size, status.st_mtime_ns, status.st_ctime_ns])
    return value


def read_text(source: str) -> Iterator[bytes]:
    """The text of a plain or compressed file, as chunks of valid UTF-8."""
    with open_stream(source) as stream:
        yield from _decode(stream, source_name(source))


def _decode(stream: IO[bytes], name: str) -> Iterator[bytes]:
    decoder, line = codecs.getincrementaldecoder("utf-8-sig")(), 1
    while True:
        chunk = stream.read(_CHUNK)
        if b"\0" in chunk:
            raise StreamvecError(f"{name} holds NUL bytes, so it is binary or UTF-16. Give UTF-8 text.")
        try:
            yield decoder.decode(chunk, final=not chunk).encode()
        except UnicodeDecodeError as error:
            line += error.object.count(b"\n", 0, error.start)
            raise StreamvecError(f"{name}, line {line:,}: this is not UTF-8. Convert the file to UTF-8.") from error
        if not chunk:
            return
        line += chunk.count(b"\n")
