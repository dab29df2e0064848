"""Finding the input files, and reading their text."""

import bz2
import codecs
import gzip
import io
import lzma
import os
import re
import sys
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import nullcontext
from pathlib import Path
from typing import IO, Any

from streamvec.atomic import StrPath
from streamvec.errors import StreamvecError, explained, require
from streamvec.manifest import digest, kind_of

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

STANDARD_INPUT = "-"
_CHUNK = 1 << 18
_DECOMPRESSORS: dict[bytes, Callable[[Any], Any]] = {
    rb"\x1f\x8b": gzip.open,
    rb"BZh[1-9](1AY&SY|\x17rE8P\x90)": bz2.open,
    rb"\xfd7zXZ\x00": lzma.open,
    rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18": zstd.open,
}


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
    """In sorted order, without hidden files, streamvec's own folders, or links that lead in a circle."""
    if (real := os.path.realpath(folder)) in ancestors or kind_of(Path(folder)) in ("corpus", "run"):
        return
    for name in sorted(name for name in os.listdir(folder) if not name.startswith(".")):
        path = os.path.join(folder, name)
        yield from _walk(path, (*ancestors, real)) if os.path.isdir(path) else [path]


def signature(sources: list[str]) -> str | None:
    """A value that changes when a file does, or None if a source is a stream, which only reading can tell about."""
    value = ""
    for source in sources:
        if source == STANDARD_INPUT or not os.path.isfile(source):
            return None
        status = os.stat(source)
        value = digest([value, ascii(os.path.abspath(source)), status.st_size, status.st_mtime_ns, status.st_ctime_ns])
    return value


class _Replayed(io.RawIOBase):
    """A stream with its first bytes put back, since a pipe cannot rewind."""

    def __init__(self, head: bytes, rest: IO[bytes]) -> None:
        self._head, self._rest = io.BytesIO(head), rest

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        return self._head.readinto(buffer) or self._rest.readinto(buffer)  # type: ignore[attr-defined]


def read_text(source: str) -> Iterator[bytes]:
    """The text of a plain or compressed file, as chunks of valid UTF-8."""
    name = "standard input" if source == STANDARD_INPUT else source
    with (
        explained(f"read {name}"),
        nullcontext(sys.stdin.buffer) if source == STANDARD_INPUT else open(source, "rb") as file,
    ):
        head = file.read(10)
        stream: Any = io.BufferedReader(_Replayed(head, file))
        for magic, decompress in _DECOMPRESSORS.items():
            if re.match(magic, head):
                stream = decompress(stream)
        try:
            yield from _decode(stream, name)
        except (EOFError, zlib.error, lzma.LZMAError, zstd.ZstdError) as error:
            raise StreamvecError(f"Cannot decompress {name}, which is cut short or damaged: {error}.") from error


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
