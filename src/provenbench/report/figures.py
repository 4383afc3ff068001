"""Draws charts with seaborn. A chart's values are final: nothing here computes a statistic."""

import contextlib
import itertools
import math
import textwrap
import warnings
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import matplotlib
import matplotlib.style
import matplotlib.ticker
import pandas as pd
import seaborn as sns
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.typing import ColorType

from provenbench.files.disk import replacing
from provenbench.model.numerals import rounded
from provenbench.report.chart import Chart, Panel, Trend

_COLOURS = matplotlib.color_sequences["petroff10"]  # made for colour blindness
_MARKERS = "os^Dv<>PXh"
_MOST_COMMIT_LABELS = 32
_UNDATED = {"svg": {"Date": None}, "pdf": {"CreationDate": None}}


@contextlib.contextmanager
def _style() -> Iterator[None]:
    # A name with dollar signs is not mathematics; fixed ids and no date make the files repeatable.
    own = {"text.parse_math": False, "svg.hashsalt": "provenbench", "font.size": 9}
    with matplotlib.style.context(["seaborn-v0_8-whitegrid", own]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        yield


def save(chart: Chart, paths: Iterable[Path]) -> None:
    """Draw a chart into each path, in the format of its suffix: PNG, SVG or PDF."""
    with _style():
        figure = draw(chart)
        # Each run of the layout moves things a little, so a file would depend on those before it.
        figure.draw_without_rendering()
        figure.set_layout_engine(None)
        for path in paths:
            suffix = path.suffix[1:]
            with replacing(path) as partial:
                figure.savefig(partial, format=suffix, dpi=130, metadata=_UNDATED.get(suffix))


def write_pdf(charts: Sequence[Chart], title: str, path: Path) -> None:
    """Draw each chart on a page of one PDF."""
    from matplotlib.backends.backend_pdf import PdfPages

    about = {"Title": title, "CreationDate": None}
    with _style(), replacing(path) as partial, PdfPages(partial, metadata=about) as pdf:
        for chart in charts:
            pdf.savefig(draw(chart))
        if not charts:
            figure = Figure((8, 2))
            figure.text(0.05, 0.5, f"{title}: no result has a figure.")
            pdf.savefig(figure)


def draw(chart: Chart) -> Figure:
    across, down = chart.across, math.ceil(len(chart.panels) / chart.across)
    lined = [panel for panel in chart.panels if panel.along]
    labels = dict.fromkeys(mark.label for panel in lined or chart.panels for mark in panel.marks)
    hues = dict.fromkeys(mark.hue for panel in chart.panels for mark in panel.marks)
    width = max(8, (3.4 + 0.06 * min(48, max(map(len, labels)))) * across)
    footer = [part for line in chart.footer for part in textwrap.wrap(line, int(width * 16))]
    footer_height = 0.15 * len(footer) + 0.15
    most = max(len({mark.label for mark in panel.marks}) for panel in chart.panels)
    panel_height = max(3, 0.85 + 0.15 * most) if lined else 0.85 + 0.24 * most
    if any(panel.trend for panel in lined):
        width, panel_height = 10, 5
    height = down * panel_height + 0.45 + footer_height

    figure = Figure((width, height), dpi=130)
    share = footer_height / height
    figure.set_layout_engine("constrained", rect=(0, share, 1, 1 - share))
    direction = f" ({chart.better} is better)" if chart.better else ""
    figure.suptitle(f"{_short(chart.title, 60)}{direction}", size=12, weight="bold")
    figure.text(0.1 / width, 0.08 / height, "\n".join(footer), size=7.5, color="0.3", va="bottom")
    for index, panel in enumerate(chart.panels, 1):
        axes = figure.add_subplot(down, across, index)
        marks = pd.DataFrame(panel.marks).astype(dict.fromkeys(("value", "low", "high"), float))
        if panel.along:
            _draw_lines(axes, panel, marks, list(labels))
            if panel.trend:
                _draw_trend(axes, panel.trend)
        else:
            _draw_bars(axes, panel, marks, dict(zip(hues, itertools.cycle(_COLOURS))))
        title = textwrap.fill(panel.title, 110 if across == 1 else 48, max_lines=2)
        axes.set_title(title, size=9, loc="left")
    return figure


def _draw_lines(axes: Axes, panel: Panel, marks: pd.DataFrame, labels: list[str]) -> None:
    colours, markers, dashes, names = {}, {}, {}, {}
    for label, line in marks.groupby("label", sort=False):
        name = f" {label}"  # a legend would hide a name that starts with an underscore
        if (line["status"] == "unverified").any():
            name += " (unverified)"
        if disturbed := line["disturbed"].sum():
            name += f" ({disturbed} disturbed)"
            crossed = line[line["disturbed"]]
            axes.scatter(crossed["size"], crossed["value"], marker="x", color="0.1", zorder=3)
        if failed := line["value"].isna().sum():
            name += f" ({failed} with no figure)"
        names[label], index = name, labels.index(str(label))
        colours[name] = _COLOURS[index % len(_COLOURS)]
        markers[name] = _MARKERS[index % len(_MARKERS)]
        dashes[name] = "" if line["current"].iloc[0] else (1, 1.65)
        axes.fill_between(
            line["size"], line["low"], line["high"], color=colours[name], alpha=0.2, lw=0
        )
    sns.lineplot(
        # A size with no value ends a stretch, so that no line is drawn across it.
        marks.assign(line=marks["label"].map(names), stretch=marks["value"].isna().cumsum()),
        x="size",
        y="value",
        hue="line",
        style="line",
        units="stretch",
        estimator=None,
        palette=colours,
        dashes=dashes,
        markers=markers if marks["label"].value_counts().max() <= 60 else False,
        markersize=4.5,
        markeredgewidth=0,
        ax=axes,
    )
    if marks["size"].min() > 0 and marks["size"].max() > 50 * marks["size"].min():
        axes.set_xscale("log")
        axes.xaxis.set_major_formatter("{x:g}")
        axes.xaxis.set_minor_formatter(matplotlib.ticker.NullFormatter())
    axes.set(xlabel=panel.along, ylabel=panel.unit, ylim=(min(0, axes.dataLim.ymin), None))
    axes.legend(fontsize=7.5, frameon=False)


def _draw_trend(axes: Axes, trend: Trend) -> None:
    """Name the commits under a panel's lines, as many as fit, and mark the steps."""
    stepped = {place for place, *_ in trend.steps}
    every = math.ceil(len(trend.commits) / _MOST_COMMIT_LABELS)
    spaced = range(0, len(trend.commits), every)
    places = sorted(stepped | {p for p in spaced if all(abs(p - s) >= every for s in stepped)})
    names = [textwrap.shorten(trend.commits[place], 44, placeholder="…") for place in places]
    axes.set_xticks(places, names, rotation=50, ha="right", rotation_mode="anchor", size=7.5)
    for place, label in zip(places, axes.get_xticklabels(), strict=True):
        label.set_fontweight("bold" if place in stepped else "normal")
    for place in stepped:
        text = "\n".join(
            f"×{rounded(ratio)}{'' if interleaved else '?'}"
            for at, ratio, interleaved in trend.steps
            if at == place
        )
        axes.axvline(place - 0.5, color="0.2", linestyle="--", linewidth=1)
        top = {"xycoords": ("data", "axes fraction"), "textcoords": "offset points"}
        axes.annotate(text, (place - 0.5, 1), (3, -3), va="top", weight="bold", **top)  # type: ignore[arg-type]
    low, high = axes.dataLim.intervaly
    margin = max(0.15 * (high - low), 0.02 * abs(high), 1e-12)
    if math.isfinite(margin):
        axes.set_ylim(low - margin, high + margin)  # from zero, a step of 5% would not show
    axes.set_xlabel("")
    axes.grid(axis="x", visible=False)


def _draw_bars(
    axes: Axes, panel: Panel, marks: pd.DataFrame, colours: dict[str, ColorType]
) -> None:
    sns.barplot(
        marks.fillna({"value": 0}),
        x="value",
        y="label",
        hue="hue",
        orient="h",
        palette=colours,
        saturation=1,
        dodge=False,
        errorbar=None,
        legend=False,
        ax=axes,
    )
    axes.hlines(marks.index, marks["low"], marks["high"], color="0.1", linewidth=1.2)
    for place, mark in enumerate(panel.marks):
        text = mark.status if mark.value is None else rounded(mark.value)
        if mark.status == "unverified":
            text += " (unverified)"
        if mark.disturbed:
            text += " (disturbed)"
        at = (mark.high or 0, place)
        axes.annotate(text, at, (4, 0), textcoords="offset points", va="center", size=8)
        if mark.value is not None and not mark.current:
            axes.barh(place, mark.value, fill=False, hatch="///", edgecolor="white", linewidth=0)
    axes.set_yticks(marks.index, [_short(label, 48) for label in marks["label"]])
    axes.set(xlabel=panel.unit, ylabel="", ylim=(len(marks) - 0.5, -0.5))
    if (highest := marks["high"].max()) > 0:
        room = 1.6 if ((marks["status"] == "unverified") | marks["disturbed"]).any() else 1.2
        axes.set_xlim(min(0, marks["low"].min()), room * highest)
    axes.xaxis.set_major_locator(matplotlib.ticker.MaxNLocator(4))
    axes.grid(axis="y", visible=False)


def _short(text: str, most: int) -> str:
    return text if len(text) <= most else f"{text[: most // 2 - 1]}…{text[-most // 2 :]}"
