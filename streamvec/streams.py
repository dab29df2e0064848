"""The bytes of a user's file or pipe, decompressed where its first bytes say so."""

import bz2
import gzip
import io
import lzma
import re
import shutil
import sys
import tarfile
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from streamvec.errors import StreamvecError, explained

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

STANDARD_INPUT = "-"
ZIP = rb"PK(\x03\x04|\x05\x06)"
_DECOMPRESSORS: dict[bytes, Callable[[Any], Any]] = {
    rb"\x1f\x8b": gzip.open,
    rb"BZh[1-9](1AY&SY|\x17rE8P\x90)": bz2.open,
    rb"\xfd7zXZ\x00": lzma.open,
    rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18": zstd.open,
}
_DEEPEST = 3  # a download may have been compressed again
_UNPACKING = (EOFError, zlib.error, lzma.LZMAError, zstd.ZstdError, zipfile.BadZipFile, tarfile.TarError)


class _Replayed(io.RawIOBase):
    def __init__(self, head: bytes, rest: IO[bytes]) -> None:
        self._head, self._rest = io.BytesIO(head), rest

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        return self._head.readinto(buffer) or self._rest.readinto(buffer)  # type: ignore[attr-defined]


def _is_file(stream: IO[bytes]) -> bool:
    return isinstance(getattr(stream, "raw", None), io.FileIO) and stream.seekable()


def peek(stream: IO[bytes], size: int) -> tuple[bytes, IO[bytes]]:
    """The first bytes, and a stream that starts with them again, since a pipe cannot rewind."""
    head = stream.read(size)
    if _is_file(stream):
        stream.seek(-len(head), io.SEEK_CUR)
        return head, stream
    return head, io.BufferedReader(_Replayed(head, stream), 1 << 16)


def source_name(source: str) -> str:
    return "standard input" if source == STANDARD_INPUT else source


@contextmanager
def open_stream(source: str) -> Iterator[IO[bytes]]:
    name = source_name(source)
    with (
        explained(f"read {name}"),
        open(sys.stdin.fileno() if (piped := source == STANDARD_INPUT) else source, "rb", closefd=not piped) as file,
        decompressed(file, name) as stream,
    ):
        yield stream


@contextmanager
def decompressed(stream: IO[bytes], name: str) -> Iterator[IO[bytes]]:
    with naming_damage(name):
        for _ in range(_DEEPEST):
            head, stream = peek(stream, 10)
            if not (opener := next((each for magic, each in _DECOMPRESSORS.items() if re.match(magic, head)), None)):
                break
            stream = opener(stream)
        yield stream


@contextmanager
def naming_damage(name: str) -> Iterator[None]:
    try:
        yield
    except _UNPACKING as error:
        raise StreamvecError(f"Cannot unpack {name}, which is cut short or damaged: {error}.") from error


@contextmanager
def seekable(stream: IO[bytes], scratch: Path | None) -> Iterator[IO[bytes]]:
    """The stream itself if it is a plain file, and otherwise a nameless copy in the folder `scratch`."""
    if _is_file(stream) and not stream.tell():
        yield stream
        return
    with tempfile.TemporaryFile(dir=scratch) as copy:
        shutil.copyfileobj(stream, copy)
        copy.seek(0)
        yield copy
