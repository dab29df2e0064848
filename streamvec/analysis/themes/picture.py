"""The picture of `--plot`: a small panel for each theme, as wide as the text of a printed page."""

import textwrap
import warnings
from collections.abc import Sequence
from datetime import datetime
from pathlib import Path
from typing import IO, Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter, date2num
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties, findfont, fontManager, get_font
from matplotlib.ticker import MaxNLocator

from streamvec.analysis.report.charts import BLUE, GREY, MISSING_GLYPH, STYLE, label
from streamvec.analysis.themes.groups import Group
from streamvec.errors import require
from streamvec.events import Listener, Notice

Result = dict[str, Any]

_WIDTH = 7.2  # inches
_MOST_ROWS = 45  # groups that are drawn as dots
_MOST_ASIDE = 3  # groups that are drawn beside an axis, such as that of missing values
_TITLE = 34  # characters on a line, in one of three columns
_DARK_GREY = "#5f6871"
_STYLE: dict[Any, Any] = STYLE | {"font.size": 8, "axes.titlesize": 8, "axes.titlelocation": "left", "pdf.fonttype": 42}
_STYLE |= {"xtick.labelsize": 7, "ytick.labelsize": 7, "xtick.color": _DARK_GREY, "ytick.color": _DARK_GREY}
_STYLE |= {"xtick.labelcolor": "black", "ytick.labelcolor": "black"}


def format_of(plot: Path) -> str:
    suffix = plot.suffix.lower()
    require(
        suffix in (".png", ".svg", ".pdf"), f"A picture's name must end with .png, .svg or .pdf, not as {plot} does."
    )
    return suffix[1:]


