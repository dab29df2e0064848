"""Where a run stands, after whatever stopped it."""

from streamvec.atomic import discard
from streamvec.errors import DamagedError, StreamvecError
from streamvec.events import Listener, Notice
from streamvec.run.checkpoints import Checkpoint
from streamvec.run.folder import RunFolder


def recover(run: RunFolder, progress: Listener) -> Checkpoint | None:
    """The last checkpoint that is whole."""
    run.verify_vocabulary()
    run.checkpoints.sweep()
    run.snapshots.sweep()
    if run.snapshots.numbers() and not run.checkpoints.numbers() and run.progress < 1:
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


def is_complete(run: RunFolder) -> bool:
    if run.progress < 1:
        return False
    try:
        run.snapshot(run.manifest.schedule.epochs).verify()
    except StreamvecError:
        return False  # the last checkpoint gives it again
    return True
