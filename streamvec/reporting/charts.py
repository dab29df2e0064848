"""Each chart is a small figure of its own, so that the page can set them side by side or one below another."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, PercentFormatter

from streamvec.files.arrays import Array
from streamvec.options.units import MIB, format_size
from streamvec.store.bands import read_batches
from streamvec.store.file import open_file

_GROUPS = 50
BLUE, GREY = "#2166ac", "#9aa3ad"
STYLE: dict[Any, Any] = {
    "font.size": 10,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": GREY,
    "legend.frameon": False,
    "text.parse_math": False,  # a word may hold dollar signs
    "text.usetex": False,
    "svg.fonttype": "none",  # the browser has fonts for every script
}
_LONGEST_LABEL = 24


class NonzeroCounts(NamedTuple):
    ranks: Array  # the middle of each group of words, counted from 1
    sizes: Array  # the 10th, 50th and 90th percentile of the number of non-zeros, in each group
    use: Array  # the share of all words that are not zero in each dimension


def count_nonzeros(store: Path) -> NonzeroCounts:
    file = open_file(store)
    words, dim, done = file.manifest.words, file.manifest.dim, 0
    ends = np.unique(np.geomspace(min(10, words), words, _GROUPS).round().astype(np.int64))
    histograms, use = np.zeros((len(ends), dim + 1), np.int64), np.zeros(dim, np.int64)
    for batch in read_batches(file):
        groups = np.searchsorted(ends, np.arange(done, done := done + len(batch.words)), side="right")
        np.add.at(histograms, (groups, np.diff(batch.rows.indptr)), 1)
        use += np.bincount(batch.rows.indices, minlength=dim)
    shares = histograms.cumsum(axis=1) / histograms.sum(axis=1, keepdims=True)
    sizes = np.array([(shares >= share).argmax(axis=1) for share in (0.1, 0.5, 0.9)])
    return NonzeroCounts((np.append(0, ends[:-1]) + 1 + ends) / 2, sizes, use / words)


class Chart(NamedTuple):
    caption: str
    figure: Figure


@contextmanager
def drawing(width: float = 4.4, height: float = 2.8, **labels: Any) -> Iterator[tuple[Figure, Axes]]:
    with matplotlib.rc_context(STYLE):
        figure = Figure((width, height), layout="constrained")
        yield figure, figure.add_subplot(**labels)


def label(text: str) -> str:
    """Shorten `text` for a chart, and escape the characters that XML forbids."""
    text = "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text)
    return text if len(text) <= _LONGEST_LABEL else text[: _LONGEST_LABEL - 1] + "…"


def training(lines: Sequence[Mapping[str, float]]) -> list[Chart]:
    def curve(caption: str, key: str, unit: float = 1, ticks: Any = None, **limits: float) -> Iterator[Chart]:
        # The line after a checkpoint has trained nothing.
        if points := [(line["progress"], line[key] / unit) for line in lines if key in line and line["predictions"]]:
            with drawing(xlabel="of the run", xlim=(0, points[-1][0])) as (figure, axes):
                axes.plot(*zip(*points, strict=True), color=BLUE, marker="." if len(points) < 50 else "", clip_on=False)
                axes.xaxis.set_major_formatter(PercentFormatter(1))
                axes.yaxis.set_major_formatter(ticks or "{x:,g}")
                axes.set_ylim(limits.get("bottom"), limits.get("top") or 1.1 * axes.get_ylim()[1] if limits else None)
            yield Chart(caption, figure)

    return [
        *curve("Loss of a prediction", "loss"),
        *curve("Zeros while training", "sparsity", ticks=PercentFormatter(1), bottom=0, top=1),
        *curve("Words a second", "words_per_second", ticks=EngFormatter(sep=""), bottom=0),
        *curve("Memory, in MiB", "memory", MIB, bottom=0),
    ]


def by_frequency(nonzeros: NonzeroCounts) -> Chart:
    low, middle, high = nonzeros.sizes
    with drawing(xlabel="rank by frequency", ylabel="non-zeros", xscale="log") as (figure, axes):
        axes.fill_between(nonzeros.ranks, low, high, color=BLUE, alpha=0.2, linewidth=0)
        axes.plot(nonzeros.ranks, middle, color=BLUE, marker="." if len(middle) < 5 else "")
        axes.xaxis.set_major_formatter(EngFormatter(sep=""))
        axes.xaxis.set_minor_formatter("")
        axes.set_ylim(0, 1.1 * max(high.max(), 1))
    return Chart("Non-zeros by word frequency: the median, and the middle 80% of words", figure)


def use_of_dimensions(nonzeros: NonzeroCounts) -> Chart:
    with drawing(xlabel="dimensions, most used first", ylabel="of all words") as (figure, axes):
        shares, widths = np.unique(nonzeros.use.round(4), return_counts=True)
        axes.stairs(shares[::-1], np.append(0, widths[::-1].cumsum()), fill=True, color=BLUE)
        axes.yaxis.set_major_formatter(PercentFormatter(1))
        axes.set_xlim(0, len(nonzeros.use))
    return Chart(f"The use of each dimension. Unused: {np.sum(nonzeros.use == 0):,}", figure)


def heat_map(words: Sequence[str], codes: Array) -> Chart:
    """Draw the words' vectors, with the dimensions grouped by the word that is strongest in them."""
    codes = codes / np.maximum(np.abs(codes).max(axis=1, keepdims=True), np.finfo(np.float32).tiny)
    peaks, owners = np.abs(codes).max(axis=0), np.abs(codes).argmax(axis=0)
    order = np.lexsort((-peaks, owners, peaks == 0))[: max(used := int(np.count_nonzero(peaks)), 1)]
    below = f"the {used:,} of {len(peaks):,} dimensions that these words use, grouped by their strongest word"
    with drawing(10, 0.9 + 0.24 * len(words), xlabel=below, xticks=[]) as (figure, axes):
        axes.imshow(codes[:, order], cmap="bwr_r", vmin=-1, vmax=1, aspect="auto", interpolation="none")
        axes.set_yticks(range(len(words)), list(map(label, words)))
        axes.tick_params(axis="y", length=0)
        axes.spines[:].set_visible(True)
    return Chart("Zeros are white, positive values blue and negative ones red. Each word has its own scale.", figure)


