"""Each chart is a small figure of its own, so that the page can set them side by side or one below another."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from streamvec.config.units import MIB, format_bytes
from streamvec.store.bands import read_batches
from streamvec.store.file import open_file
from streamvec.system.arrays import Array
from streamvec.training.run.run import RunManifest

_GROUPS = 50
_CURVES = {  # each with its axis's name and unit
    "loss": ("loss", 1),
    "sparsity": ("zeros, %", 0.01),
    "words_per_second": ("million words a second", 1e6),
    "memory": ("MiB", MIB),
}
BLUE, RED, GREY = "#2166ac", "#b2182b", "#9aa3ad"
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
MISSING_GLYPH = "Glyph .* missing|Matplotlib currently does not support"  # how matplotlib's warnings begin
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
        groups = np.searchsorted(ends, np.arange(done, done + len(batch.words)), side="right")
        done += len(batch.words)
        np.add.at(histograms, (groups, np.diff(batch.rows.indptr)), 1)
        use += np.bincount(batch.rows.indices, minlength=dim)
    shares = histograms.cumsum(axis=1) / histograms.sum(axis=1, keepdims=True)
    sizes = np.array([(shares >= share).argmax(axis=1) for share in (0.1, 0.5, 0.9)])
    return NonzeroCounts((np.append(0, ends[:-1]) + 1 + ends) / 2, sizes, use / words)


@contextmanager
def drawing(width: float = 4.4, height: float = 2.8, **labels: Any) -> Iterator[tuple[Figure, Axes]]:
    with matplotlib.rc_context(STYLE):
        figure = Figure((width, height), layout="constrained")
        yield figure, figure.add_subplot(**labels)


def label(text: str) -> str:
    """Shorten `text` for a chart, and escape the characters that XML forbids."""
    text = "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text)
    return text if len(text) <= _LONGEST_LABEL else text[: _LONGEST_LABEL - 1] + "…"


def training(lines: Sequence[Mapping[str, float]], run: RunManifest) -> dict[str, Figure]:
    """The curves, by their keys in the metrics. The axis covers the whole run, even if it is unfinished."""
    epochs, figures = run.epochs, {}
    rotation = epochs * run.config.dense_start
    for key, (name, unit) in _CURVES.items():
        points = [(epochs * line["progress"], line[key] / unit) for line in lines if key in line]
        if not points:
            continue
        with drawing(xlabel="epochs", ylabel=name, xlim=(0, epochs)) as (figures[key], axes):
            axes.plot(*zip(*points, strict=True), color=BLUE, marker="." if len(points) < 50 else "", clip_on=False)
            axes.xaxis.set_major_locator(MaxNLocator(integer=True))
            axes.yaxis.set_major_formatter("{x:,g}")
            axes.grid(axis="x", color=GREY, alpha=0.4)
            if key != "loss":
                axes.set_ylim(0, 100 if key == "sparsity" else 1.1 * axes.get_ylim()[1])
            if rotation:
                axes.axvline(rotation, color=RED, linestyle="--", linewidth=1)
                axes.text(rotation, 1.02, "rotation", color=RED, ha="center", transform=axes.get_xaxis_transform())
    return figures


def by_frequency(nonzeros: NonzeroCounts) -> Figure:
    low, middle, high = nonzeros.sizes
    with drawing(xlabel="rank by frequency", ylabel="non-zeros", xscale="log") as (figure, axes):
        axes.fill_between(nonzeros.ranks, low, high, color=BLUE, alpha=0.2, linewidth=0)
        axes.plot(nonzeros.ranks, middle, color=BLUE, marker="." if len(middle) < 5 else "")
        axes.xaxis.set_major_formatter("{x:,.0f}")
        axes.xaxis.set_minor_formatter("")
        axes.set_ylim(0, 1.1 * max(high.max(), 1))
    return figure


def use_of_dimensions(nonzeros: NonzeroCounts) -> Figure:
    with drawing(xlabel="dimensions, most used first", ylabel="words that use it") as (figure, axes):
        shares, widths = np.unique(nonzeros.use.round(4), return_counts=True)
        axes.stairs(shares[::-1], np.append(0, widths[::-1].cumsum()), fill=True, color=BLUE)
        axes.yaxis.set_major_formatter(PercentFormatter(1))
        axes.xaxis.set_major_locator(MaxNLocator(6, integer=True))
        axes.set_xlim(0, len(nonzeros.use))
    return figure


def retrieval(curves: Mapping[str, Mapping[str, Any]]) -> Figure:
    with drawing(xlabel="recall", ylabel="precision", xlim=(0, 1)) as (figure, axes):
        lines = [axes.plot(curve["recall"], curve["precision"])[0] for curve in curves.values()]
        axes.legend(lines, [f"{label(name)}: area {curve['area']:.1f}" for name, curve in curves.items()])
        axes.set_ylim(bottom=0)
    return figure


def footprint(sizes: Mapping[str, Any]) -> Figure:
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
            axes.bar_label(bars, list(map(format_bytes, values)), padding=3)
        axes.set_yticks(range(len(measured)), [names[key] for key in measured])
        axes.set(xticks=[], xmargin=0.2, ylim=(len(measured) - 0.5, -0.5))
        axes.spines["bottom"].set_visible(False)
        figure.legend(loc="outside upper center", ncols=2)
    return figure
