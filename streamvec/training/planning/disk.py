"""The disk that a job needs, and whether it is there."""

import math
import os
import shutil
from pathlib import Path

from streamvec.errors import StreamvecError
from streamvec.files.atomic import folder_bytes
from streamvec.options.units import format_size
from streamvec.training.paging.cold import padded_width
from streamvec.training.planning.job import Job


def disk_bytes(job: Job) -> dict[str, int]:
    """The bytes for each part. What cannot be known is counted at its least, so that a run that fits is not refused."""
    settings, plan, layout, epochs = job.settings, job.plan, job.rule.layout, job.settings.schedule.epochs
    unknown = settings.options.get("l1") or settings.options.get("prune")
    density = 1 / job.rule.dim if unknown else 1 - (settings.options.get("sparsity") or 0)
    snapshots = min(epochs, (settings.resources.keep_snapshots or epochs) + 1)
    words = max(settings.words, job.parent.manifest.words if job.parent else 0)
    return {
        "checkpoints": 2 * job.parameter_bytes,
        "snapshots": snapshots * words * 8 * (1 + math.ceil(density * job.rule.dim)),
        "working": 0 if plan.cold_in_memory else (plan.words - plan.hot) * padded_width(layout) * layout.dtype.itemsize,
    } | ({"start": words * layout.row_bytes} if job.parent or settings.parent else {})


def require_scratch(job: Job) -> None:
    if scratch := job.settings.resources.scratch:
        nearest = nearest_existing(Path(scratch))
        if not (nearest.is_dir() and os.access(nearest, os.W_OK)):
            raise StreamvecError(f"--scratch {scratch} is not a folder that can be written.")


def require_room(folder: Path, need: int) -> None:
    """What the folder holds already counts as free, since it is replaced or kept."""
    need -= folder_bytes(folder)
    if need > (free := shutil.disk_usage(nearest_existing(folder)).free):
        raise StreamvecError(
            f"{folder} needs {format_size(need)} of disk, and {format_size(free)} is free. "
            "Make room, or shrink the run with --min-count, --max-vocab or --keep-snapshots."
        )


def nearest_existing(path: Path) -> Path:
    return next(folder for folder in (path.absolute(), *path.absolute().parents) if folder.exists())
