"""The files through which replicas take their rows and hand back their changes.

All replicas read the same rows, and each writes its own deltas, so those travel in few bits. The base itself is
not rounded, and only the merge reads it. A delta is measured from the rounded rows, so their error never reaches it.
"""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np

from streamvec import kernels
from streamvec.models.layout import RowLayout
from streamvec.system.arrays import Array, ArrayFile, widened
from streamvec.system.atomic import publishing_once, sync
from streamvec.training.run.rows import Part, Rows
from streamvec.training.run.tables import Table

ROW_BITS, DELTA_BITS = 8, 4
STATE_FILE = "state.npz"


@dataclass(frozen=True)
class Quantizer:
    """Between rows and records of so many bits a value. `kernels/quantizing.py` describes a record."""

    layout: RowLayout
    bits: int

    @property
    def record_bytes(self) -> int:
        parts, coded = len(self.layout.merge_bounds) - 1, int(self.layout.merge_bounds[-1])
        return 4 * (parts + self.layout.width - coded + -(-coded * self.bits // 32))

    def encode(self, rows: Array) -> Array:
        records = np.zeros((len(rows), self.record_bytes), np.uint8)
        kernels.quantizing.quantize(rows, self.layout.merge_bounds, self.bits, records)
        return records

    def decode(self, records: Array) -> Array:
        rows = np.empty((len(records), self.layout.width), np.float32)
        kernels.quantizing.dequantize(records, self.layout.merge_bounds, self.bits, rows)
        return rows


@dataclass(frozen=True)
class RoundedRows:
    """A base's rows as replicas see them."""

    records: Table
    quantizer: Quantizer
    kept: dict[int, Array] | None = None  # the records of each batch that has been read, if memory holds them

    def keeping(self) -> Self:
        """The same rows, of which no batch is read twice."""
        return replace(self, kept={})

    def read(self, start: int, stop: int) -> Array:
        records = self.kept[start] if self.kept and start in self.kept else self.records.read(start, stop)
        if self.kept is not None:
            self.kept[start] = records
        return self._rows(records)

    def take(self, ids: Array) -> Array:
        return self._rows(self.records.take(ids))

    def _rows(self, records: Array) -> Array:
        """Rounded again as a replica keeps them, so that a row which it does not touch has not moved."""
        return widened(self.quantizer.layout.narrowed(self.quantizer.decode(records)))


@dataclass(frozen=True)
class Base:
    """The rows and the state that all replicas start a sync interval from. Their results go into its folder."""

    folder: Path
    table: Table
    rounded: RoundedRows

    @classmethod
    def create(cls, folder: Path, layout: RowLayout, words: int, chunk_rows: int) -> Self:
        """Make the files of a base, which tasks then fill a chunk at a time."""
        quantizer = Quantizer(layout, ROW_BITS)
        table = Table(folder / "rows", (0, layout.width), layout.dtype.str, chunk_rows).grown(words)
        records = Table(folder / "rounded", (0, quantizer.record_bytes), "u1", chunk_rows).grown(words)
        return cls(folder, table, RoundedRows(records, quantizer))

    @property
    def rows(self) -> Rows:
        return Rows((Part(self.table, self.table.shape[0]),))

    @property
    def given_up(self) -> Path:
        """The sign for replicas to stop, since Dask cannot interrupt a task."""
        return self.folder / "given-up"

    def result(self, replica: int) -> Path:
        return self.folder / f"replica-{replica}"

    def write_chunk(self, start: int, batches: Iterable[Array]) -> None:
        """Write the chunk that begins at row `start`, durably."""
        at, quantizer = start, self.rounded.quantizer
        for rows in batches:
            kept = quantizer.layout.narrowed(rows)
            self.table.write(at, kept)
            self.rounded.records.write(at, quantizer.encode(widened(kept)))  # which is all that a checkpoint has
            at += len(rows)
        sync(self.table.file(start))
        sync(self.rounded.records.file(start))


class Deltas:
    """How far one replica has moved the rows that it touched, a batch of rows at a time."""

    def __init__(self, folder: Path, layout: RowLayout) -> None:
        self._quantizer = Quantizer(layout, DELTA_BITS)
        self._starts = ArrayFile(folder / "starts.npy", "<i8")  # of each batch, among the rows that moved
        self._places = ArrayFile(folder / "places.npy", "<u4")  # of those rows in their batches
        self._records = ArrayFile(folder / "deltas.npy", "u1")

    def between(self, before: Array, after: Array) -> tuple[Array, Array]:
        """The places and the records of one batch."""
        places, deltas = kernels.merging.difference(after, before)
        return places, self._quantizer.encode(deltas)

    def write(self, batches: Iterable[tuple[Array, Array]]) -> None:
        sizes = [0]
        for places, records in batches:
            self._places.append(places)
            self._records.append(records.ravel())
            sizes.append(len(places))
        self._starts.append(np.cumsum(sizes))

    def read(self, batch: int) -> tuple[Array, Array]:
        """The places of a batch's rows that moved, and their deltas."""
        start, stop = self._starts.read(batch, batch + 2).tolist()
        size = self._quantizer.record_bytes
        records = self._records.read(start * size, stop * size).reshape(-1, size)
        return self._places.read(start, stop), self._quantizer.decode(records)


def read_state(folder: Path) -> dict[str, Array]:
    with np.load(folder / STATE_FILE) as arrays:
        return dict(arrays)


def write_state(folder: Path, arrays: dict[str, Array]) -> None:
    with publishing_once(folder / STATE_FILE) as draft:
        np.savez(draft, **arrays)  # type: ignore[arg-type]
