"""Decides which charts the rows make, and which rows go into each panel."""

import collections
from collections.abc import Iterable, Iterator

import pandas as pd

from provenbench.analysis.changes import case_without_commit, in_commit_order
from provenbench.analysis.points import grouped, stated_axes
from provenbench.analysis.summary import Row, rows_of
from provenbench.files.layout import slug
from provenbench.model.medians import is_part
from provenbench.model.placement import Placement
from provenbench.records.evidence import marked
from provenbench.report.chart import Chart
from provenbench.report.layouts import Layout, PanelRows
from provenbench.study.cases import COMPARATOR_AXIS, case_name
from provenbench.workloads.presentation import CPU_IMPLEMENTATIONS, PLACEMENTS

MOST_BARS = 40
MOST_LINES = 10
LEAST_COMMITS = 3
"""Fewer are drawn as bars."""

_Series = dict[str, list[Row]]


def charts_of(summary: pd.DataFrame) -> list[Chart]:
    """Return a chart for each figure of a summary."""
    return [chart for layout in layouts_of(rows_of(summary)) for chart in layout.pages()]


def layouts_of(rows: Iterable[Row]) -> list[Layout]:
    """Lay out the rows that have a record and are not excluded."""
    plain, placed, parts = [], [], []
    for row in (row for row in rows if row.id and row.evidence != "excluded"):
        if is_part(row.metric):
            parts.append(row)
        elif place := next(filter(None, (hook(row.axes) for hook in PLACEMENTS)), None):
            placed.append((row, place))
        else:
            plain.append(row)
    return [*_plain_layouts(plain), *_placed_layouts(placed), *_part_layouts(parts)]


def _labels(rows: list[Row]) -> list[str]:
    """Name each row by its implementation and target where those vary, and mark it if it is old."""
    several = len({row.axes.get(COMPARATOR_AXIS) for row in rows}) > 1
    targets = grouped(rows, lambda row: row.target)
    mixed = {name for name, own in targets.items() if len({row.device for row in own}) > 1}

    def label(row: Row) -> str:
        implementation = row.axes.get(COMPARATOR_AXIS)
        parts = [str(implementation)] if several and implementation is not None else []
        if len(targets) > 1 or not parts:
            parts.append(row.target)
        if implementation in CPU_IMPLEMENTATIONS and row.target in mixed:
            parts[0] += " (CPU)"
        if row.evidence != "current":
            marks = filter(None, (row.evidence, row.label, (row.date or "")[:10]))
            parts[-1] += f" ({', '.join(marks)})"
        return " on ".join(parts)

    return list(map(label, rows))


def _values(rows: list[Row]) -> dict[str, set[object]]:
    """Return the values of each axis, with None where a row lacks it."""
    names = dict.fromkeys(name for row in rows for name in row.axes)
    return {name: {row.axes.get(name) for row in rows} for name in names}


def _panel(title: str, along: str | None, unit: str, series: _Series) -> PanelRows:
    for line in series.values() if along else ():
        line.sort(key=lambda row: row.axes[str(along)])
    return PanelRows(title, along, unit, series)


def _part_layouts(rows: list[Row]) -> Iterator[Layout]:
    """Give each case on each target a panel, with a bar for each of its parts."""
    for workload, own in grouped(rows, lambda row: row.workload).items():
        panels: dict[str, _Series] = collections.defaultdict(dict)
        for row, label in zip(own, _labels(own), strict=True):
            facts = [str(v) if n == "ran_on" else case_name({n: v}) for n, v in row.details.items()]
            place = f" ({','.join(facts)})" if facts else ""
            panels[f"{row.case}: {label}"][row.metric.partition(":")[2] + place] = [row]
        bars = [_panel(title, None, own[0].unit or "", series) for title, series in panels.items()]
        yield Layout(f"{slug(workload)}+parts", f"{workload}: its parts", "lower", False, bars)


def _plain_layouts(rows: list[Row]) -> Iterator[Layout]:
    metrics = grouped(rows, lambda row: (row.workload, row.metric, row.unit, row.better))
    groups = [(key, group) for key, own in metrics.items() for group in _by_rate(own)]
    count, seen = collections.Counter(key[0] for key, _ in groups), collections.Counter[str]()
    for (workload, metric, unit, better), group in groups:
        name, title = slug(workload), workload
        rates = {row.throughput_unit for row in group if row.median is not None}
        if rate := rates.pop() if len(rates) == 1 else None:
            unit, better = rate, "higher"
        if count[workload] > 1:
            part = rate or metric
            name, title = f"{name}+{slug(part.replace('/', '-per-'))}", f"{title}: {part}"
        seen[name] += 1
        if seen[name] > 1:
            name += f"+{seen[name]}"
        panels = _trend_panels(group, unit or "") or _plain_panels(group, unit or "")
        yield Layout(name, title, better, bool(rate), panels)


