"""A checkpoint: every row, the model's state, and the position in the run."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import msgspec

from streamvec.system.arrays import Array, ArrayFile
from streamvec.system.atomic import publishing
from streamvec.system.manifest import Count, Manifest, checksums, verify_files
from streamvec.training.run.tables import Table, create_group, read_array, write_arrays

WARM_START_FOLDER, INHERITED = "start", "inherited"

Fill = Callable[[Table], Mapping[Path, str]]


class Position(msgspec.Struct, frozen=True, order=True):
    epoch: Count = 0  # epochs finished
    block: Count = 0  # blocks finished in the next

    def advanced(self, count: int, blocks: int) -> "Position":
        """The position `count` blocks later, if an epoch has so many `blocks`."""
        return Position(*divmod(self.epoch * blocks + self.block + count, blocks))


class CheckpointManifest(Manifest, frozen=True, kw_only=True):
    KIND = "checkpoint"

    position: Position = Position()
    seconds: float = 0.0  # of training so far
    metrics_bytes: Count = 0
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
        return {name: read_array(self.folder / name) for name in self.manifest.state}


def write_checkpoint(
    folder: Path, shape: tuple[int, int], dtype: str, fill: Fill, state: Mapping[str, Array], **facts: Any
) -> None:
    """Write and publish a checkpoint. `fill` writes the rows, and returns the checksums of their files."""
    with publishing(folder) as draft:
        create_group(draft)
        known = fill(Table.create(draft / "rows", shape, dtype))
        write_arrays(draft, state)
        CheckpointManifest(state=list(state), files=checksums(draft, known), **facts).write(draft)


class WarmStart(Checkpoint):
    """The checkpoint that a run with `--init-from` begins at. It also has the rows that are never trained."""

    @staticmethod
    def order_in(folder: Path) -> ArrayFile:
        """The row of each word of the run's vocabulary. The inherited rows are numbered after the trained ones."""
        return ArrayFile(folder / "order.npy", "<u4")

    @staticmethod
    def novelty_in(folder: Path) -> ArrayFile:
        """For each trained word, the share of all its occurrences that are in the new corpus."""
        return ArrayFile(folder / "novelty.npy", "<f4")

    def checked_order(self) -> ArrayFile:
        order = self.order_in(self.folder)
        verify_files(self.folder, {order.path.name: self.manifest.files[order.path.name]})
        return order

    def inherited(self) -> Table:
        return Table.open(self.folder / INHERITED)
