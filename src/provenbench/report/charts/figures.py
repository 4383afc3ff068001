"""Draws charts with seaborn, as PNG, SVG and PDF. Nothing here computes a statistic."""

import contextlib
import functools
import io
import logging
import math
import textwrap
import warnings
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import matplotlib.style
import matplotlib.ticker
import pandas as pd
import seaborn as sns
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.typing import LineStyleType

from provenbench.files.disk import replacing
from provenbench.files.ownership import CREATOR, signed
from provenbench.report.charts.chart import Chart, Form, Mark, Panel, Scale, Series
from provenbench.report.charts.fonts import fonts_for

_METADATA: dict[str, dict[str, str | None]] = {
    "png": {"Software": CREATOR},
    "svg": {"Date": None},
    "pdf": {"Creator": CREATOR, "CreationDate": None},
}
_MARGIN_INCHES = 0.08
_MIN_BODY_INCHES = 1.2
"""The height that the panels keep, however small a size the config asks for."""
_TOO_SMALL = "%s: its `size` leaves no room for its labels; make it larger"
_STYLE = {
    "svg.hashsalt": "provenbench",  # fixed ids and no date make the files repeatable
    "font.size": 8.5,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "grid.color": "0.9",
}
_MARKERS = "os^Dv<>PXh"
_MOST_MARKERS = 60
_INK, _FAILED_COLOUR = "0.15", "#b3261e"
_POINTS = "offset points"
_CASE_GAP_BARS = 0.6
_WHISKER_Y, _NUMBER_Y = 0.3, -0.08
"""Offsets from a bar's middle, in bars. They keep its number clear of its whisker."""


@contextlib.contextmanager
def _style(charts: Sequence[Chart], name: str) -> Iterator[None]:
    text = "".join(chart.to_json() for chart in charts)
    with matplotlib.style.context(["seaborn-v0_8-whitegrid", _STYLE]), fonts_for(text, name):
        yield


def save(chart: Chart, paths: Sequence[Path]) -> None:
    """Draw a chart into each path, in the format of its suffix: PNG, SVG or PDF."""
    with _style([chart], str(paths[0])):
        figure = _laid_out(chart, str(paths[0]))
        for path in paths:
            suffix, dpi = path.suffix[1:], 300 if chart.inches else 130
            with replacing(path) as partial:
                figure.savefig(partial, format=suffix, dpi=dpi, metadata=_METADATA[suffix])
                if suffix == "svg":
                    partial.write_text(signed(partial.read_text("utf-8")), "utf-8")


def for_notebook(chart: Chart) -> Figure:
    """Draw a chart as a figure that shows in a notebook, without pyplot."""
    with _style([chart], chart.name):
        figure = _laid_out(chart, chart.name)
    vars(figure)["_repr_png_"] = functools.partial(_as_png, figure)
    return figure


def _as_png(figure: Figure) -> bytes:
    figure.savefig(file := io.BytesIO(), format="png")
    return file.getvalue()


def _laid_out(chart: Chart, name: str) -> Figure:
    """Draw a chart, and fix its layout. Each further run of that would move things a little."""
    figure = draw(chart)
    with warnings.catch_warnings(record=True) as raised:
        warnings.filterwarnings("always", "constrained_layout not applied")
        figure.draw_without_rendering()
    if raised and chart.inches:
        logging.getLogger("provenbench").warning(_TOO_SMALL, name)
    figure.set_layout_engine(None)
    return figure


def write_pdf(charts: Sequence[Chart], title: str, path: Path) -> None:
    """Draw each chart on a page of one PDF."""
    from matplotlib.backends.backend_pdf import PdfPages

    about = {"Title": title, **_METADATA["pdf"]}
    with _style(charts, str(path)), replacing(path) as file, PdfPages(file, metadata=about) as pdf:
        for chart in charts:
            pdf.savefig(draw(chart))
        if not charts:
            figure = Figure((8, 2))
            figure.text(0.05, 0.5, "No result has a figure.")
            pdf.savefig(figure)


