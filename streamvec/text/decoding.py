"""From a user's bytes to text. The encoding is what a byte order mark says, or else the user: it is never guessed."""

import codecs
import io
import re
from dataclasses import dataclass
from typing import IO, Literal

from streamvec.errors import SettingError, StreamvecError, require
from streamvec.text.streams import peek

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
        head, stream = peek(stream, 4)
        encoding = next((name for mark, name in _MARKS.items() if head.startswith(mark)), self.encoding)
        return io.TextIOWrapper(stream, encoding, _HANDLER)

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
            raise StreamvecError(
                f"{name}, {unit} {number:,}: {near!r} is not valid {self.encoding.upper()}. Name the file's encoding "
                "with --encoding, or give --errors replace if only a few bytes are broken."
            ) from None
        return text, 0
