"""A snapshot: the exported vectors after an epoch, as a CSR matrix in AnnData's Zarr layout."""

from collections.abc import Iterable, Mapping
from pathlib import Path

import numpy as np

from streamvec.arrays import Array
from streamvec.atomic import publishing
from streamvec.manifest import Count, Manifest, Size, checksums, digest, verify_files
from streamvec.run.tables import Table, create_group, write_arrays
from streamvec.store.vectors import SparseRows


class SnapshotManifest(Manifest, frozen=True, kw_only=True):
    KIND = "snapshot"

    epoch: Count
    words: Size
    dim: Size
    nonzeros: Count
    empty: Count  # vectors
    files: dict[str, str]

    @property
    def sparsity(self) -> float:
        return 1 - self.nonzeros / (self.words * self.dim)


class Snapshot:
    def __init__(self, folder: Path) -> None:
        self.folder, self.manifest = folder, SnapshotManifest.read(folder)
        self._tables: list[Table] = []

    @property
    def fingerprint(self) -> str:
        return digest(self.manifest.files)

    def verify(self) -> None:
        verify_files(self.folder, self.manifest.files)

    def read(self, start: int, stop: int) -> SparseRows:
        self._tables = self._tables or [Table.open(self.folder / name) for name in ("indptr", "indices", "data")]
        indptr, indices, data = self._tables
        bounds = indptr.read(start, stop + 1)
        first, last = int(bounds[0]), int(bounds[-1])
        return SparseRows(bounds - first, indices.read(first, last).astype(np.uint16), data.read(first, last))


def write_snapshot(
    folder: Path, epoch: int, shape: tuple[int, int], batches: Iterable[SparseRows], extras: Mapping[str, Array]
) -> Snapshot:
    words, dim = shape
    with publishing(folder) as draft:
        create_group(draft, {"encoding-type": "csr_matrix", "encoding-version": "0.1.0", "shape": list(shape)})
        indptr = Table.create(draft / "indptr", (words + 1,), "<i8")
        # The number of values is known only at the end.
        chunk = min(4 * words, 1 << 22)
        indices, data = Table(draft / "indices", (0,), "<i4", chunk), Table(draft / "data", (0,), "<f4", chunk)
        done = empty = 0
        for batch in batches:
            indptr.write(done, batch.indptr + data.shape[0])
            indices, data = indices.append(batch.indices), data.append(batch.values)
            empty += int((np.diff(batch.indptr) == 0).sum())
            done += len(batch.indptr) - 1
        indices.describe()
        data.describe()
        write_arrays(draft, extras)
        SnapshotManifest(
            epoch=epoch, words=words, dim=dim, nonzeros=data.shape[0], empty=empty, files=checksums(draft)
        ).write(draft)
    return Snapshot(folder)
