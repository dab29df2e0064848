"""A user's file or pipe, decompressed where its first bytes say so, and decoded to text.

The encoding is what a byte order mark says, or else the user: it is never guessed.
"""

import bz2
import codecs
import gzip
import io
import lzma
import os
import re
import shutil
import sys
import tarfile
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import chain
from pathlib import Path
from typing import IO, Any, Literal

from streamvec.errors import SettingError, StreamvecError, explained, require

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

STANDARD_INPUT = "-"
LONGEST_RECORD = 256 << 20  # characters of what is held whole, such as a line of JSON
ZIP = rb"PK(\x03\x04|\x05\x06)"
_COMPRESSED = re.compile(r"(?i)(\.(t?gz|bz2|xz|zstd?))+$")
_LFS_POINTER = b"version https://git-lfs."
_BUFFER = 1 << 16
_DEEPEST = 3  # a download may have been compressed again
_UNPACKING = (EOFError, zlib.error, lzma.LZMAError, zstd.ZstdError, zipfile.BadZipFile, tarfile.TarError)
_LONG_WINDOW: dict[int, int] = {zstd.DecompressionParameter.window_log_max: 31}  # as `zstd --long=31` writes
Errors = Literal["strict", "replace"]

_MARKS = {
    codecs.BOM_UTF8: "utf-8-sig",
    codecs.BOM_UTF32_LE: "utf-32",  # before UTF-16's, which it starts with
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}
# Broken bytes decode to a surrogate, which no text holds. Whoever knows the line can then name it, or count them.
_HANDLER = "streamvec.surrogate"
BROKEN_BYTE = "\udc80"
codecs.register_error(_HANDLER, lambda error: (BROKEN_BYTE, error.end))
_ESCAPES = ("utf-7", "unicode-escape", "raw-unicode-escape")  # these can spell other surrogates
BROKEN = re.compile("[\ud800-\udfff]")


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
                packed = next(filter(None, (rest.lstrip(self._padding) for rest in rests)), b"")
                if not packed:
                    return 0
                self._current = self._start()
            elif not self._current.needs_input:
                packed = b""
            else:
                packed = self._file.read(_BUFFER)
                if not packed:
                    raise EOFError("its end is missing")
            content = self._current.decompress(packed, len(buffer))
        buffer[: len(content)] = content
        return len(content)


_DECOMPRESSORS: dict[bytes, Callable[[Any], Any]] = {
    rb"\x1f\x8b": gzip.open,
    rb"BZh[1-9](1AY&SY|\x17rE8P\x90)": lambda file: io.BufferedReader(_Concatenated(bz2.BZ2Decompressor, b"", file)),
    rb"\xfd7zXZ\x00": lambda file: io.BufferedReader(_Concatenated(lzma.LZMADecompressor, b"\0", file)),
    rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18": partial(zstd.open, options=_LONG_WINDOW),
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


def suffix_of(name: str) -> str:
    """A file's suffix in lower case, without its dot and without those of compression."""
    return os.path.splitext(_COMPRESSED.sub("", name))[1][1:].lower()


def misnamed(name: str, head: bytes) -> StreamvecError:
    start = head[:40].decode(errors="replace")
    return StreamvecError(
        f"{name} is not what its suffix says: it begins with {start!r}. "
        "If its download failed, fetch it again. Otherwise rename it."
    )


@contextmanager
def open_stream(source: str) -> Iterator[IO[bytes]]:
    name, piped = source_name(source), source == STANDARD_INPUT
    with (
        explained(f"read {name}"),
        open(sys.stdin.fileno() if piped else source, "rb", closefd=not piped) as file,
        decompressed(file, name) as stream,
    ):
        yield stream


@contextmanager
def decompressed(stream: IO[bytes], name: str) -> Iterator[IO[bytes]]:
    with reporting_unpack_errors(name):
        for depth in range(_DEEPEST):
            head, stream = peek(stream, 40)
            if head.startswith(_LFS_POINTER):
                raise StreamvecError(f"{name} is only a Git LFS pointer. Fetch the file itself with `git lfs pull`.")
            opener = next((each for magic, each in _DECOMPRESSORS.items() if re.match(magic, head)), None)
            if not opener:
                if not depth and _COMPRESSED.search(name):
                    raise misnamed(name, head)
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


@dataclass(frozen=True)
class Decoding:
    encoding: str = "utf-8"
    errors: Errors = "strict"

    @classmethod
    def of(cls, encoding: str, errors: Errors) -> "Decoding":
        require(errors in ("strict", "replace"), f"--errors must be strict or replace, not {errors!r}.")
        try:
            b"\xff\xfe\xff\xfe".decode(encoding, _HANDLER)
        except (LookupError, TypeError, ValueError):
            raise SettingError(f"--encoding must be such as utf-8, latin-1 or cp1251, not {encoding!r}.") from None
        name = codecs.lookup(encoding).name
        require(name not in _ESCAPES, f"--encoding must be such as utf-8, latin-1 or cp1251, not {encoding!r}.")
        return cls(f"{name}-le" if name in ("utf-16", "utf-32") else name, errors)  # for files without a mark

    def open(self, stream: IO[bytes]) -> IO[str]:
        """Open a byte stream as text whose lines end in LF. Pass any text with a BROKEN_BYTE through `repair`."""
        head = stream.read(4)
        encoding = next((name for mark, name in _MARKS.items() if head.startswith(mark)), self.encoding)
        # A wrapper closes what it wraps when it is dropped, but the stream is for its opener to close.
        return io.TextIOWrapper(io.BufferedReader(_Replayed(head, stream), _BUFFER), encoding, _HANDLER)

    def decode(self, word: bytes) -> str:
        return word.decode(self.encoding, _HANDLER)

    def repair(self, text: str, name: str, first: int, unit: str = "line", lines: bool = True) -> tuple[str, int]:
        """The text without broken bytes, and how many were replaced.

        It begins at the line or row `first` of the file `name`. With `lines`, its line ends are the file's.
        """
        try:
            text.encode()
        except UnicodeEncodeError as error:
            if self.errors == "replace":
                return BROKEN.subn("\ufffd", text)
            number = first + text.count("\n", 0, error.start) * lines
            near = BROKEN.sub("\ufffd", text[max(error.start - 20, 0) : error.start + 20])
            cut = ", or the file is cut off there" if lines and error.start == len(text) - 1 else ""
            raise StreamvecError(
                f"{name}, {unit} {number:,}: {near!r} is not valid {self.encoding.upper()}{cut}. Name its encoding "
                "with --encoding, or give --errors replace if only a few bytes are broken."
            ) from None
        return text, 0
