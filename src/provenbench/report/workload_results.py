"""One workload's results, and what is compared in them."""

import collections
import functools
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from provenbench.analysis.compare.rankings import TARGET, Ranking, compared_axes, rankings_along
from provenbench.analysis.compare.side_by_side import deciding_clock
from provenbench.analysis.intervals import ClockName
from provenbench.analysis.points import Point, grouped
from provenbench.model.axes import as_text
from provenbench.model.judging import CANDIDATE_AXIS
from provenbench.model.medians import is_part
from provenbench.study.figures import FigureEntry, matching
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
        chosen = filter(None, map(self.hue_of, self.figures))
        return list(dict.fromkeys([*chosen, *compared_axes(self.points), TARGET]))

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
            chosen = (self.baseline_of(f) for f in self.figures if self.hue_of(f) == axis)
            baseline = next(filter(None, chosen), None)
            self._rankings[axis, clock] = list(rankings_along(axis, timed, baseline))
        return self._rankings[axis, clock]

    def hue_of(self, figure: FigureEntry) -> str | None:
        """Return the axis that a figure names as its `hue`, or the one that has its `baseline`."""
        if figure.hue or not figure.baseline:
            return figure.hue
        free = (axis for axis in self._values if axis not in (figure.x, figure.col))
        return next((a for a in free if matching(figure.baseline, self._values[a])), None)

    def baseline_of(self, figure: FigureEntry) -> str | None:
        values = self._values.get(self.hue_of(figure) or "", ())
        return figure.baseline and (matching(figure.baseline, values) or figure.baseline)

    @functools.cached_property
    def _values(self) -> dict[str, set[str]]:
        values = collections.defaultdict(set)
        for row in (point.row for point in self.points):
            for axis, value in {**row.axes, TARGET: row.target}.items():
                values[axis].add(as_text(value))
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