def _by_rate(rows: list[Row]) -> list[list[Row]]:
    """Split rows whose throughputs have different units. Failures join the first group."""
    measured = grouped((r for r in rows if r.median is not None), lambda r: r.throughput_unit)
    if sum(any(r.evidence == "current" for r in own) for own in measured.values()) < 2:
        return [rows] if measured else []
    groups = list(measured.values())
    groups[0] += [row for row in rows if row.median is None]
    return groups


def _trend_panels(rows: list[Row], unit: str) -> list[PanelRows]:
    """Give each case a panel with a line for each target, if the rows run over commits."""
    revisions = {row.revision.commit: row.revision for row in in_commit_order(rows) if row.revision}
    if len(revisions) < LEAST_COMMITS or not all(r.revision and r.revision.axis for r in rows):
        return []
    commits, panels = list(revisions.values()), []
    for title, case in grouped(in_commit_order(rows), case_without_commit).items():
        lines = grouped(case, lambda row: marked(row.target, row.evidence))
        panels.append(PanelRows(title, commits[0].axis, unit, lines, commits))
    return panels


def _plain_panels(rows: list[Row], unit: str) -> list[PanelRows]:
    """Give each case its own scale, with its implementations and targets side by side."""
    values, labels = _values(rows), _labels(rows)
    axes = [axis for axis in values if axis != COMPARATOR_AXIS]
    sizes = [
        a for a in axes if len(values[a]) > 3 and all(type(v) in (int, float) for v in values[a])
    ]
    along = max(sizes, key=lambda axis: len(values[axis]), default=None)
    along = along if len(set(labels)) <= MOST_LINES else None
    alone = len(set(labels)) == 1 and not along  # nothing to compare but the cases themselves
    panels: dict[str, _Series] = collections.defaultdict(dict)
    for index, (row, label) in enumerate(zip(rows, labels, strict=True)):
        title = ", ".join(f"{a}={row.axes[a]}" for a in axes if a != along and a in row.axes)
        if not along and COMPARATOR_AXIS not in values and not (title and stated_axes(row)):
            title = row.case  # another tool's words
        if alone:
            first = f", cases from {index - index % MOST_BARS + 1}" if len(rows) > MOST_BARS else ""
            title, label = label + first, row.case or label
        if not along and label in panels[title]:
            label = f"{label} [{str(row.id)[:6]}]"
        panels[title].setdefault(label, []).append(row)
    return [_panel(title, along, unit, series) for title, series in panels.items()]


def _placed_layouts(placed: list[tuple[Row, Placement]]) -> Iterator[Layout]:
    """Lay out the figures that a workload designs itself."""
    figures = grouped(placed, lambda pair: (pair[0].workload, pair[1].figure))
    for (workload, words), own in figures.items():
        rows, first = [row for row, _ in own], own[0][1]
        if not any(row.throughput for row in rows):
            continue
        extra = [
            a for a, seen in _values(rows).items() if len(seen) > 1 and a not in first.own_axes
        ]
        labels = [
            f"{label} {case_name({a: row.axes.get(a) for a in extra})}" if extra else label
            for row, label in zip(rows, _labels(rows), strict=True)
        ]
        lines = grouped(zip(labels, own, strict=True), lambda item: item[0]).values()
        # A library that the target lacks would only crowd the legend. The tables say why.
        kept = [
            i for line in lines if any(r.status != "skipped" for _, (r, _) in line) for i in line
        ]
        panels = [
            _placed_panel(items[0][1][1], [(label, row) for label, (row, _) in items])
            for items in grouped(kept, lambda item: item[1][1].panel).values()
        ]
        name, title = "+".join((slug(workload), *words)), f"{workload}: {', '.join(words)}"
        yield Layout(name, title, "higher", True, panels, first.across, ("png", "svg", "pdf"))


def _placed_panel(place: Placement, labelled: list[tuple[str, Row]]) -> PanelRows:
    values = _values([row for _, row in labelled])
    varying = [axis for axis in place.variables if len(values.get(axis, ())) > 1]
    along = varying[0] if len(varying) == 1 and varying[0] in place.sizes else None
    series: _Series = {}
    for label, row in labelled:
        point = case_name({axis: row.axes.get(axis) for axis in varying or place.variables[:1]})
        series.setdefault(label if along else f"{point} {label}", []).append(row)
    return _panel(place.panel, along, place.unit, series)