def draw(chart: Chart) -> Figure:
    across = chart.across
    rows = [chart.panels[first : first + across] for first in range(0, len(chart.panels), across)]
    heights = [max(_panel_inches(panel)[1] for panel in row) for row in rows]
    widest = max(_panel_inches(panel)[0] for panel in chart.panels)
    width = chart.inches[0] if chart.inches else max(7, across * widest)
    figure = Figure((width, 1), dpi=130)
    inches, shrink = figure.dpi_scale_trans, 0.85 if width < 5 else 1

    def wrapped(lines: Iterable[str], points: float) -> list[str]:
        letters = int((width - 2 * _MARGIN_INCHES) * 72 / (0.56 * points))
        return [part for line in lines for part in textwrap.wrap(line, letters)]

    title, subtitle = wrapped([chart.title], 13 * shrink), wrapped([chart.subtitle], 8.5 * shrink)
    footer = wrapped(chart.footer, 6.5 * shrink)
    named = [s for s in chart.series if s.name and chart.has_legend]
    columns = max(1, int(width / (0.48 + 0.065 * max((len(s.name) for s in named), default=0))))
    tops = [_MARGIN_INCHES + 0.21 * shrink * len(title), 0.17 * shrink * len(subtitle)]
    head = sum(tops) + 0.18 * math.ceil(len(named) / columns)
    foot = 0.115 * shrink * len(footer) + _MARGIN_INCHES
    body = max(_MIN_BODY_INCHES, chart.inches[1] - head - foot) if chart.inches else sum(heights)
    height = head + body + foot

    figure.set_figheight(height)
    figure.set_layout_engine("constrained", rect=(0, foot / height, 1, body / height))
    for lines, top, style in (
        (title, height - _MARGIN_INCHES, {"size": 11.5 * shrink, "weight": "bold"}),
        (subtitle, height - tops[0], {"size": 8.5 * shrink, "color": "0.3"}),
        (footer, foot - _MARGIN_INCHES / 2, {"size": 6.5 * shrink, "color": "0.3"}),
    ):
        figure.text(_MARGIN_INCHES, top, "\n".join(lines), style, transform=inches, va="top")
    if named:
        handles = [_legend_handle(series, chart.panels[0].form) for series in named]
        legend = figure.legend(
            handles,
            [f" {series.name}" for series in named],  # or `_x` would be hidden
            loc="upper left",
            bbox_to_anchor=(_MARGIN_INCHES / width, 1 - sum(tops) / height),
            ncols=columns,
            fontsize=8 * shrink,
            **{"borderpad": 0, "borderaxespad": 0.2, "handletextpad": 0.2, "columnspacing": 1.2},
        )
        legend.set_in_layout(False)
    grid = figure.add_gridspec(len(rows), across, height_ratios=heights)
    for down, row in enumerate(rows):
        for right, panel in enumerate(row):
            axes = figure.add_subplot(grid[down, right])
            _draw_panel(axes, chart, panel, row, width / across)
    return figure


def _panel_inches(panel: Panel) -> tuple[float, float]:
    """Return the width and height that a panel needs."""
    if panel.form in ("bars", "dots"):
        longest = max(len(label) for _, label in panel.x.ticks)
        height = 0.75 + 0.21 * _lanes(panel)[-1] + 0.2 * bool(panel.title)
        return 3.2 + 0.065 * min(longest, 40), height
    return {"trend": (9, 4), "roofline": (8, 4.6)}.get(panel.form, (3.6, 2.9))


def _legend_handle(series: Series, form: Form) -> Artist:
    if form == "bars":
        return Patch(color=series.colour)
    marker = "" if form == "ranks" or series.marker is None else _marker(series)
    width = 0 if form in ("dots", "roofline") else 1.4
    dashes: LineStyleType = "--" if series.dashed else "-"
    return Line2D([], [], color=series.colour, marker=marker, ms=5, linestyle=dashes, lw=width)


def _draw_panel(
    axes: Axes, chart: Chart, panel: Panel, row: Sequence[Panel], inches: float
) -> None:
    """Draw a panel of a row. It leaves out the labels that the row's first panel has too."""
    numbers = dict.fromkeys(("value", "low", "high"), float)
    marks = pd.DataFrame(panel.marks, columns=Mark._fields).astype(numbers)
    is_repeat = panel is not row[0] and panel.form == row[0].form
    if panel.form in ("bars", "dots"):
        _draw_bars(axes, chart.series, panel, marks.assign(lane=_lanes(panel)))
        _set_scale(axes, axes.xaxis, panel.y)
        alike = [sibling for sibling in row if sibling.form == panel.form]
        axes.set_ylim(max(_lanes(sibling)[-1] for sibling in alike) + 0.7, -0.7)
        if is_repeat and (panel.x, _lanes(panel)) == (row[0].x, _lanes(row[0])):
            axes.set_ylabel("")
            axes.tick_params(labelleft=False)
    else:
        _draw_lines(axes, chart.series, panel, marks)
        _set_scale(axes, axes.xaxis, panel.x)
        _set_scale(axes, axes.yaxis, panel.y)
        _annotate(axes, panel)
        if is_repeat and panel.y == row[0].y:
            axes.set_ylabel("")
    if chart.reference:
        line = axes.axvline if panel.form == "dots" else axes.axhline
        line(chart.reference, color="0.5", linewidth=1, zorder=1.5)
    title = textwrap.fill(panel.title, max(12, int(inches * 11)), max_lines=2)
    axes.set_title(title, size=8.5, weight="bold", loc="left")


def _set_scale(axes: Axes, axis: Axis, scale: Scale) -> None:
    name = "x" if axis is axes.xaxis else "y"
    axes.set(**{f"{name}scale": "log" if scale.log else "linear"})
    axis.set_ticks([place for place, _ in scale.ticks], [_short(text) for _, text in scale.ticks])
    axis.set_minor_locator(matplotlib.ticker.NullLocator())
    axes.set(**{f"{name}lim": (scale.low, scale.high), f"{name}label": scale.label})


