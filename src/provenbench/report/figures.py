"""Draws charts."""

import contextlib
import dataclasses
import math
import textwrap
import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import matplotlib
import matplotlib.style
import matplotlib.ticker
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from provenbench.files.disk import replacing
from provenbench.model.numerals import rounded
from provenbench.report.chart import Chart, Panel
from provenbench.report.charts import pages_of
from provenbench.report.footers import WEAK, claims, is_weak, tuning
from provenbench.study.cases import COMPARATOR_AXIS

# A name with dollar signs is not mathematics; fixed ids and no date make the files repeatable.
_STYLE: Any = {"text.parse_math": False, "svg.hashsalt": "provenbench", "font.size": 9}
_COLOURS = matplotlib.color_sequences["petroff10"]  # made for colour blindness
_MARKERS = "os^Dv<>PXh"


@contextlib.contextmanager
def _style() -> Iterator[None]:
    with matplotlib.style.context(["seaborn-v0_8-whitegrid", _STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        yield


def save(chart: Chart, paths: Sequence[Path]) -> None:
    with _style():
        figure = draw(chart)
        for path in paths:
            with replacing(path) as partial:
                figure.savefig(partial, format=path.suffix[1:], dpi=130)


def write_pdf(charts: Sequence[Chart], title: str, path: Path) -> None:
    from matplotlib.backends.backend_pdf import PdfPages

    about = {"Title": title, "CreationDate": None}
    with _style(), replacing(path) as partial, PdfPages(partial, metadata=about) as pdf:
        for page in (page for chart in charts for page in pages_of(chart)):
            pdf.savefig(draw(page))
        if not charts:
            figure = Figure((8, 2))
            figure.text(0.05, 0.5, f"{title}: no result has a figure.")
            pdf.savefig(figure)


def draw(chart: Chart) -> Figure:
    rows = chart.rows
    across = min(chart.across or (2 if len(chart.panels) == 4 else 3), len(chart.panels))
    down = math.ceil(len(chart.panels) / across)
    lined = [panel for title, panel in chart.panels.items() if chart.axes_of(title)[0]]
    labels = list(
        dict.fromkeys(label for panel in lined or chart.panels.values() for label in panel)
    )
    width = max(8, (3.4 + 0.06 * min(48, max(map(len, labels)))) * across)
    footer = ["Median of the processes' medians, with its 95% interval. Panels differ in scale."]
    footer += ["Imported rows: as their source gives them."] * any(r["reported"] for r in rows)
    footer += [WEAK] * any(map(is_weak, rows)) + [chart.note, *tuning(rows), *claims(rows)]
    footer = [part for line in footer for part in textwrap.wrap(line, int(width * 16))]
    footer_height = 0.15 * len(footer) + 0.15
    panel_height = max(
        3 if lined else 0, 0.85 + (0.15 if lined else 0.24) * max(map(len, chart.panels.values()))
    )
    height = down * panel_height + 0.45 + footer_height

    figure = Figure((width, height))
    share = footer_height / height
    figure.set_layout_engine("constrained", rect=(0, share, 1, 1 - share))
    direction = f" ({chart.better} is better)" * bool(chart.better)
    figure.suptitle(f"{_short(chart.title, 60)}{direction}", size=12, weight="bold")
    figure.text(0.1 / width, 0.08 / height, "\n".join(footer), size=7.5, color="0.3", va="bottom")
    for index, (title, panel) in enumerate(chart.panels.items()):
        axes = figure.add_subplot(down, across, index + 1)
        along, unit = chart.axes_of(title)
        own = dataclasses.replace(chart, along=along, unit=unit)
        if along:
            _draw_lines(axes, own, panel, labels)
        else:
            _draw_bars(axes, own, panel)
        axes.set_title(
            textwrap.fill(title, 110 if across == 1 else 48, max_lines=2), size=9, loc="left"
        )
    return figure


def _extents(chart: Chart, rows: Sequence[dict[str, Any]]) -> Any:
    """The figures, their lower ends and their upper ends."""
    return np.array([chart.extent(row) or [math.nan] * 3 for row in rows], float).T


def _colour(index: int) -> Any:
    return _COLOURS[index % len(_COLOURS)]


def _draw_lines(axes: Axes, chart: Chart, panel: Panel, labels: list[str]) -> None:
    along = str(chart.along)
    for label, rows in panel.items():
        sizes, index = [row[along] for row in rows], labels.index(label)
        values, lows, highs = _extents(chart, rows)
        failed = sum(row["median"] is None for row in rows)
        label += " (unverified)" * any(row["status"] == "unverified" for row in rows)
        label += f" ({failed} with no figure)" * bool(failed)
        style = "-" if rows[0]["evidence"] == "current" else ":"
        marker = _MARKERS[index % len(_MARKERS)] if len(rows) <= 60 else ""
        axes.plot(sizes, values, marker + style, color=_colour(index), ms=3.5, label=f" {label}")
        axes.fill_between(sizes, lows, highs, color=_colour(index), alpha=0.2, lw=0)
    sizes = [row[along] for rows in panel.values() for row in rows]
    if min(sizes) > 0 and max(sizes) > 50 * min(sizes):
        axes.set_xscale("log")
        axes.xaxis.set_major_formatter("{x:g}")
        axes.xaxis.set_minor_formatter(matplotlib.ticker.NullFormatter())
    axes.set(xlabel=along, ylabel=chart.unit, ylim=(min(0, axes.dataLim.ymin), None))
    axes.legend(fontsize=7.5, frameon=False)


def _draw_bars(axes: Axes, chart: Chart, panel: Panel) -> None:
    every, rows = chart.rows, [rows[0] for rows in panel.values()]
    series = COMPARATOR_AXIS if len({row.get(COMPARATOR_AXIS) for row in every}) > 1 else "target"
    names = list(dict.fromkeys(row.get(series) for row in every))
    values, lows, highs = _extents(chart, rows)
    colours = [_colour(names.index(row.get(series))) for row in rows]
    axes.barh(range(len(rows)), np.nan_to_num(values), color=colours)
    axes.hlines(range(len(rows)), lows, highs, color="0.1", linewidth=1.2)
    for place, (row, value, high) in enumerate(zip(rows, values, highs, strict=True)):
        missing = row["median"] is None
        text = row["status"] if missing else rounded(value)
        text += " (unverified)" * (row["status"] == "unverified")
        at = (0 if missing else high, place)
        axes.annotate(text, at, (4, 0), textcoords="offset points", va="center", size=8)
        if row["evidence"] != "current" and not missing:
            axes.barh(place, value, fill=False, hatch="///", edgecolor="white", linewidth=0)
    axes.set_yticks(range(len(panel)), [_short(label, 48) for label in panel])
    axes.set(xlabel=chart.unit, ylabel="", ylim=(len(panel) - 0.5, -0.5))
    if (highest := np.nan_to_num(highs).max()) > 0:
        unverified = any(row["status"] == "unverified" for row in rows)
        axes.set_xlim(min(0, np.nanmin(lows)), (1.6 if unverified else 1.2) * highest)
    axes.xaxis.set_major_locator(matplotlib.ticker.MaxNLocator(4))
    axes.grid(axis="y", visible=False)


def _short(text: str, most: int) -> str:
    return text if len(text) <= most else f"{text[: most // 2 - 1]}…{text[-most // 2 :]}"
