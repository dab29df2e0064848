"""Recognising our own files, so that a repeated export does nothing and --force deletes nothing of the user's."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import msgspec

from streamvec.errors import DamagedError, StreamvecError
from streamvec.events import Listener, Notice
from streamvec.files.atomic import hidden_sibling, publishing
from streamvec.files.manifest import checksum, digest
from streamvec.store.file import is_store, open_file, verify_file
from streamvec.store.records import Precision

_STORE_SUFFIXES = (".lmdb", ".mdb", ".db", ".store")


def content_digest(format: str, provenance: object, precision: Precision, indexed: bool) -> str:
    return digest([format, provenance, precision, indexed])


def _receipts(output: Path) -> dict[str, str]:
    """Content names by checksum, from a hidden file beside `output`: other tools' formats have no room for a mark."""
    with suppress(FileNotFoundError, msgspec.DecodeError):
        return msgspec.json.decode(hidden_sibling(output, "streamvec").read_bytes(), type=dict[str, str])
    return {}


def found_content(output: Path) -> str | None:
    """The content name of an existing output, "" if it is a damaged store, and None if there is no such file."""
    if not output.exists():
        return None
    if is_store(output):
        try:
            verify_file(output)
            about = open_file(output).manifest
        except DamagedError:
            return ""
        return content_digest("lmdb", about.provenance, about.precision, about.indexed)
    if output.is_file() and (receipts := _receipts(output)) and (name := receipts.get(checksum(output))):
        return name
    raise StreamvecError(
        f"{output} exists, and is not a whole file that streamvec wrote there. Remove it, or choose another output."
    )


@contextmanager
def publishing_with_receipt(output: Path, name: str) -> Iterator[Path]:
    with publishing(output) as draft:
        yield draft
        # The old file's receipt stays, since a kill may leave that file.
        old = {key: value for key, value in _receipts(output).items() if output.exists() and key == checksum(output)}
        with publishing(hidden_sibling(output, "streamvec")) as receipts:
            receipts.write_bytes(msgspec.json.encode(old | {checksum(draft): name}))


def warn_of_suffix(store: Path, advice: str, progress: Listener) -> None:
    """Warn if a store is named like another format, such as x.npy, because it would be taken for one."""
    if store.suffix.lower() not in _STORE_SUFFIXES and store.suffix[1:2].isalpha():
        what = f"{store} will be a streamvec store, which is an LMDB file, and not a {store.suffix} file."
        progress(Notice(f"{what} {advice}", warning=True))
