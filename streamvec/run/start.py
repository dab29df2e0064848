"""What a run that continues another starts from: a checkpoint, and the rows of the words that it will not train."""

from pathlib import Path

from streamvec.arrays import ArrayFile
from streamvec.run.checkpoints import Checkpoint
from streamvec.run.tables import Table

START, INHERITED = "start", "inherited"


def order_in(folder: Path) -> ArrayFile:
    """The row of each word of the run's vocabulary. The inherited rows are numbered after the trained ones."""
    return ArrayFile(folder / "order.npy", "<u4")


def novelty_in(folder: Path) -> ArrayFile:
    """For each trained word, the share of all its occurrences that are in the new corpus."""
    return ArrayFile(folder / "novelty.npy", "<f4")


class Start(Checkpoint):
    @property
    def order(self) -> ArrayFile:
        return order_in(self.folder)

    def inherited(self) -> Table:
        return Table.open(self.folder / INHERITED)