def draw(
    file: IO[bytes], format: str, results: Sequence[Result], groups: Sequence[Group], by: str | None, progress: Listener
) -> None:
    names = [label(by or ""), *(_name(result, 5) for result in results), *map(_group_name, groups)]
    families, missing = _fonts_for(set(" ".join(names)))
    if missing and format != "svg":
        advice = "Install one, such as Noto, and delete matplotlib's cache. Or draw an .svg, which any browser shows."
        progress(Notice(f"The picture has boxes for letters that no font has, such as {min(missing)}. {advice}", True))
    with matplotlib.rc_context(_STYLE | {"font.family": families}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", MISSING_GLYPH)
        figure = _bars(results) if by is None else _panels(results, groups, label(by))
        figure.savefig(file, format=format, dpi=min(200, 30_000 / figure.get_figheight()))


def _fonts_for(characters: set[str]) -> tuple[list[str], set[str]]:
    """The default font and those installed ones that have characters which it lacks, and what none of them has."""
    regular = (font for font in fontManager.ttflist if (font.style, font.weight) == ("normal", 400))
    installed = {font.name: font.fname for font in regular if not font.name.startswith("Last Resort")}
    families = []
    for family, path in [("sans-serif", findfont(FontProperties())), *sorted(installed.items())]:
        font = get_font(path)
        found = {each for each in characters if font.get_char_index(ord(each))}
        if found:
            families.append(family)
            characters = characters - found
        if not characters:
            break
    return families, characters


def _name(result: Result, words: int) -> str:
    return label(result["name"]) if result["name"] else ", ".join(map(label, result["words"][:words]))


def _bars(results: Sequence[Result]) -> Figure:
    figure = Figure((_WIDTH, 0.7 + 0.2 * len(results)), layout="constrained")
    axes = figure.add_subplot(xlabel="mean share of a document, %", ylim=(len(results) - 0.4, -0.6))
    rows = range(len(results))
    axes.barh(rows, [100 * result["share"] for result in results], 0.65, color=BLUE)
    axes.set_yticks(rows, [textwrap.shorten(_name(result, 5), 60, placeholder="…") for result in results], size=8)
    axes.tick_params(axis="y", length=0)
    return figure


def _panels(results: Sequence[Result], groups: Sequence[Group], by: str) -> Figure:
    filled = [number for number, group in enumerate(groups) if group.size]
    on_axis = [number for number in filled if groups[number].position is not None]
    is_ordered = len(on_axis) > 1
    dots = [number for number in filled if not is_ordered or number not in on_axis]
    largest = sorted(dots, key=lambda number: -groups[number].size)[: _MOST_ASIDE if is_ordered else _MOST_ROWS]
    dots = sorted(largest)

    columns = {1: 1, 2: 2, 4: 2}.get(len(results), 3 if len(results) in (3, 5, 6, 9) else 4)
    rows = -(-len(results) // columns)
    height = 1.55 if is_ordered else 0.65 + 0.135 * len(dots)
    figure = Figure((_WIDTH, 0.5 + rows * height), layout="constrained")
    grid = figure.subplots(rows, columns, squeeze=False, sharey=not is_ordered).ravel()
    is_cut = False
    for axes, result in zip(grid, results, strict=False):
        colour = BLUE if result["beyond_chance"] else _DARK_GREY
        values = 100 * np.array([[group[key] for group in result["groups"]] for key in ("share", "low", "high")])
        values[1:, [group.size < 2 for group in groups]] = np.nan  # one document gives no interval
        # The wide interval of a tiny group may run off the panel, or it would flatten all the rest.
        shown = values[:, on_axis * is_ordered + dots]
        limit = 1.05 * min(np.nanmax(shown), 1.6 * shown[0].max()) or 1
        is_cut |= bool(np.nanmax(shown) > limit)
        if is_ordered:
            _line(axes, [groups[number] for number in on_axis], values[:, on_axis], colour, limit)
            _aside(axes, [groups[number] for number in dots], values[:, dots], colour)
        else:
            _dots(axes, [groups[number] for number in dots], values[:, dots], colour, limit)
        width = _TITLE * 3 // columns - 6 * (not is_ordered)
        axes.set_title(textwrap.fill(_name(result, 4), width, max_lines=2, placeholder="", break_on_hyphens=False))
    for axes in grid[len(results) :]:
        axes.remove()

    caption = f"Mean share of a document in %, by {by}, with 95% intervals."
    if is_cut:
        caption += " One that reaches a panel's edge goes on beyond it."
    if not all(result["beyond_chance"] for result in results):
        caption += " Grey themes differ no more than by chance."
    left_out = len(filled) - len(dots) - len(on_axis) * is_ordered
    figure.supxlabel(caption + f" Smaller groups left out: {left_out:,}." * bool(left_out), size=8, wrap=True)
    return figure


def _group_name(group: Group) -> str:
    return "no value" if group.label is None else label(group.label)


def _line(axes: Axes, groups: Sequence[Group], values: Any, colour: str, limit: float) -> None:
    positions: Any = [group.position for group in groups]
    if isinstance(positions[0], datetime):
        positions = date2num(positions)  # type: ignore[no-untyped-call]
        locator = AutoDateLocator(minticks=2, maxticks=5)  # type: ignore[no-untyped-call]
        axes.xaxis.set_major_locator(locator)
        axes.xaxis.set_major_formatter(ConciseDateFormatter(locator))  # type: ignore[no-untyped-call]
    else:
        axes.xaxis.set_major_locator(MaxNLocator(4, steps=[1, 2, 5, 10], integer=np.ptp(positions) >= 1))
        axes.ticklabel_format(axis="x", useOffset=False)
    axes.fill_between(positions, values[1], values[2], color=colour, alpha=0.2, linewidth=0)
    axes.plot(positions, values[0], color=colour, linewidth=1.2, marker="o", markersize=2)
    axes.yaxis.set_major_locator(MaxNLocator(4, steps=[1, 2, 5, 10]))
    axes.set_ylim(0, limit)


def _aside(axes: Axes, groups: Sequence[Group], values: Any, colour: str) -> None:
    """Draw the groups that have no place on the axis to the right of it."""
    if not groups:
        return
    side = axes.inset_axes((1.03, 0, 0.09 * len(groups), 1), sharey=axes, xlim=(-0.5, len(groups) - 0.5))
    side.vlines(range(len(groups)), values[1], values[2], color=colour, linewidth=1)
    side.plot(values[0], "o", color=colour, markersize=3)
    side.set_xticks(range(len(groups)), list(map(_group_name, groups)), rotation=90, size=6)
    side.spines["left"].set_visible(False)
    side.yaxis.set_visible(False)


def _dots(axes: Axes, groups: Sequence[Group], values: Any, colour: str, limit: float) -> None:
    rows = range(len(groups))
    axes.hlines(rows, values[1], values[2], color=colour, linewidth=1)
    axes.plot(values[0], rows, "o", color=colour, markersize=3, clip_on=False)
    axes.set_yticks(rows, [f"{_group_name(group)} ({group.documents:,})" for group in groups])
    axes.tick_params(axis="y", length=0)
    axes.grid(axis="y", color=GREY, alpha=0.25, linewidth=0.5)
    axes.xaxis.set_major_locator(MaxNLocator(4, steps=[1, 2, 5, 10]))
    axes.set(xlim=(0, limit), ylim=(len(groups) - 0.4, -0.6))
