"""A checkpoint: every row, the model's global state, and the position in the run."""

from collections.abc import Callable, Mapping
from pathlib import Path

import msgspec

from streamvec.arrays import Array
from streamvec.atomic import publishing
from streamvec.manifest import Count, Manifest, checksums, verify_files
from streamvec.run.series import Series
from streamvec.run.tables import Table, create_group


class Position(msgspec.Struct, frozen=True):
    epoch: Count = 0  # epochs finished
    block: Count = 0  # blocks finished in the next


class CheckpointManifest(Manifest, frozen=True, kw_only=True):
    KIND = "checkpoint"

    position: Position
    seconds: float  # of training so far
    metrics_bytes: Count
    state: list[str]
    files: dict[str, str]


class Checkpoint:
    def __init__(self, folder: Path) -> None:
        self.folder, self.manifest = folder, CheckpointManifest.read(folder)

    def verify(self) -> None:
        verify_files(self.folder, self.manifest.files)

    def rows(self) -> Table:
        return Table.open(self.folder / "rows")

    def state(self) -> dict[str, Array]:
        tables = {name: Table.open(self.folder / name) for name in self.manifest.state}
        return {name: table.read(0, table.shape[0]) for name, table in tables.items()}


def write_checkpoint(
    series: Series,
    shape: tuple[int, int],
    fill: Callable[[Table], Mapping[Path, str]],
    state: Mapping[str, Array],
    position: Position,
    seconds: float,
    metrics_bytes: int,
) -> None:
    """`fill` writes the rows, and returns the checksums of their files."""
    series.keep_last(1)  # first, so that the disk never holds three
    with publishing(series.path(max(series.numbers(), default=0) + 1)) as draft:
        create_group(draft)
        known = fill(Table.create(draft / "rows", shape, "<f4"))
        for name, values in state.items():
            Table.create(draft / name, values.shape, values.dtype.str).write(0, values)
        files = checksums(draft, known)
        CheckpointManifest(
            position=position, seconds=seconds, metrics_bytes=metrics_bytes, state=list(state), files=files
        ).write(draft)
