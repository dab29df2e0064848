"""Where a run stands, after whatever stopped it."""

from streamvec import locks
from streamvec.atomic import discard
from streamvec.errors import DamagedError
from streamvec.events import Listener, Notice
from streamvec.run.checkpoints import Checkpoint
from streamvec.run.folder import RunFolder


def recover(run: RunFolder, progress: Listener) -> Checkpoint | None:
    """Clear away what is damaged in a run that is not finished, and return the last checkpoint that is whole."""
    run.checkpoints.sweep()
    run.snapshots.sweep()
    if (last := run.snapshots.path(run.manifest.schedule.epochs)).exists():
        with locks.replacing(last):
            progress(Notice(f"{last} is damaged, and will be written again.", warning=True))
            discard(last)
    if run.snapshots.numbers() and not run.checkpoints.numbers():
        progress(Notice(f"{run.path} has no checkpoint. Training from the beginning.", warning=True))
    for number in reversed(numbers := run.checkpoints.numbers()):
        try:
            checkpoint = Checkpoint(run.checkpoints.path(number))
            checkpoint.verify()
        except DamagedError as error:
            fallback = "Using the checkpoint before." if number != numbers[0] else "Training from the beginning."
            progress(Notice(f"{error} {fallback}", warning=True))
            discard(run.checkpoints.path(number))
        else:
            if run.progress < 1:
                progress(Notice(f"Resuming {run.path} at {run.progress:.1%}."))
            return checkpoint
    return None
