"""What `build` says of its dimensions at the end: how many to trust, and the one change that would help most."""

from collections import Counter
from pathlib import Path
from typing import NamedTuple

from streamvec.config.training import EPOCHS
from streamvec.models.model import FULL_SIZE, LEAST_SIZE
from streamvec.store.clarity import judge_dimensions
from streamvec.store.file import open_file
from streamvec.store.store import Store

_TOLERABLE_TWINS = 0.04  # of the dimensions


class Verdict(NamedTuple):
    clear_dims: int
    weak_dims: int
    twins: int
    advice: str

    def lines(self) -> list[str]:
        total = self.clear_dims + self.weak_dims + self.twins
        marked = (
            (self.weak_dims, "weak, whose top words are less alike than usual, so another seed may not find them"),
            (self.twins, "twins, which share half of their top words with another"),
        )
        others = [f"  {count:,} {what}" for count, what in marked if count]
        pointer = " `streamvec dims` marks the others:" if others else ""
        return [f"{self.clear_dims:,} of the {total:,} dimensions are clear.{pointer}", *others, self.advice]


def verdict_on(path: Path) -> Verdict | None:
    """For a store that was trained. A dense model's dimensions are not meant to be read, so it gets none."""
    about = open_file(path).manifest
    if "sparsity" not in about.provenance["options"]:
        return None
    with Store(path) as store:
        marks = Counter(judge_dimensions(store).values())
    if about.tokens < LEAST_SIZE:  # a weak dimension is told by the usual ones, and here those are noise too
        marks["weak"] = about.dim - marks["twin"]
        advice = f"More text would help most: under {LEAST_SIZE:,} tokens, the dimensions are noise."
    elif about.provenance["schedule"]["epochs"] < EPOCHS and about.tokens < 2 * FULL_SIZE:
        advice = "More epochs would help most: leave --epochs out."
    elif marks["twin"] > _TOLERABLE_TWINS * about.dim:
        advice = f"Fewer dimensions would help most: try --dim {max(about.dim - marks['twin'], about.dim // 2)}."
    elif about.tokens < FULL_SIZE:
        advice = "More text would help most: it gives more dimensions, and steadier ones."
    else:
        advice = "Before you rely on a dimension, look for it in a build with another --seed."
    return Verdict(about.dim - marks.total(), marks["weak"], marks["twin"], advice)
