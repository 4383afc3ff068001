"""Rows arranged in panels, which the page shows whole and the figures cut into pages."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

from provenbench.analysis.summary import Row
from provenbench.report.chart import Chart, Mark, Panel
from provenbench.report.footers import WEAK, cautions, claims, is_weak
from provenbench.study.cases import COMPARATOR_AXIS

MOST_PANELS = 24
MOST_PAGES = 4
_METHOD = "Median of the processes' medians, with its 95% interval. Panels differ in scale."


class PanelRows(NamedTuple):
    title: str
    along: str | None
    """The axis that its lines run over. None for bars."""
    unit: str
    series: dict[str, list[Row]]
    """By label: the one row of a bar, or the rows of a line."""


@dataclass(frozen=True)
class Layout:
    """The rows of one chart. They share a direction, and the rows of a panel share a unit."""

    name: str
    title: str
    better: str | None
    by_throughput: bool
    panels: list[PanelRows]
    across: int | None = None
    formats: tuple[str, ...] = ("png", "svg")

    @property
    def unit(self) -> str:
        return " and ".join(dict.fromkeys(panel.unit for panel in self.panels))

    @property
    def rows(self) -> list[Row]:
        return [row for panel in self.panels for rows in panel.series.values() for row in rows]

    def extent(self, row: Row) -> tuple[float, float, float] | None:
        """Return the value to draw, and the ends of its interval."""
        if row.median is None:
            return None
        low, high = row.interval
        if not self.by_throughput:
            return row.median, low, high
        work = (row.throughput or 0) * row.median
        return work / row.median, work / high, work / low

    def pages(self) -> Iterator[Chart]:
        """Yield a chart for every `MOST_PANELS` panels, up to `MOST_PAGES`."""
        most = MOST_PANELS * MOST_PAGES
        note = f"The figures show {most} of {len(self.panels)} panels; the report has all."
        for page, first in enumerate(range(0, min(most, len(self.panels)), MOST_PANELS), 1):
            name = self.name if page == 1 else f"{self.name}={page}"
            part = replace(self, name=name, panels=self.panels[first : first + MOST_PANELS])
            yield part._chart([note] if len(self.panels) > most else [])

    def _chart(self, notes: list[str]) -> Chart:
        rows, footer = self.rows, [_METHOD]
        if any(row.reported for row in rows):
            footer.append("Imported rows: as their source gives them.")
        if any(map(is_weak, rows)):
            footer.append(WEAK)
        footer += [*notes, *cautions(rows), *claims(rows)]
        direction = f" ({self.better} is better)" if self.better else ""
        sentences = [f"{self.title}, in {self.unit}{direction}", *footer]
        caption = " ".join(f"{sentence.removesuffix('.')}." for sentence in sentences)
        several = len({row.axes.get(COMPARATOR_AXIS) for row in rows}) > 1

        def mark(label: str, row: Row, along: str | None) -> Mark:
            hue = str(row.axes.get(COMPARATOR_AXIS)) if several else row.target
            size = float(row.axes[along]) if along else None
            value, low, high = self.extent(row) or (None, None, None)
            return Mark(label, hue, size, value, low, high, row.status, row.evidence == "current")

        panels = [
            Panel(title, along, unit, [mark(n, row, along) for n in series for row in series[n]])
            for title, along, unit, series in self.panels
        ]
        across = min(self.across or (2 if len(panels) == 4 else 3), len(panels))
        formats = list(self.formats)
        return Chart(self.name, formats, self.title, self.better, caption, footer, across, panels)
