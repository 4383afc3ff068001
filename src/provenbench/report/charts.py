"""Decides which charts rows make, and what is in each. Drawing is apart, being slow to load."""

import collections
import dataclasses
import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from provenbench.analysis.points import grouped
from provenbench.analysis.rows import Row, axis_names
from provenbench.layout import Results, slug
from provenbench.report.made import data_digest
from provenbench.study.cases import RIVAL_AXIS

MOST_PANELS = 24
MOST_PAGES = 4
MOST_BARS = 40
MOST_LINES = 10
FORMATS = ("png", "svg")

Panel = dict[str, list[Row]]
"""By label: the one row of a bar, or the rows of a line."""


@dataclass(frozen=True)
class Chart:
    name: str
    title: str
    unit: str
    better: str | None
    by_throughput: bool
    along: str | None
    """The size that its lines run over. None for bars."""
    panels: dict[str, Panel]
    note: str = ""

    @property
    def rows(self) -> list[Row]:
        return [row for panel in self.panels.values() for rows in panel.values() for row in rows]

    @property
    def digest(self) -> str:
        # Another workload's axes are empty columns here, and must not redraw this chart.
        filled = [{n: v for n, v in row.items() if v is not None} for row in self.rows]
        return data_digest([{"title": self.title, "note": self.note}, *filled])

    def extent(self, row: Row) -> list[float] | None:
        """The figure as it is drawn, then its interval."""
        if row["median"] is None:
            return None
        values = [
            row["median"] if row[n] is None else row[n] for n in ("median", "ci_low", "ci_high")
        ]
        if self.by_throughput:
            return [row["throughput"] * row["median"] / values[index] for index in (0, 2, 1)]
        return values

    def paths(self, results: Results) -> list[Path]:
        return [results.figures / f"{self.name}.{suffix}" for suffix in FORMATS]

    def is_drawn(self, results: Results) -> bool:
        return all(results.is_made_from(path, self.digest) for path in self.paths(results))


def charts_of(rows: Sequence[Row]) -> list[Chart]:
    """The figures of today's rows, cut into pages."""
    return [page for chart in whole_charts(rows) for page in pages_of(chart)]


def pages_of(chart: Chart) -> list[Chart]:
    panels, pages = iter(chart.panels.items()), []
    most = MOST_PANELS * MOST_PAGES
    note = f"The figures show {most} of {len(chart.panels)} panels; the report has all."
    for page in range(1, MOST_PAGES + 1):
        if some := dict(itertools.islice(panels, MOST_PANELS)):
            name = chart.name if page == 1 else f"{chart.name}={page}"
            changes = {"name": name, "panels": some, "note": note * (len(chart.panels) > most)}
            pages.append(dataclasses.replace(chart, **changes))  # type: ignore[arg-type]
    return pages


def whole_charts(rows: Sequence[Row]) -> list[Chart]:
    """A chart never mixes units or directions, and labels every row that is not current."""
    shown = (row for row in rows if row["id"] and row["evidence"] != "excluded")
    metrics = grouped(
        shown, lambda row: (row["workload"], row["metric"], row["unit"], row["better"])
    )
    groups = [(key, group) for key, own in metrics.items() for group in _by_rate(own)]
    count, seen = collections.Counter(key[0] for key, _ in groups), collections.Counter[str]()
    charts = []
    for (workload, metric, unit, better), group in groups:
        name, title = slug(workload), workload
        rates = {row["throughput_unit"] for row in group if row["median"] is not None}
        by_throughput = len(rates) == 1 and None not in rates
        if by_throughput:
            unit, better = rates.pop(), "higher"
        if count[workload] > 1:
            part = unit if by_throughput else metric
            name, title = f"{name}+{slug(part.replace('/', '-per-'))}", f"{title}: {part}"
        seen[name] += 1
        name += f"+{seen[name]}" * (seen[name] > 1)
        charts.append(Chart(name, title, unit, better, by_throughput, *_layout(group)))
    return charts


def _by_rate(rows: list[Row]) -> list[list[Row]]:
    """Rates of different things go apart. A failure joins the first chart, if there is one."""
    measured = grouped((r for r in rows if r["median"] is not None), lambda r: r["throughput_unit"])
    if sum(any(r["evidence"] == "current" for r in own) for own in measured.values()) < 2:
        return [rows] if measured else []
    groups = list(measured.values())
    groups[0] += [row for row in rows if row["median"] is None]
    return groups


def _layout(rows: list[Row]) -> tuple[str | None, dict[str, Panel]]:
    """Each case gets its own scale, with its rivals and targets side by side."""
    values = {axis: {row.get(axis) for row in rows} for axis in axis_names(rows)}
    axes = [axis for axis, own in values.items() if own != {None} and axis != RIVAL_AXIS]
    labels = _labels(rows)
    sizes = [
        a for a in axes if len(values[a]) > 3 and all(type(v) in (int, float) for v in values[a])
    ]
    along = max(sizes, key=lambda axis: len(values[axis]), default=None)
    along = along if len(set(labels)) <= MOST_LINES else None
    alone = len(set(labels)) == 1 and not along  # nothing to compare but the cases themselves
    panels: dict[str, Panel] = collections.defaultdict(dict)
    for index, (row, label) in enumerate(zip(rows, labels, strict=True)):
        title = ", ".join(f"{a}={row[a]}" for a in axes if a != along and row.get(a) is not None)
        if not along and RIVAL_AXIS not in values and ("=" not in row["case"] or not title):
            title = row["case"]  # another tool's words
        if alone:
            first = index - index % MOST_BARS
            title, label = (
                label + f", cases from {first + 1}" * (len(rows) > MOST_BARS),
                row["case"] or label,
            )
        if not along and label in panels[title]:
            label = f"{label} [{row['id'][:6]}]"
        panels[title].setdefault(label, []).append(row)
    for line in (line for panel in panels.values() for line in panel.values() if along):
        line.sort(key=lambda row: row[along or ""])
    return along, dict(panels)


def _labels(rows: list[Row]) -> list[str]:
    rivals, targets = ({row.get(name) for row in rows} for name in (RIVAL_AXIS, "target"))

    devices = {
        t: {r["device"] for r in own} for t, own in grouped(rows, lambda r: r["target"]).items()
    }

    def label(row: Row) -> str:
        parts: list[str] = (
            [str(row[RIVAL_AXIS])] if len(rivals) > 1 and row.get(RIVAL_AXIS) is not None else []
        )
        parts += [row["target"]] if len(targets) > 1 or not parts else []
        if row.get(RIVAL_AXIS) == "numpy" and len(devices[row["target"]]) > 1:
            parts[0] += " (CPU)"
        marks = [row["evidence"], row["label"], (row["date"] or "")[:10]]
        return " on ".join(parts) + f" ({', '.join(filter(None, marks))})" * bool(
            row["evidence"] != "current"
        )

    return list(map(label, rows))
