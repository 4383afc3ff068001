"""Writes charts as PNG, SVG and PDF: the title, legend and footer around their panels."""

import contextlib
import logging
import math
import textwrap
import warnings
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import matplotlib.style
from matplotlib.figure import Figure

from provenbench.files.disk import replacing
from provenbench.files.ownership import CREATOR, signed
from provenbench.report.charts.chart import Chart
from provenbench.report.charts.drawing import draw_panel, legend_handle, panel_inches
from provenbench.report.charts.fonts import fonts_for

_METADATA: dict[str, dict[str, str | None]] = {
    "png": {"Software": CREATOR},
    "svg": {"Date": None},
    "pdf": {"Creator": CREATOR, "CreationDate": None},
}
_MARGIN = 0.08
_LEAST_HEIGHT = 1.2
"""What the panels keep, in inches, however small a size the config asks for."""
_TOO_SMALL = "%s: its `size` leaves no room for its labels; make it larger"
_STYLE = {
    "svg.hashsalt": "provenbench",  # fixed ids and no date make the files repeatable
    "font.size": 8.5,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "grid.color": "0.9",
}


@contextlib.contextmanager
def _style(charts: Sequence[Chart], name: str) -> Iterator[None]:
    with (
        matplotlib.style.context(["seaborn-v0_8-whitegrid", _STYLE]),
        fonts_for("".join(chart.to_json() for chart in charts), name),
    ):
        yield


def save(chart: Chart, paths: Sequence[Path]) -> None:
    """Draw a chart into each path, in the format of its suffix: PNG, SVG or PDF."""
    with _style([chart], str(paths[0])):
        figure = draw(chart)
        # Each run of the layout moves things a little, so a file would depend on those before it.
        with warnings.catch_warnings(record=True) as raised:
            warnings.filterwarnings("always", "constrained_layout not applied")
            figure.draw_without_rendering()
        if raised and chart.inches:
            logging.getLogger("provenbench").warning(_TOO_SMALL, paths[0])
        figure.set_layout_engine(None)
        for path in paths:
            suffix, dpi = path.suffix[1:], 300 if chart.inches else 130
            with replacing(path) as partial:
                figure.savefig(partial, format=suffix, dpi=dpi, metadata=_METADATA[suffix])
                if suffix == "svg":
                    partial.write_text(signed(partial.read_text("utf-8")), "utf-8")


def write_pdf(charts: Sequence[Chart], title: str, path: Path) -> None:
    """Draw each chart on a page of one PDF."""
    from matplotlib.backends.backend_pdf import PdfPages

    about = {"Title": title, **_METADATA["pdf"]}
    with (
        _style(charts, str(path)),
        replacing(path) as partial,
        PdfPages(partial, metadata=about) as pdf,
    ):
        for chart in charts:
            pdf.savefig(draw(chart))
        if not charts:
            figure = Figure((8, 2))
            figure.text(0.05, 0.5, "No result has a figure.")
            pdf.savefig(figure)


def draw(chart: Chart) -> Figure:
    across = chart.across
    rows = [chart.panels[first : first + across] for first in range(0, len(chart.panels), across)]
    heights = [max(panel_inches(panel)[1] for panel in row) for row in rows]
    widest = max(panel_inches(panel)[0] for panel in chart.panels)
    width = chart.inches[0] if chart.inches else max(7, across * widest)
    figure = Figure((width, 1), dpi=130)
    inches, shrink = figure.dpi_scale_trans, 0.85 if width < 5 else 1

    def wrapped(lines: Iterable[str], points: float) -> list[str]:
        letters = int((width - 2 * _MARGIN) * 72 / (0.56 * points))
        return [part for line in lines for part in textwrap.wrap(line, letters)]

    title, subtitle = wrapped([chart.title], 13 * shrink), wrapped([chart.subtitle], 8.5 * shrink)
    footer = wrapped(chart.footer, 6.5 * shrink)
    named = [s for s in chart.series if s.name and chart.has_legend]
    columns = max(1, int(width / (0.48 + 0.065 * max((len(s.name) for s in named), default=0))))
    tops = [_MARGIN + 0.21 * shrink * len(title), 0.17 * shrink * len(subtitle)]
    head = sum(tops) + 0.18 * math.ceil(len(named) / columns)
    foot = 0.115 * shrink * len(footer) + _MARGIN
    body = max(_LEAST_HEIGHT, chart.inches[1] - head - foot) if chart.inches else sum(heights)
    height = head + body + foot

    figure.set_figheight(height)
    figure.set_layout_engine("constrained", rect=(0, foot / height, 1, body / height))
    for lines, top, style in (
        (title, height - _MARGIN, {"size": 11.5 * shrink, "weight": "bold"}),
        (subtitle, height - tops[0], {"size": 8.5 * shrink, "color": "0.3"}),
        (footer, foot - _MARGIN / 2, {"size": 6.5 * shrink, "color": "0.3"}),
    ):
        figure.text(_MARGIN, top, "\n".join(lines), style, transform=inches, va="top")
    if named:
        handles = [legend_handle(series, chart.panels[0].form) for series in named]
        legend = figure.legend(
            handles,
            [f" {series.name}" for series in named],  # or `_x` would be hidden
            loc="upper left",
            bbox_to_anchor=(_MARGIN / width, 1 - sum(tops) / height),
            ncols=columns,
            fontsize=8 * shrink,
            **{"borderpad": 0, "borderaxespad": 0.2, "handletextpad": 0.2, "columnspacing": 1.2},
        )
        legend.set_in_layout(False)
    grid = figure.add_gridspec(len(rows), across, height_ratios=heights)
    for down, row in enumerate(rows):
        for right, panel in enumerate(row):
            axes = figure.add_subplot(grid[down, right])
            draw_panel(axes, chart, panel, row, width / across)
    return figure
