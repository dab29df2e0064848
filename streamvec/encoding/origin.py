"""What a corpus was made from. It is kept apart from the manifest, which depends on the words alone."""

from contextlib import suppress
from pathlib import Path

import msgspec

from streamvec.atomic import publishing
from streamvec.encoding.reading import Reading
from streamvec.encoding.tally import Tally
from streamvec.tokenizer import Tokenizer

NAME = "origin.json"


class Origin(msgspec.Struct):
    tokenizer: Tokenizer
    reading: Reading
    signature: str | None
    pieces: list[str] = []
    tally: Tally = msgspec.field(default_factory=Tally)
    unsegmented: bool = False

    @classmethod
    def find(cls, folder: Path) -> "Origin | None":
        with suppress(FileNotFoundError, msgspec.DecodeError, UnicodeError, RecursionError):
            return msgspec.json.decode((folder / NAME).read_bytes(), type=cls)
        return None

    def write(self, folder: Path) -> None:
        with publishing(folder / NAME) as draft:
            draft.write_bytes(msgspec.json.encode(self, order="deterministic"))
