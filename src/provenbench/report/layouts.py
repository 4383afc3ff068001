"""Rows arranged in panels, which the page shows whole and the figures cut into pages."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from provenbench.analysis.changes import APART, steps_among
from provenbench.analysis.summary import Row
from provenbench.records.record import Revision
from provenbench.report.chart import Chart, Mark, Panel, Trend
from provenbench.report.footers import WEAK, cautions, claims, is_weak
from provenbench.study.cases import COMPARATOR_AXIS
from provenbench.study.revisions import UNCOMMITTED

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
    commits: Sequence[Revision] = ()
    """In their order, if its lines run over them."""

    def size_of(self, row: Row) -> float | None:
        """Return a row's place along the lines' axis."""
        if self.commits and row.revision:
            return [revision.commit for revision in self.commits].index(row.revision.commit)
        return float(row.axes[self.along]) if self.along else None

    @property
    def trend(self) -> Trend | None:
        steps = [
            (int(self.size_of(rows[step.after]) or 0), step.ratio, step.interleaved)
            for rows in (self.series.values() if self.commits else ())
            for step in steps_among(rows)
        ]
        names = [
            subject if commit.startswith(UNCOMMITTED) else f"{commit[:7]} {subject}"
            for commit, subject, *_ in self.commits
        ]
        return Trend(names, steps) if names else None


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

        def mark(label: str, row: Row, panel: PanelRows) -> Mark:
            hue = str(row.axes.get(COMPARATOR_AXIS)) if several else row.target
            value, low, high = self.extent(row) or (None, None, None)
            state = row.status, row.evidence == "current", row.is_disturbed
            return Mark(label, hue, panel.size_of(row), value, low, high, *state)

        panels = [
            Panel(*p[:3], [mark(n, row, p) for n in p.series for row in p.series[n]], p.trend)
            for p in self.panels
        ]
        if not all(sure for p in panels if p.trend for *_, sure in p.trend.steps):
            footer.append(f"? The two sides of this step were {APART}.")
        across = min(self.across or (2 if len(panels) == 4 else 3), len(panels))
        across = 1 if any(panel.trend for panel in panels) else across
        formats = list(self.formats)
        return Chart(self.name, formats, self.title, self.better, caption, footer, across, panels)
