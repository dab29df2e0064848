"""Zarr arrays whose chunks are uncompressed runs of whole rows.

Zarr describes them, and any Zarr reader opens them. Rows are read and written in place, because a write through Zarr
replaces a whole chunk, and two writers of one chunk would lose rows.
"""

import math
import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from streamvec.config.units import MIB
from streamvec.system.arrays import Array, read_into, spans, write_from
from streamvec.system.atomic import opened, sync
from streamvec.system.manifest import checksum

_CHUNK_BYTES = 32 * MIB


def load_zarr() -> Any:
    import zarr  # late, because workers only read and write rows, and it would cost each of them memory

    return zarr


def _store(path: Path) -> Any:
    """The Zarr store at `path`. Zarr would take a plain string for a URL, in which `::` has a meaning."""
    return load_zarr().storage.LocalStore(path)


def create_group(path: Path, attributes: dict[str, Any] | None = None) -> None:
    load_zarr().create_group(_store(path), attributes=attributes, zarr_format=3)


@dataclass(frozen=True)
class Table:
    path: Path
    shape: tuple[int, ...]
    dtype: str
    chunk_rows: int

    @classmethod
    def create(cls, path: Path, shape: tuple[int, ...], dtype: str, longest_chunk: int | None = None) -> "Table":
        """A table of zeros, in files that take no disk space until they are written."""
        chunks = math.prod(shape) * np.dtype(dtype).itemsize // _CHUNK_BYTES + 1
        if longest_chunk:
            chunks = max(chunks, -(-shape[0] // longest_chunk))
        table = cls(path, (0, *shape[1:]), dtype, max(-(-shape[0] // chunks), 1))
        replace(table, shape=shape).write_metadata()
        return table.grown(shape[0])

    @classmethod
    def open(cls, path: Path) -> "Table":
        array = load_zarr().open_array(_store(path), mode="r")
        return cls(path, array.shape, array.dtype.str, array.chunks[0])

    def write_metadata(self) -> None:
        chunks = (self.chunk_rows, *self.shape[1:])
        load_zarr().create_array(
            _store(self.path), shape=self.shape, dtype=self.dtype, chunks=chunks, compressors=None, zarr_format=3
        )

    def append(self, rows: Array) -> "Table":
        """Add rows, and return the longer table. Write its metadata once it is complete."""
        longer = self.grown(len(rows))
        longer.write(self.shape[0], rows)
        return longer

    def grown(self, rows: int) -> "Table":
        """Add this many rows of zeros, and return the longer table."""
        for row in range(self.shape[0] + -self.shape[0] % self.chunk_rows, self.shape[0] + rows, self.chunk_rows):
            self.file(row).parent.mkdir(parents=True, exist_ok=True)
            with self.file(row).open("wb") as chunk:
                chunk.truncate(self.chunk_rows * self.row_bytes)
        return replace(self, shape=(self.shape[0] + rows, *self.shape[1:]))

    @property
    def row_bytes(self) -> int:
        return math.prod(self.shape[1:]) * np.dtype(self.dtype).itemsize

    def chunks(self) -> Iterator[tuple[int, int]]:
        return spans(self.shape[0], self.chunk_rows)

    def file(self, row: int) -> Path:
        return self.path.joinpath("c", str(row // self.chunk_rows), *"0" * (len(self.shape) - 1))

    def read(self, start: int, stop: int) -> Array:
        rows = np.empty((stop - start, *self.shape[1:]), self.dtype)
        for file, offset, part in self._parts(start, rows):
            with opened(file) as descriptor:
                read_into(descriptor, part, offset, file)
        return rows

    def take(self, ids: Array) -> Array:
        rows, chunks = np.empty((len(ids), *self.shape[1:]), self.dtype), ids // self.chunk_rows
        for chunk in np.unique(chunks).tolist():
            file = self.file(chunk * self.chunk_rows)
            with opened(file) as descriptor:
                for at in np.flatnonzero(chunks == chunk).tolist():
                    read_into(descriptor, rows[at : at + 1], ids.item(at) % self.chunk_rows * self.row_bytes, file)
        return rows

    def write(self, start: int, rows: Array) -> None:
        for file, offset, part in self._parts(start, np.ascontiguousarray(rows, self.dtype)):
            with opened(file, os.O_WRONLY) as descriptor:
                write_from(descriptor, part, offset)

    def finish_chunk(self, start: int) -> tuple[Path, str]:
        """Make the chunk that begins at this row durable, and return its file and checksum."""
        file = self.file(start)
        value = checksum(file)
        sync(file)
        return file, value

    def _parts(self, start: int, rows: Array) -> Iterator[tuple[Path, int, Array]]:
        while len(rows):
            inside = start % self.chunk_rows
            part, rows = np.split(rows, [self.chunk_rows - inside])
            yield self.file(start), inside * self.row_bytes, part
            start += len(part)


def write_arrays(group: Path, arrays: Mapping[str, Array]) -> None:
    for name, values in arrays.items():
        Table.create(group / name, values.shape, values.dtype.str).write(0, values)


def read_array(path: Path) -> Array:
    table = Table.open(path)
    return table.read(0, table.shape[0])
