"""A run's metrics, as the points of its training curves."""

import json
from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import NamedTuple

from streamvec.errors import StreamvecError
from streamvec.training.run.run import Run

Line = Mapping[str, float]
_LEAST_SECONDS = 1.0


class _Span(NamedTuple):
    """What one or more consecutive lines cover."""

    last: Line
    seconds: float
    progress: float
    predictions: float
    summed_loss: float

    def joined(self, later: "_Span") -> "_Span":
        return _Span(later.last, *(ours + theirs for ours, theirs in zip(self[1:], later[1:], strict=True)))


def read_metrics(run: Run) -> list[Line]:
    """Read the whole lines of a run's metrics, and merge them. A run under way, or killed, may end in half a line."""
    try:
        lines = [json.loads(line) for line in run.metrics_path.read_bytes().split(b"\n")[:-1]]
    except (OSError, ValueError) as error:
        raise StreamvecError(
            f"Cannot read {run.metrics_path}: {error}. Export the run, and report on the store."
        ) from error
    return merged_lines(lines, run.manifest.epochs * run.manifest.corpus.tokens)


def merged_lines(lines: Sequence[Line], words: int) -> list[Line]:
    """Merge lines until each covers a second. `words` is what the whole run trains on.

    Rounds overlap, so several may end at almost one moment, and a shorter line's speed can be far from the truth.
    """
    spans: list[_Span] = []
    for before, line in pairwise([{"progress": 0.0, "seconds": 0.0}, *lines]):
        if "checkpoint_seconds" in line:  # such a line has trained nothing
            continue
        seconds, progress = line["seconds"] - before["seconds"], line["progress"] - before["progress"]
        span = _Span(line, seconds, progress, line["predictions"], line.get("loss", 0) * line["predictions"])
        spans.append(spans.pop().joined(span) if spans and spans[-1].seconds < _LEAST_SECONDS else span)
    if len(spans) > 1 and spans[-1].seconds < _LEAST_SECONDS:
        spans[-2:] = [spans[-2].joined(spans[-1])]
    return [
        {
            **span.last,
            "loss": span.summed_loss / span.predictions,
            "words_per_second": words * span.progress / max(span.seconds, 0.001),
        }
        for span in spans
        if span.predictions
    ]
