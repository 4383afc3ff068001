"""One workload's results, and what is compared in them."""

import collections
import functools
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from provenbench.analysis.compare.rankings import (
    TARGET,
    Ranking,
    compared_axes,
    rankings_along,
    run_of,
)
from provenbench.analysis.compare.side_by_side import deciding_clock
from provenbench.analysis.intervals import ClockName
from provenbench.analysis.points import Point, grouped
from provenbench.analysis.scaling import Curve, curves_of
from provenbench.model.axes import as_text
from provenbench.model.judging import CANDIDATE_AXIS
from provenbench.model.medians import is_part
from provenbench.study.figures import SPEED_UP, FigureEntry, baseline_axes, matching
from provenbench.study.loading import Study


@dataclass(frozen=True, eq=False)
class WorkloadResults:
    name: str
    points: list[Point]
    figures: Sequence[FigureEntry] = ()
    """The figures that the config asks for."""
    saved_clock: ClockName | None = None
    """The clock that decided, if a command compared and saved these results. Its verdict stands."""
    _rankings: dict[tuple[str, ClockName], list[Ranking]] = field(default_factory=dict)

    @functools.cached_property
    def axes(self) -> list[str]:
        """The compared axes, with the config's choices first and the targets last."""
        ordinary = [figure for figure in self.figures if not self.shows_scaling(figure)]
        named = (axis for figure in ordinary for axis in (self.baseline_axis(figure), figure.hue))
        return list(dict.fromkeys([*filter(None, named), *compared_axes(self.points), TARGET]))

    @functools.cached_property
    def curves(self) -> dict[str, list[Curve]]:
        """The series of a scaling study, by metric. Empty while none has a result."""
        by_metric = grouped(curves_of(self.points), lambda curve: curve.example.row.metric)
        return {
            metric: curves
            for metric, curves in by_metric.items()
            if any(point.cost for curve in curves for point in curve.points.values())
        }

    def shows_scaling(self, figure: FigureEntry) -> bool:
        """Tell whether a figure asks for speed-ups along the axis of a scaling study."""
        if not self.curves or figure.measure == "device_median":
            return False
        rule = next(iter(self.curves.values()))[0].rule
        if figure.baseline:
            # In weak scaling the work differs, so a plain ratio of two times is no speed-up.
            suits = figure.x in (None, rule.axis) or rule.kind == "weak"
            return suits and self.baseline_axis(figure) == rule.axis
        return figure.measure == SPEED_UP and (figure.x or figure.hue) in (None, rule.axis)

    @functools.cached_property
    def clock(self) -> ClockName:
        """The clock to compare by: the first figure's, or as `judge` chooses, or the wall clock."""
        if self.saved_clock:
            return self.saved_clock
        timed = [point.row for point in self.points if point.median]
        if self.figures and self.figures[0].measure == "device_median":
            return "device" if any(row.device_median for row in timed) else "wall"
        is_judged = all("problem" in point.record.conditions for point in self.points)
        return deciding_clock(timed) if is_judged and CANDIDATE_AXIS in self.axes else "wall"

    @property
    def rankings(self) -> list[Ranking]:
        """Every comparison. Those of carried-forward results come last."""
        rankings = (ranking for axis in self.axes for ranking in self.along(axis, self.clock))
        return sorted(rankings, key=lambda r: r.example.row.evidence == "carried-forward")

    def along(self, axis: str, clock: ClockName) -> list[Ranking]:
        """Rank an axis's values, for each metric on each target."""
        if self.saved_clock:
            return []
        if (axis, clock) not in self._rankings:
            wholes = (point for point in self.points if not is_part(point.row.metric))
            timed = (p.on_device_clock() if clock == "device" else p for p in wholes)
            chosen = (self.baseline_of(f) for f in self.figures if self.baseline_axis(f) == axis)
            baseline = next(filter(None, chosen), None)
            self._rankings[axis, clock] = list(rankings_along(axis, timed, baseline))
        return self._rankings[axis, clock]

    def baseline_axis(self, figure: FigureEntry) -> str | None:
        """Return the axis that has a figure's `baseline` among the values of its results."""
        axes = baseline_axes(figure, list(self._values)) if figure.baseline else []
        having = (a for a in axes if matching(figure.baseline or "", self._values.get(a, ())))
        return next(having, None)

    def baseline_of(self, figure: FigureEntry) -> str | None:
        """Return the value that a figure's `baseline` names, if any result has that value."""
        values = self._values.get(self.baseline_axis(figure) or "", ())
        return figure.baseline and matching(figure.baseline, values)

    @functools.cached_property
    def _values(self) -> dict[str, set[str]]:
        values = collections.defaultdict(set)
        for point in self.points:
            for axis, value in {**point.row.axes, TARGET: point.row.target}.items():
                values[axis].add(as_text(value))
            values[TARGET].add(run_of(point))
        return dict(values)


def workload_results(points: Iterable[Point], study: Study | None = None) -> list[WorkloadResults]:
    """Group results by workload, leaving out the excluded and the skipped."""
    kept = (p for p in points if p.row.evidence != "excluded" and p.row.status != "skipped")
    entries = study.config.workloads if study else {}
    return [
        WorkloadResults(name, group, entries[name].figures if name in entries else ())
        for name, group in grouped(kept, lambda point: point.row.workload).items()
    ]


def alike(points: Iterable[Point]) -> list[list[Point]]:
    """Group the results that one scale can hold. Failures join their metric's first group."""
    groups = []
    for same_metric in grouped(points, lambda p: (p.row.metric, p.row.unit, p.row.better)).values():
        measured = (point for point in same_metric if point.row.median is not None)
        rates = list(grouped(measured, lambda point: point.row.throughput_unit).values())
        if sum(any(p.row.evidence == "current" for p in group) for group in rates) > 1:
            groups += [rates[0] + [p for p in same_metric if p.row.median is None], *rates[1:]]
        elif rates:
            groups.append(same_metric)
    return groups
