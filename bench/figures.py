"""The pictures of the benchmarks."""

from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

import streamvec
from streamvec.analysis.report.browser import example_words
from streamvec.analysis.report.charts import BLUE, GREY, drawing, label

WORDS = "violin piano opera jaguar tiger ferrari mercury saturn copper apple intel peach"
_SHOWN_DIMS = 6


def save(figure: Figure, path: Path) -> None:
    figure.savefig(path, dpi=130, metadata={"Software": None})


def _known(store: streamvec.Store, words: list[str]) -> list[str]:
    return [word for word in words if word in store] or example_words(store)


def top_words(path: Path) -> list[str]:
    """Of the first few dimensions, so that nothing is picked by eye."""
    with streamvec.open(path) as store:
        return [" ".join(word for word, _ in store.top_words(dim, 5)) for dim in range(_SHOWN_DIMS)]


def sparsity(rows: list[dict[str, Any]], dense: dict[str, Any], path: Path) -> None:
    with drawing(6, 3.2, xlabel="zeros", ylabel="analogies right, %") as (figure, axes):
        for name, colour in (("Google", BLUE), ("MSR", "#d6604d")):
            axes.plot(*([row[key] for row in rows] for key in ("zeros", name)), "o-", color=colour, label=name)
            axes.axhline(dense[name], color=colour, linestyle=":", label=f"{name}, dense CBOW")
        axes.xaxis.set_major_formatter(PercentFormatter(decimals=0))
        axes.legend()
        save(figure, path)


def retrieval(curves: dict[str, Any], path: Path) -> None:
    with drawing(8, 3.8, xlabel="recall", ylabel="precision", xlim=(0, 1)) as (figure, axes):
        for name, curve in curves.items():
            if curve:
                line = "-" if "SPVEC" in name else "--"
                axes.plot(curve["recall"], curve["precision"], line, label=name.replace("`", ""), linewidth=1.2)
        figure.legend(loc="outside right center")
        save(figure, path)


def codes(store_path: Path, words: list[str], path: Path) -> None:
    """The words' vectors, each on its own scale, with the dimensions grouped by the word that is strongest in them."""
    with streamvec.open(store_path) as store:
        codes = store.matrix(words := _known(store, words)).toarray()
    codes = codes / np.maximum(np.abs(codes).max(axis=1, keepdims=True), np.finfo(np.float32).tiny)
    peaks, owners = np.abs(codes).max(axis=0), np.abs(codes).argmax(axis=0)
    order = np.lexsort((-peaks, owners, peaks == 0))[: max(used := int(np.count_nonzero(peaks)), 1)]
    below = f"the {used:,} of {len(peaks):,} dimensions that these words use, grouped by their strongest word"
    with drawing(10, 0.9 + 0.24 * len(words), xlabel=below, xticks=[]) as (figure, axes):
        axes.imshow(codes[:, order], cmap="bwr_r", vmin=-1, vmax=1, aspect="auto", interpolation="none")
        axes.set_yticks(range(len(words)), list(map(label, words)))
        axes.tick_params(axis="y", length=0)
        axes.spines[:].set_visible(True)
        save(figure, path)


def dimensions(store_path: Path, words: list[str], path: Path) -> None:
    """Each word's two strongest dimensions, named by their top words."""
    with streamvec.open(store_path) as store:
        vectors = store.matrix(words := _known(store, words)).toarray()
        dims = list(dict.fromkeys(np.argsort(-vectors, axis=1)[:, :2].ravel().tolist()))
        names = [f"{', '.join(label(word) for word, _ in store.top_words(dim, 4))}  {dim:>3}" for dim in dims]
    shares = vectors / np.maximum(vectors.max(axis=1, keepdims=True), 1e-30)
    with drawing(4.2 + 0.36 * len(words), 0.9 + 0.26 * len(dims)) as (figure, axes):
        axes.pcolormesh(np.ma.masked_equal(shares[:, dims].T, 0), cmap="Blues", vmin=0, vmax=1, edgecolor="white")
        axes.set_xticks(
            np.arange(len(words)) + 0.5, list(map(label, words)), rotation=45, ha="left", rotation_mode="anchor"
        )
        axes.set_yticks(np.arange(len(dims)) + 0.5, names)
        axes.tick_params(length=0, labeltop=True, labelbottom=False)
        axes.spines[:].set(visible=True, color=GREY)
        axes.invert_yaxis()
        save(figure, path)


def memory(ways: dict[str, dict[str, float]], title: str, path: Path) -> None:
    """The first way is ours."""
    panels = {"disk_bytes": "on disk", "peak_bytes": "memory after a lookup", "similar_peak_bytes": "after a search"}
    with drawing(8.4, 2.1) as (figure, unused):
        unused.remove()
        for axes, (key, name) in zip(figure.subplots(1, 3, sharex=True, sharey=True), panels.items(), strict=True):
            sizes = {way: row[key] / 1e6 for way, row in ways.items() if key in row}
            bars = axes.barh(list(sizes), list(sizes.values()), color=[BLUE] + [GREY] * len(sizes))
            axes.bar_label(bars, fmt="{:,.0f} MB", padding=3)
            axes.set(xticks=[], xmargin=0.3, ylim=(len(ways) - 0.5, -0.5))
            axes.set_title(name, loc="left", fontsize="medium")
            axes.tick_params(length=0)
            axes.spines["bottom"].set_visible(False)
        figure.suptitle(title)
        save(figure, path)
