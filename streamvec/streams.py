"""The bytes of a user's file or pipe, decompressed where its first bytes say so."""

import bz2
import gzip
import io
import lzma
import re
import sys
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from typing import IO, Any

from streamvec.errors import StreamvecError, explained

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

STANDARD_INPUT = "-"
_DECOMPRESSORS: dict[bytes, Callable[[Any], Any]] = {
    rb"\x1f\x8b": gzip.open,
    rb"BZh[1-9](1AY&SY|\x17rE8P\x90)": bz2.open,
    rb"\xfd7zXZ\x00": lzma.open,
    rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18": zstd.open,
}


class _Replayed(io.RawIOBase):
    def __init__(self, head: bytes, rest: IO[bytes]) -> None:
        self._head, self._rest = io.BytesIO(head), rest

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        return self._head.readinto(buffer) or self._rest.readinto(buffer)  # type: ignore[attr-defined]


def put_back(head: bytes, rest: IO[bytes]) -> IO[bytes]:
    """A stream with the bytes that were read from it in front again, since a pipe cannot rewind."""
    return io.BufferedReader(_Replayed(head, rest), 1 << 16)


def source_name(source: str) -> str:
    return "standard input" if source == STANDARD_INPUT else source


@contextmanager
def open_stream(source: str) -> Iterator[IO[bytes]]:
    name = source_name(source)
    with (
        explained(f"read {name}"),
        nullcontext(sys.stdin.buffer) if source == STANDARD_INPUT else open(source, "rb") as file,
    ):
        stream = put_back(head := file.read(10), file)
        for magic, decompress in _DECOMPRESSORS.items():
            if re.match(magic, head):
                stream = decompress(stream)
        try:
            yield stream
        except (EOFError, zlib.error, lzma.LZMAError, zstd.ZstdError) as error:
            raise StreamvecError(f"Cannot decompress {name}, which is cut short or damaged: {error}.") from error
