"""The JSON that describes a corpus, run, checkpoint, snapshot or store, and the checksums that it lists."""

import errno
import hashlib
import os
from collections.abc import Collection, Mapping
from contextlib import suppress
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Annotated, ClassVar, Self

import msgspec
import xxhash

from streamvec.errors import DamagedError, StreamvecError, explained
from streamvec.migrate.manifests import upgraded

NAME = "manifest.json"
BUILT_STORE = "vectors.lmdb"  # in the folder that `build` writes
_CHECKSUMS = "checksums.json"
Count = Annotated[int, msgspec.Meta(ge=0, le=2**63 - 1)]
Size = Annotated[int, msgspec.Meta(ge=1, le=2**63 - 1)]


class _Header(msgspec.Struct):
    kind: str
    format_version: int


class Manifest(msgspec.Struct, frozen=True, kw_only=True):
    KIND: ClassVar[str]
    VERSION: ClassVar[int] = 1

    def encode(self) -> bytes:
        fields = {"kind": self.KIND, "format_version": self.VERSION} | msgspec.to_builtins(self)
        return msgspec.json.format(msgspec.json.encode(fields | {"checksum": digest(fields)})) + b"\n"

    @classmethod
    def decode(cls, text: bytes, origin: Path) -> Self:
        """Check a manifest and read it. One of an earlier format is upgraded, in memory."""
        try:
            header = msgspec.json.decode(text, type=_Header)
            if header.kind != cls.KIND:
                raise StreamvecError(f"{origin} is a {header.kind}, but a {cls.KIND} is needed here.")
            if header.format_version > cls.VERSION:
                raise StreamvecError(
                    f"{origin} has {cls.KIND} format {header.format_version}, and this streamvec reads up to "
                    f"{cls.VERSION}. Upgrade streamvec."
                )
            fields = msgspec.json.decode(text)
            if fields.pop("checksum", None) != digest(fields):
                raise DamagedError(f"The manifest of {origin} is damaged: its checksum has changed.")
            return msgspec.convert(upgraded(fields), cls)
        except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
            raise DamagedError(f"The manifest of {origin} is damaged, or not streamvec's: {error}.") from error

    def write(self, folder: Path) -> None:
        (folder / NAME).write_bytes(self.encode())

    @classmethod
    def read(cls, folder: Path) -> Self:
        with explained(f"open the {cls.KIND} {folder}"):
            if folder.stat() and not (folder / NAME).exists():
                require_no_unfinished_build(folder)
                part = part_of_build(folder, cls.KIND)
                if part != folder:
                    raise StreamvecError(f"{folder} holds a build. Give its {cls.KIND}, which is {part}.")
                raise DamagedError(f"{folder} is not a streamvec {cls.KIND}, which is a folder with a {NAME}.")
            return cls.decode((folder / NAME).read_bytes(), folder)

    def require_unchanged(self, folder: Path) -> None:
        """Raise if `folder` no longer has this manifest. Locks stop streamvec replacing it, but not `rm` or `mv`."""
        with suppress(StreamvecError):
            if self.read(folder) == self:
                return
        raise StreamvecError(f"The {self.KIND} {folder} was replaced or removed while it was in use.")


def kind_of(folder: Path) -> str | None:
    try:
        return msgspec.json.decode((folder / NAME).read_bytes(), type=_Header).kind
    except (OSError, msgspec.DecodeError, UnicodeError, RecursionError):
        return None


def version_of(folder: Path) -> int:
    """The format that is on the disk. A manifest that has been read is always in the latest."""
    return msgspec.json.decode((folder / NAME).read_bytes(), type=_Header).format_version


def part_of_build(path: Path, kind: str) -> Path:
    """The corpus or the run in a folder that `build` wrote. Any other path is returned as it is."""
    return path / kind if not os.path.exists(path / NAME) and os.path.exists(path / kind / NAME) else path


def require_no_unfinished_build(folder: Path) -> None:
    """Say so if a folder that has no manifest of its own is one in which `build` has stopped."""
    if os.path.exists(folder / BUILT_STORE):
        return
    if corpus := next((name for name in ("corpus", "plain") if kind_of(folder / name) == "corpus"), None):
        raise StreamvecError(
            f"{folder} holds a build that has no store yet. Repeat `streamvec build` to finish it, or give its corpus "
            f"or its run, such as {folder / corpus}."
        )


def is_vacant(path: Path) -> bool:
    return not path.exists() or (path.is_dir() and not any(path.iterdir()))


def require_only_our_files(folder: Path, kind: str, patterns: Collection[str]) -> None:
    """Raise unless `folder` is safe to replace: it is of this `kind`, and all its files match our `patterns`."""
    if kind_of(folder) != kind:
        raise StreamvecError(f"{folder} exists and is not a streamvec {kind}. Remove it, or choose another output.")
    for name in sorted(
        path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_symlink() or not path.is_dir()
    ):
        if not any(fnmatchcase(name, pattern) for pattern in patterns):
            raise StreamvecError(f"{folder} holds {name}, which streamvec did not write. Move that away first.")


def digest(value: object) -> str:
    """A hash of any JSON value, in hexadecimal, that does not depend on the order of keys."""
    return xxhash.xxh3_128_hexdigest(msgspec.json.encode(value, order="sorted"))


def checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, xxhash.xxh3_128).hexdigest()


def checksums(folder: Path, known: Mapping[Path, str] = {}) -> dict[str, str]:
    """The checksum of every file under `folder`, reading only those that are not `known`."""
    files = sorted(path for path in folder.rglob("*") if path.is_file())
    return {path.relative_to(folder).as_posix(): known.get(path) or checksum(path) for path in files}


def record_checksums(folder: Path) -> None:
    """Let `is_intact` tell later whether this folder of unfinished work can be used."""
    (folder / _CHECKSUMS).write_bytes(msgspec.json.encode(checksums(folder)))


def is_intact(folder: Path) -> bool:
    try:
        verify_files(folder, msgspec.json.decode((folder / _CHECKSUMS).read_bytes(), type=dict[str, str]))
    except (FileNotFoundError, msgspec.DecodeError, UnicodeError, DamagedError):
        return False
    return True


def verify_files(folder: Path, expected: Mapping[str, str]) -> None:
    for name, value in expected.items():
        path = folder / name
        if not os.path.isfile(path):
            raise DamagedError(f"{path} is missing.")
        try:
            found = checksum(path)
        except OSError as error:
            kind = DamagedError if error.errno == errno.EIO else StreamvecError  # only damage may discard a checkpoint
            raise kind(f"Cannot read {path}: {error.strerror}.") from error
        if found != value:
            raise DamagedError(f"{path} is damaged: its checksum has changed.")
