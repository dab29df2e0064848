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
from functools import partial
from itertools import chain
from pathlib import Path
from typing import IO, Any

from streamvec.errors import StreamvecError, explained

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

STANDARD_INPUT = "-"
ZIP = rb"PK(\x03\x04|\x05\x06)"
_BUFFER = 1 << 16
_DEEPEST = 3  # a download may have been compressed again
_UNPACKING = (EOFError, zlib.error, lzma.LZMAError, zstd.ZstdError, zipfile.BadZipFile, tarfile.TarError)


class _Replayed(io.RawIOBase):
    def __init__(self, head: bytes, rest: IO[bytes]) -> None:
        self._head, self._rest = io.BytesIO(head), rest

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        return self._head.readinto(buffer) or self._rest.readinto(buffer)  # type: ignore[attr-defined]


class _Concatenated(io.RawIOBase):
    """Compressed streams, end to end. bz2.open and lzma.open take a damaged one for the end of the file."""

    def __init__(self, start: Callable[[], Any], padding: bytes, file: IO[bytes]) -> None:
        self._start, self._padding, self._file, self._current = start, padding, file, start()

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        content = b""
        while not content:
            if self._current.eof:
                rests = chain([self._current.unused_data], iter(partial(self._file.read, _BUFFER), b""))
                if not (packed := next(filter(None, (rest.lstrip(self._padding) for rest in rests)), b"")):
                    return 0
                self._current = self._start()
            elif not self._current.needs_input:
                packed = b""
            elif not (packed := self._file.read(_BUFFER)):
                raise EOFError("its end is missing")
            content = self._current.decompress(packed, len(buffer))
        buffer[: len(content)] = content
        return len(content)


_DECOMPRESSORS: dict[bytes, Callable[[Any], Any]] = {
    rb"\x1f\x8b": gzip.open,
    rb"BZh[1-9](1AY&SY|\x17rE8P\x90)": lambda file: io.BufferedReader(_Concatenated(bz2.BZ2Decompressor, b"", file)),
    rb"\xfd7zXZ\x00": lambda file: io.BufferedReader(_Concatenated(lzma.LZMADecompressor, b"\0", file)),
    rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18": zstd.open,
}


def _is_file(stream: IO[bytes]) -> bool:
    return isinstance(getattr(stream, "raw", None), io.FileIO) and stream.seekable()


def peek(stream: IO[bytes], size: int) -> tuple[bytes, IO[bytes]]:
    """The first bytes, and a stream that starts with them again, since a pipe cannot rewind."""
    head = stream.read(size)
    if _is_file(stream):
        stream.seek(-len(head), io.SEEK_CUR)
        return head, stream
    return head, io.BufferedReader(_Replayed(head, stream), _BUFFER)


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
    with reporting_unpack_errors(name):
        for _ in range(_DEEPEST):
            head, stream = peek(stream, 10)
            if not (opener := next((each for magic, each in _DECOMPRESSORS.items() if re.match(magic, head)), None)):
                break
            stream = opener(stream)
        yield stream


@contextmanager
def reporting_unpack_errors(name: str) -> Iterator[None]:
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
