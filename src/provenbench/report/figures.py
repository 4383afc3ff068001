"""Draws charts with seaborn."""

import math
import textwrap
import warnings
from collections.abc import Sequence
from typing import Any

import matplotlib
import matplotlib.ticker
import pandas as pd
import seaborn as sns
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from provenbench.analysis.rows import Row
from provenbench.disk import replacing, write_whole
from provenbench.layout import Results
from provenbench.report.charts import FORMATS, Chart
from provenbench.report.footers import WEAK, claims, is_weak
from provenbench.report.numbers import rounded
from provenbench.study.cases import RIVAL_AXIS

# A name with dollar signs is not mathematics; fixed ids and no date make the files repeatable.
_STYLE: Any = {"text.parse_math": False, "svg.hashsalt": "provenbench", "font.size": 9}


def draw_all(charts: Sequence[Chart], results: Results) -> None:
    style = sns.axes_style("whitegrid") | _STYLE
    with matplotlib.rc_context(style), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        for chart in charts:
            figure = draw(chart)
            for suffix, path in zip(FORMATS, chart.paths(results), strict=True):
                undated = {"Date": None} if suffix == "svg" else None
                with replacing(path) as partial:
                    figure.savefig(partial, format=suffix, dpi=130, metadata=undated)
                write_whole(results.made_from(path), chart.digest)


def draw(chart: Chart) -> Figure:
    rows = chart.rows
    measured = [row for row in rows if row["median"] is not None]
    units = {row["throughput_unit"] for row in measured}
    by_throughput = len(units) == 1 and None not in units
    unit, better = (
        (units.pop(), "higher") if by_throughput else (rows[0]["unit"], rows[0]["better"])
    )
    series = RIVAL_AXIS if len({row.get(RIVAL_AXIS) for row in rows}) > 1 else "target"
    names = list(dict.fromkeys(row[series] for row in rows))
    colours = dict(zip(names, sns.color_palette("colorblind", len(names)), strict=True))

    across = 2 if len(chart.panels) == 4 else min(3, len(chart.panels))
    down = math.ceil(len(chart.panels) / across)
    width = max(8, 4.4 * across)
    footer = ["Median of the processes' medians, with its 95% interval. Panels differ in scale."]
    footer += [WEAK] * any(map(is_weak, rows)) + claims(rows)
    footer = [part for line in footer for part in textwrap.wrap(line, int(width * 16))]
    footer_height = 0.15 * len(footer) + 0.15
    bars = max(map(len, chart.panels.values()))
    height = down * (0.85 + 0.24 * bars) + 0.45 + footer_height

    figure = Figure((width, height))
    share = footer_height / height
    figure.set_layout_engine("constrained", rect=(0, share, 1, 1 - share))
    figure.suptitle(f"{_short(chart.title, 60)} ({better} is better)", size=12, weight="bold")
    figure.text(0.1 / width, 0.08 / height, "\n".join(footer), size=7.5, color="0.3", va="bottom")
    for index, (title, panel) in enumerate(chart.panels.items()):
        axes = figure.add_subplot(down, across, index + 1)
        _draw_panel(axes, panel, [colours[row[series]] for row in panel.values()], by_throughput)
        axes.set_title(textwrap.fill(title, 48, max_lines=2), size=9, loc="left")
        axes.set(xlabel=unit, ylabel="")
    return figure


def _extent(row: Row, by_throughput: bool) -> list[float]:
    """The bar's end, then its interval's."""
    if row["median"] is None:
        return [math.nan] * 3
    values = [row["median"] if row[n] is None else row[n] for n in ("median", "ci_low", "ci_high")]
    if by_throughput:
        return [row["throughput"] * row["median"] / values[index] for index in (0, 2, 1)]
    return values


def _draw_panel(axes: Axes, bars: dict[str, Row], colours: list[Any], by_throughput: bool) -> None:
    extents = [_extent(row, by_throughput) for row in bars.values()]
    table = pd.DataFrame(extents, columns=["value", "low", "high"]).assign(bar=list(bars))
    sns.barplot(
        table, x="value", y="bar", hue="bar", palette=colours, legend=False, errorbar=None, ax=axes
    )
    axes.hlines(table.index, table.low, table.high, color="0.1", linewidth=1.2)
    for place, (row, (value, _, high)) in enumerate(zip(bars.values(), extents, strict=True)):
        missing = row["median"] is None
        text = row["status"] if missing else rounded(value)
        text += " (unverified)" * (row["status"] == "unverified")
        at = (0 if missing else high, place)
        axes.annotate(text, at, (4, 0), textcoords="offset points", va="center", size=8)
    axes.set_yticks(range(len(bars)), [_short(label, 40) for label in bars])
    axes.set_ylim(len(bars) - 0.5, -0.5)
    if table.high.max() > 0:
        unverified = any(row["status"] == "unverified" for row in bars.values())
        axes.set_xlim(min(0, table.low.min()), (1.6 if unverified else 1.2) * table.high.max())
    axes.xaxis.set_major_locator(matplotlib.ticker.MaxNLocator(4))
    axes.grid(axis="y", visible=False)


def _short(text: str, most: int) -> str:
    return text if len(text) <= most else f"{text[: most // 2 - 1]}…{text[-most // 2 :]}"
