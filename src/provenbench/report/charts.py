"""Decides which figures a study has, and what is in each. Drawing is apart, being slow to load."""

import collections
import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from provenbench.analysis.rows import Row, axis_names
from provenbench.layout import Results, slug
from provenbench.report.made import data_digest
from provenbench.study.cases import RIVAL_AXIS, case_name

MOST_PANELS = 24
MOST_BARS = 40
FORMATS = ("png", "svg")


@dataclass(frozen=True)
class Chart:
    name: str
    title: str
    panels: dict[str, dict[str, Row]]
    """By the panel's title, then the bar's label."""

    @property
    def rows(self) -> list[Row]:
        return [row for bars in self.panels.values() for row in bars.values()]

    @property
    def digest(self) -> str:
        return data_digest([{"title": self.title}, *self.rows])

    def paths(self, results: Results) -> list[Path]:
        return [results.figures / f"{self.name}.{suffix}" for suffix in FORMATS]

    def is_drawn(self, results: Results) -> bool:
        return all(results.is_made_from(path, self.digest) for path in self.paths(results))


def charts_of(rows: Sequence[Row]) -> list[Chart]:
    groups = collections.defaultdict(list)
    for row in rows:
        if row["id"] and row["evidence"] == "current":
            groups[row["workload"], row["metric"]].append(row)
    metrics = collections.Counter(workload for workload, _ in groups)
    charts = []
    for (workload, metric), group in groups.items():
        if not any(row["median"] is not None for row in group):
            continue
        name, title = slug(workload), workload
        if metrics[workload] > 1:
            name, title = f"{name}+{slug(metric)}", f"{title}: {metric}"
        panels = iter(_panels(group).items())
        for page in itertools.count(1):
            if not (some := dict(itertools.islice(panels, MOST_PANELS))):
                break
            charts.append(Chart(name if page == 1 else f"{name}={page}", title, some))
    return charts


def _panels(rows: list[Row]) -> dict[str, dict[str, Row]]:
    """Each case gets its own scale, with its rivals and targets side by side."""
    axes = [axis for axis in axis_names(rows) if any(row[axis] is not None for row in rows)]
    targets = {row["target"] for row in rows}
    rivals = {row.get(RIVAL_AXIS) for row in rows}
    panels: dict[str, dict[str, Row]] = collections.defaultdict(dict)
    for index, row in enumerate(rows):
        if len(targets) == len(rivals) == 1:  # nothing to compare but the cases themselves
            first = index - index % MOST_BARS
            part = f", cases from {first + 1}" if len(rows) > MOST_BARS else ""
            panels[row["target"] + part][row["case"] or row["target"]] = row
            continue
        title = case_name({a: row[a] for a in axes if a != RIVAL_AXIS and row[a] is not None})
        label = [str(row[RIVAL_AXIS])] if len(rivals) > 1 else []
        label += [row["target"]] if len(targets) > 1 else []
        panels[title.replace(",", ", ")][" on ".join(label)] = row
    return panels