def retrieval(curves: Mapping[str, Mapping[str, Any]]) -> Chart:
    with drawing(xlabel="recall", ylabel="precision", xlim=(0, 1)) as (figure, axes):
        lines = [axes.plot(curve["recall"], curve["precision"])[0] for curve in curves.values()]
        axes.legend(lines, [f"{label(name)}: area {curve['area']:.1f}" for name, curve in curves.items()])
        axes.set_ylim(bottom=0)
    return Chart("Finding the words that are rated as related, among those of a set", figure)


def footprint(sizes: Mapping[str, Any]) -> Chart:
    names = {
        "disk_bytes": "disk",
        "peak_bytes": "memory after\na lookup",
        "similar_peak_bytes": "memory after\nsimilar",
    }
    measured = [key for key in names if sizes["dense"][key]]
    with drawing() as (figure, axes):
        for shift, way, name, colour in ((-0.2, "store", "store", BLUE), (0.2, "dense", "dense float32", GREY)):
            values = [sizes[way][key] for key in measured]
            bars = axes.barh(np.arange(len(measured)) + shift, values, 0.38, color=colour, label=name)
            axes.bar_label(bars, list(map(format_size, values)), padding=3)
        axes.set_yticks(range(len(measured)), [names[key] for key in measured])
        axes.set(xticks=[], xmargin=0.2, ylim=(len(measured) - 0.5, -0.5))
        axes.spines["bottom"].set_visible(False)
        figure.legend(loc="outside upper center", ncols=2)
    return Chart("The store beside the same vectors held dense", figure)
