"""Decides which charts rows make, and what is in each."""

import collections
import dataclasses
import itertools
from collections.abc import Sequence

from provenbench.analysis.points import grouped
from provenbench.analysis.rows import Row, axis_names
from provenbench.files.layout import slug
from provenbench.model.medians import is_part
from provenbench.report.chart import Chart, Panel, labels_of
from provenbench.report.suites import is_of_a_suite, suite_charts
from provenbench.study.cases import COMPARATOR_AXIS

MOST_PANELS = 24
MOST_PAGES = 4
MOST_BARS = 40
MOST_LINES = 10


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
    kinds = grouped(shown, lambda r: "part" if is_part(r["metric"]) else is_of_a_suite(r))
    charts = [*_plain_charts(kinds.get(False, [])), *suite_charts(kinds.get(True, []))]
    return charts + _part_charts(kinds.get("part", []))


def _part_charts(rows: list[Row]) -> list[Chart]:
    """A panel for each case on each target, with a bar for each of its parts."""
    charts = []
    for workload, own in grouped(rows, lambda row: row["workload"]).items():
        panels: dict[str, Panel] = collections.defaultdict(dict)
        for row, label in zip(own, labels_of(own), strict=True):
            place = f" ({row['details'].removeprefix('ran_on=')})" if row["details"] else ""
            panels[f"{row['case']}: {label}"][row["metric"].partition(":")[2] + place] = [row]
        name, unit = f"{slug(workload)}+parts", own[0]["unit"]
        charts.append(
            Chart(name, f"{workload}: its parts", unit, "lower", False, None, dict(panels))
        )
    return charts


def _plain_charts(rows: list[Row]) -> list[Chart]:
    metrics = grouped(
        rows, lambda row: (row["workload"], row["metric"], row["unit"], row["better"])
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
    axes = [axis for axis, own in values.items() if own != {None} and axis != COMPARATOR_AXIS]
    labels = labels_of(rows)
    sizes = [
        a for a in axes if len(values[a]) > 3 and all(type(v) in (int, float) for v in values[a])
    ]
    along = max(sizes, key=lambda axis: len(values[axis]), default=None)
    along = along if len(set(labels)) <= MOST_LINES else None
    alone = len(set(labels)) == 1 and not along  # nothing to compare but the cases themselves
    panels: dict[str, Panel] = collections.defaultdict(dict)
    for index, (row, label) in enumerate(zip(rows, labels, strict=True)):
        title = ", ".join(f"{a}={row[a]}" for a in axes if a != along and row.get(a) is not None)
        if not along and COMPARATOR_AXIS not in values and ("=" not in row["case"] or not title):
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
