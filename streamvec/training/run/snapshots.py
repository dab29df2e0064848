"""A snapshot: the exported vectors after an epoch, as a CSR matrix in AnnData's Zarr layout."""

from collections.abc import Callable, Iterable, Mapping
from functools import cached_property
from pathlib import Path

import numpy as np

from streamvec.store.vectors import SparseRows
from streamvec.system.arrays import Array
from streamvec.system.manifest import Count, Manifest, Size, checksums, digest, verify_files
from streamvec.training.run.tables import Table, create_group, read_array, write_arrays

SPELLING_ARRAY = "spelling"


class SnapshotManifest(Manifest, frozen=True, kw_only=True):
    KIND = "snapshot"

    epoch: Count
    words: Size
    dim: Size
    nonzeros: Count
    empty: Count  # vectors that are all zero
    files: dict[str, str]

    @property
    def sparsity(self) -> float:
        return 1 - self.nonzeros / (self.words * self.dim)


class Snapshot:
    def __init__(self, folder: Path) -> None:
        self.folder, self.manifest = folder, SnapshotManifest.read(folder)

    @property
    def fingerprint(self) -> str:
        return digest(self.manifest.files)

    def verify(self) -> None:
        verify_files(self.folder, self.manifest.files)

    @cached_property
    def _tables(self) -> list[Table]:
        return [Table.open(self.folder / name) for name in ("indptr", "indices", "data")]

    def spelling(self) -> bytes | None:
        """The spelling table, which only a run's last snapshot can have."""
        path = self.folder / SPELLING_ARRAY
        return read_array(path).tobytes() if path.exists() else None

    def sizes(self, start: int, stop: int) -> Array:
        """The number of non-zeros of each word."""
        return np.diff(self._tables[0].read(start, stop + 1))

    def read(self, start: int, stop: int) -> SparseRows:
        indptr, indices, data = self._tables
        bounds = indptr.read(start, stop + 1)
        first, last = int(bounds[0]), int(bounds[-1])
        return SparseRows(bounds - first, indices.read(first, last).astype(np.uint16), data.read(first, last))


def draft_snapshot(
    draft: Path, epoch: int, shape: tuple[int, int], batches: Iterable[SparseRows], extras: Mapping[str, Array]
) -> Callable[[], None]:
    """Write the vectors to a new folder. Return the function that does the rest, after which it can be published."""
    words, dim = shape
    chunk = min(4 * words, 1 << 22)  # the number of values is known only at the end
    indices, data = Table(draft / "indices", (0,), "<i4", chunk), Table(draft / "data", (0,), "<f4", chunk)
    indptr, empty = Table(draft / "indptr", (0,), "<i8", min(words + 1, chunk)).append(np.zeros(1)), 0
    for batch in batches:
        indptr = indptr.append(batch.indptr[1:] + data.shape[0])
        indices, data = indices.append(batch.indices), data.append(batch.values)
        empty += int((np.diff(batch.indptr) == 0).sum())

    def finish() -> None:
        create_group(draft, {"encoding-type": "csr_matrix", "encoding-version": "0.1.0", "shape": list(shape)})
        for table in (indptr, indices, data):
            table.write_metadata()
        write_arrays(draft, extras)
        SnapshotManifest(
            epoch=epoch, words=words, dim=dim, nonzeros=data.shape[0], empty=empty, files=checksums(draft)
        ).write(draft)

    return finish