def _lanes(panel: Panel) -> list[float]:
    """Return how far down each mark's bar stands. The bars of one case touch."""
    gap = _CASE_GAP_BARS if len(panel.marks) > len(panel.x.ticks) else 0
    return [number + gap * mark.x for number, mark in enumerate(panel.marks)]


def _draw_bars(axes: Axes, series: list[Series], panel: Panel, marks: pd.DataFrame) -> None:
    drawn = marks.dropna(subset="value")
    for (number, hollow), bars in drawn.groupby(["series", "hollow"]):
        style = series[int(str(number))]
        colours = {"facecolor": "white" if hollow else style.colour, "edgecolor": style.colour}
        if panel.form == "dots":
            at = {"x": bars["value"], "y": bars["lane"] + _WHISKER_Y}
            sns.scatterplot(**at, marker=_marker(style), s=26, lw=1, zorder=3, ax=axes, **colours)
        else:
            # seaborn takes the width as a share of the least distance between two bars.
            width = 0.8 / (bars["lane"].diff().min() if len(bars) > 1 else 1)
            shape = {"orient": "h", "native_scale": True, "errorbar": None, "width": width}
            sns.barplot(bars, x="value", y="lane", lw=1, ax=axes, **shape, **colours)
    whiskers = drawn["lane"] + _WHISKER_Y
    axes.hlines(whiskers, drawn["low"], drawn["high"], color=_INK, lw=1, zorder=2.5)
    for mark, lane in zip(panel.marks, marks["lane"], strict=True):
        value = max(panel.y.low, 0) if mark.value is None else mark.value
        colour = _FAILED_COLOUR if mark.value is None else _INK
        number = axes.annotate(mark.text, (value, lane + _NUMBER_Y), (3, 0), textcoords=_POINTS)
        number.set(va="center", size=7.5, color=colour)
        if panel.form == "dots":  # so that no upright line crosses it
            number.set_bbox({"color": "white", "alpha": 0.8, "pad": 0, "lw": 0})
    for _, lanes in list(marks.groupby("x")["lane"])[::2] if panel.form == "dots" else ():
        axes.axhspan(lanes.min() - 0.6, lanes.max() + 0.7, color="0.96", lw=0, zorder=0)
    middles = marks.groupby("x")["lane"].mean()
    axes.set_yticks(middles, [_short(label) for _, label in panel.x.ticks])
    axes.set_ylabel(panel.x.label)
    axes.grid(axis="y", visible=False)


def _draw_lines(axes: Axes, series: list[Series], panel: Panel, marks: pd.DataFrame) -> None:
    for number, points in marks.groupby("series"):
        style, drawn = series[int(str(number))], points.dropna(subset="value")
        band = points["x"], points["low"], points["high"]
        axes.fill_between(*band, color=style.colour, alpha=0.2, lw=0)
        if style.joined and len(drawn):
            # A size with no value ends a stretch, so that no line is drawn across it.
            stretches = points.assign(stretch=points["value"].isna().cumsum())
            line = {"color": style.colour, "linestyle": "--" if style.dashed else "-", "lw": 1.4}
            sns.lineplot(
                stretches, x="x", y="value", units="stretch", estimator=None, ax=axes, **line
            )
        if style.joined and (style.marker is None or len(points) > _MOST_MARKERS):
            drawn = drawn[drawn["hollow"]]
        faces = ["white" if hollow else style.colour for hollow in drawn["hollow"]]
        look = {"marker": _marker(style), "facecolor": faces, "edgecolor": style.colour}
        sns.scatterplot(drawn, x="x", y="value", s=20, lw=1, zorder=3, ax=axes, **look)
        failed = points["x"][points["value"].isna()]
        if len(failed):
            along_the_edge = axes.get_xaxis_transform()
            (crosses,) = axes.plot(failed, [0] * len(failed), "x", transform=along_the_edge)
            crosses.set(color=style.colour, mew=1.5, zorder=4, clip_on=False)


def _annotate(axes: Axes, panel: Panel) -> None:
    """Add a trend's steps and a roofline's names."""
    if panel.form == "trend":
        axes.grid(axis="x", visible=False)
        for label in axes.get_xticklabels():
            label.set(rotation=40, ha="right", rotation_mode="anchor", size=7.5)
    for place in dict(panel.steps):
        text = "\n".join(label for at, label in panel.steps if at == place)
        axes.axvline(place, color=_INK, linestyle="--", linewidth=1)
        step = axes.annotate(text, (place, 1), (3, -3), ("data", "axes fraction"), _POINTS)
        step.set(va="top", weight="bold")
    for text, x, value, height in panel.callouts:
        leader = {"arrowstyle": "-", "color": "0.7", "lw": 0.5, "relpos": (0, 0.5), "shrinkA": 0}
        beside = 1.04, height
        name = axes.annotate(_short(text), (x, value), beside, "data", "axes fraction", leader)
        name.set(va="center", size=7.5, annotation_clip=False)


def _marker(series: Series) -> str:
    return _MARKERS[(series.marker or 0) % len(_MARKERS)]


def _short(text: str, most: int = 40) -> str:
    return text if len(text) <= most else f"{text[: most // 2 - 1]}…{text[-most // 2 :]}"
