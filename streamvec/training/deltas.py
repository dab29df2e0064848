"""A folder with how far one replica has moved the rows, band by band."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from streamvec import kernels
from streamvec.arrays import Array, ArrayFile
from streamvec.run.tables import Table
from streamvec.training.rows import Rows
from streamvec.workers.pool import Pool


@dataclass(frozen=True)
class Deltas:
    folder: Path

    @property
    def _files(self) -> tuple[ArrayFile, ArrayFile, ArrayFile]:
        """Where each band starts among the rows that moved, their places in their bands, and their deltas."""
        kinds = {"starts": "<i8", "places": "<u4", "values": "<u2"}
        starts, places, values = (ArrayFile(self.folder / f"{name}.npy", dtype) for name, dtype in kinds.items())
        return starts, places, values

    def write(self, rows: Rows, base: Table, pool: Pool) -> None:
        (starts, places, values), sizes = self._files, [0]
        for moved, deltas in pool.map(_difference, ((*band, rows, base) for band in rows.bands())):
            places.append(moved)
            values.append(deltas.ravel())
            sizes.append(len(moved))
        starts.append(np.cumsum(sizes))

    def read(self, band: int, width: int) -> tuple[Array, Array]:
        starts, places, values = self._files
        first, last = starts.read(band, band + 2).tolist()
        return places.read(first, last), values.read(first * width, last * width).reshape(-1, width)


def _difference(start: int, stop: int, rows: Rows, base: Table) -> tuple[Array, Array]:
    return kernels.deltas.difference(rows.apply(start, stop, np.ascontiguousarray), base.read(start, stop))
