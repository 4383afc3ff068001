"""Draws one panel with seaborn. Its values are final: nothing here computes a statistic."""

import textwrap
from collections.abc import Sequence

import matplotlib.ticker
import pandas as pd
import seaborn as sns
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.typing import LineStyleType

from provenbench.report.charts.chart import Chart, Form, Mark, Panel, Scale, Series

_MARKERS = "os^Dv<>PXh"
_MOST_MARKERS = 60
_INK, _FAILED = "0.15", "#b3261e"
_POINTS = "offset points"
_GAP = 0.6
"""Between the bars of two cases, in bars."""
_WHISKER, _NUMBER = 0.3, -0.08
"""How far under a bar's middle each stands. So the number can start where the bar ends."""


def panel_inches(panel: Panel) -> tuple[float, float]:
    """Return the width and height that a panel needs."""
    if panel.form in ("bars", "dots"):
        longest = max(len(label) for _, label in panel.x.ticks)
        return 3.2 + 0.065 * min(longest, 40), 0.75 + 0.21 * _lanes(panel)[-1] + 0.2 * bool(
            panel.title
        )
    return {"trend": (9, 4), "roofline": (8, 4.6)}.get(panel.form, (3.6, 2.9))


def legend_handle(series: Series, form: Form) -> Artist:
    if form == "bars":
        return Patch(color=series.colour)
    marker = "" if form == "ranks" else _marker(series)
    width = 0 if form in ("dots", "roofline") else 1.4
    dashes: LineStyleType = "--" if series.dashed else "-"
    return Line2D([], [], color=series.colour, marker=marker, ms=5, linestyle=dashes, lw=width)


def draw_panel(axes: Axes, chart: Chart, panel: Panel, row: Sequence[Panel], inches: float) -> None:
    """Draw a panel of a row. It leaves out the labels that the row's first panel has too."""
    numbers = dict.fromkeys(("value", "low", "high"), float)
    marks = pd.DataFrame(panel.marks, columns=Mark._fields).astype(numbers)
    is_repeat = panel is not row[0] and panel.form == row[0].form
    if panel.form in ("bars", "dots"):
        _draw_bars(axes, chart.series, panel, marks.assign(lane=_lanes(panel)))
        _set_scale(axes, axes.xaxis, panel.y)
        alike = [other for other in row if other.form == panel.form]
        axes.set_ylim(max(_lanes(other)[-1] for other in alike) + 0.7, -0.7)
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
    gap = _GAP if len(panel.marks) > len(panel.x.ticks) else 0
    return [number + gap * mark.x for number, mark in enumerate(panel.marks)]


def _draw_bars(axes: Axes, series: list[Series], panel: Panel, marks: pd.DataFrame) -> None:
    drawn = marks.dropna(subset="value")
    for (number, hollow), own in drawn.groupby(["series", "hollow"]):
        style = series[int(str(number))]
        colours = {"facecolor": "white" if hollow else style.colour, "edgecolor": style.colour}
        if panel.form == "dots":
            at = {"x": own["value"], "y": own["lane"] + _WHISKER}
            sns.scatterplot(**at, marker=_marker(style), s=26, lw=1, zorder=3, ax=axes, **colours)
        else:
            # seaborn takes the width as a share of the least distance between two bars.
            width = 0.8 / (own["lane"].diff().min() if len(own) > 1 else 1)
            shape = {"orient": "h", "native_scale": True, "errorbar": None, "width": width}
            sns.barplot(own, x="value", y="lane", lw=1, ax=axes, **shape, **colours)
    axes.hlines(drawn["lane"] + _WHISKER, drawn["low"], drawn["high"], color=_INK, lw=1, zorder=2.5)
    for mark, lane in zip(panel.marks, marks["lane"], strict=True):
        value = max(panel.y.low, 0) if mark.value is None else mark.value
        colour = _FAILED if mark.value is None else _INK
        number = axes.annotate(mark.text, (value, lane + _NUMBER), (3, 0), textcoords=_POINTS)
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
    for number, own in marks.groupby("series"):
        style, drawn = series[int(str(number))], own.dropna(subset="value")
        axes.fill_between(own["x"], own["low"], own["high"], color=style.colour, alpha=0.2, lw=0)
        if style.joined and len(drawn):
            # A size with no value ends a stretch, so that no line is drawn across it.
            stretches = own.assign(stretch=own["value"].isna().cumsum())
            line = {"color": style.colour, "linestyle": "--" if style.dashed else "-", "lw": 1.4}
            sns.lineplot(
                stretches, x="x", y="value", units="stretch", estimator=None, ax=axes, **line
            )
        if style.joined and (style.marker is None or len(own) > _MOST_MARKERS):
            drawn = drawn[drawn["hollow"]]
        faces = ["white" if hollow else style.colour for hollow in drawn["hollow"]]
        look = {"marker": _marker(style), "facecolor": faces, "edgecolor": style.colour}
        sns.scatterplot(drawn, x="x", y="value", s=20, lw=1, zorder=3, ax=axes, **look)
        failed = own["x"][own["value"].isna()]
        if len(failed):
            (crosses,) = axes.plot(
                failed, [0] * len(failed), "x", transform=axes.get_xaxis_transform()
            )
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
        name = axes.annotate(
            _short(text), (x, value), (1.04, height), "data", "axes fraction", leader
        )
        name.set(va="center", size=7.5, annotation_clip=False)


def _marker(series: Series) -> str:
    return _MARKERS[(series.marker or 0) % len(_MARKERS)]


def _short(text: str, most: int = 40) -> str:
    return text if len(text) <= most else f"{text[: most // 2 - 1]}…{text[-most // 2 :]}"
