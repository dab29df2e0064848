"""A checkpoint: the hot words' rows, the model's state, and the position in the run."""

from collections.abc import Callable, Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

import msgspec

from streamvec.migrate.runs import upgraded_checkpoint
from streamvec.models.model import Config
from streamvec.sparsifying.matrix import RowMap
from streamvec.system.arrays import Array, ArrayFile
from streamvec.system.atomic import publishing
from streamvec.system.manifest import Count, Manifest, checksums, verify_files
from streamvec.training.run.rows import Mapped, Part
from streamvec.training.run.tables import Table, create_group, read_array, write_arrays

WARM_START_FOLDER, INHERITED, COLD_FOLDER = "start", "inherited", "checkpoints/cold"

Fill = Callable[[Table], Mapping[Path, str]]


class Position(msgspec.Struct, frozen=True, order=True):
    epoch: Count = 0  # epochs finished
    block: Count = 0  # blocks finished in the next

    def advanced(self, count: int, blocks: int) -> "Position":
        """The position `count` blocks later, if an epoch has so many `blocks`."""
        return Position(*divmod(self.epoch * blocks + self.block + count, blocks))


class CheckpointManifest(Manifest, frozen=True, kw_only=True):
    KIND, VERSION = "checkpoint", 2

    position: Position = Position()
    seconds: float = 0.0  # of training so far
    metrics_bytes: Count = 0
    state: list[str]
    files: dict[str, str]


class Checkpoint:
    def __init__(self, folder: Path, config: Config[Any], blocks: int) -> None:
        """Of a run with this configuration, whose corpus has so many blocks."""
        self.folder, self.manifest = folder, CheckpointManifest.read(folder)
        self._config, self._blocks = config, blocks

    def verify(self) -> None:
        verify_files(self.folder, self.manifest.files)

    @cached_property
    def _contents(self) -> tuple[dict[str, Array], RowMap | None]:
        """The state, and any conversion that the rows need."""
        state = {name: read_array(self.folder / name) for name in self.manifest.state}
        config, position = msgspec.to_builtins(self._config), self.manifest.position
        done = (position.epoch + position.block / self._blocks) / self._config.schedule.epochs
        return upgraded_checkpoint(config, done, state, Table.open(self.folder / "rows").shape[0])

    def state(self) -> dict[str, Array]:
        return self._contents[0]

    def rows(self, name: str = "rows") -> Part:
        table, conversion = Table.open(self.folder / name), self._contents[1]
        return Part(Mapped(table, conversion) if conversion else table, table.shape[0])

    def hot_rows(self, words: int) -> Part:
        """A run that was resumed within a smaller budget has fewer hot words than its checkpoint has rows."""
        return self.rows()._replace(words=words)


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
    """The checkpoint that a run with `--init-from` begins at.

    It has a row for each word that the run trains, hot or cold, with zeros for a new one. The rows of the words that
    are only inherited lie apart.
    """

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


class ColdManifest(Manifest, frozen=True, kw_only=True):
    """How far the cold words have been fitted. Their rows lie beside it, and count only as far as it lists them."""

    KIND = "cold"

    basis: str  # a digest of the checkpoint and the settings that they are fitted to
    files: dict[str, str]  # Zarr's metadata, and then each chunk in turn
    is_complete: bool = False
    gathering: str = ""  # a digest of how the words' uses are being gathered
    gathered: list[dict[str, str]]  # the files of uses that each task has written, with their checksums
