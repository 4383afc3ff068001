"""The part of the config that makes a workload a scaling study, and the series of its cases."""

import collections
import difflib
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Literal

from provenbench.model import units
from provenbench.model.axes import Value, as_text
from provenbench.model.errors import suggest
from provenbench.model.parallelism import THREAD_VARIABLES
from provenbench.study import columns
from provenbench.study.commands import MetricRule
from provenbench.study.document import Name, Section, choice

if TYPE_CHECKING:
    from provenbench.study.config import WorkloadEntry

Axes = Mapping[str, Value]
_RATE_OF_STEPS = re.compile(
    r"((time.?)?step|it|iter|iteration|epoch|frame|run|call)s?\s*(/|per ).*|fps|[kmg]?hz", re.I
)


class Scaling(Section):
    """The axis that counts threads or ranks, and whether the work grows with that count."""

    axis: Name
    kind: Annotated[str, choice("strong", "weak")] = "strong"


@dataclass(frozen=True)
class SeriesRule:
    """How the speed-ups of one series are derived. Each line of a table carries this rule."""

    axis: str
    kind: str
    sizes: tuple[str, ...]
    """The axes that grow with the count in a weak study, and so do not tell series apart."""
    baseline: int | float
    """The series' least count in the config, whether or not that case has a result."""


def count_in(axes: Axes, axis: str) -> int | float | None:
    """Return a case's number of threads or ranks, or None if its value is no positive number."""
    value = axes.get(axis)
    return None if isinstance(value, str | bool | None) or value <= 0 else value


def axes_along(scaling: Scaling | None, cases: Sequence[Axes]) -> list[str]:
    """Return the axes that change within a series: the count, and then a weak study's sizes.

    A numeric axis is a size if it takes a value that it lacks at the least count. An axis of words
    is a size if each of its values has a single count.
    """
    if not scaling or scaling.kind == "strong":
        return [scaling.axis] if scaling else []
    counts = [count_in(case, scaling.axis) or 0 for case in cases]
    least, along = min(counts), [scaling.axis]
    for axis in dict.fromkeys(axis for case in cases for axis in case if axis != scaling.axis):
        counts_by_value = collections.defaultdict(set)
        for case, count in zip(cases, counts, strict=True):
            counts_by_value[case.get(axis)].add(count)
        is_numeric = all(type(value) in (int, float) for value in counts_by_value)
        changes = any(least not in seen for seen in counts_by_value.values())
        if changes and (is_numeric or all(len(seen) == 1 for seen in counts_by_value.values())):
            along.append(axis)
    return along


class CaseSeries:
    """A workload's cases, grouped into series."""

    def __init__(self, scaling: Scaling, cases: Sequence[Axes]) -> None:
        along = axes_along(scaling, cases)
        self.sizes = tuple(along[1:])
        self._others = list(dict.fromkeys(a for case in cases for a in case if a not in along))
        self.counts: dict[tuple[str, ...], list[int | float]] = {}
        for case in cases:
            if count := count_in(case, scaling.axis):
                self.counts.setdefault(self._key(case), []).append(count)
        self._rules = {
            key: SeriesRule(scaling.axis, scaling.kind, self.sizes, min(counts))
            for key, counts in self.counts.items()
            if len(counts) == len(set(counts)) > 1
        }

    def rule_for(self, axes: Axes) -> SeriesRule | None:
        """Return the rule of a case's series, or None if the case is alone in its series."""
        return self._rules.get(self._key(axes))

    def _key(self, axes: Axes) -> tuple[str, ...]:
        return tuple(as_text(axes.get(axis)) for axis in self._others)


def speed_kind(unit: str, better: str | None, kind: str) -> Literal["time", "rate"] | None:
    """Say how a unit measures speed, or return None if a speed-up cannot be derived from it.

    In weak scaling a time must be that of the whole run, and a rate must count the work of all
    threads or ranks. Units such as `ms/step` and `steps/s` leave that open.
    """
    is_time_per_something = "/" in unit and units.is_time(unit.partition("/")[0].strip())
    if kind == "weak" and (is_time_per_something or _RATE_OF_STEPS.fullmatch(unit)):
        return None
    if better == "lower":
        return "time" if units.is_time(unit) or is_time_per_something else None
    is_rate = units.usually_better(unit) == "higher" or unit.endswith("/day")
    return "rate" if better == "higher" and is_rate else None


def why_ineffective(entry: "WorkloadEntry", placeholders: Collection[str]) -> str | None:
    """Say why the count of a command's scaling study would not reach the program, if so."""
    if not (entry.scaling and entry.command):
        return None
    if (axis := entry.scaling.axis) not in placeholders:
        where = f"put `{{{axis}}}` into `ranks`, `env` or the command"
        return f"nothing passes `{axis}` to the program, so every case would do the same; {where}"
    for name in entry.env.keys() - {*THREAD_VARIABLES}:
        if difflib.get_close_matches(name.upper(), ["OMP_NUM_THREADS"], cutoff=0.95):
            return f"OpenMP does not read `{name}`; did you mean `OMP_NUM_THREADS`?"
    return None


def scaling_faults(
    scaling: Scaling, cases: Sequence[Axes], metrics: Mapping[str, MetricRule]
) -> Iterator[tuple[str, str]]:
    """Yield each key of `scaling` that does not fit the workload, with a reason."""
    axis, names = scaling.axis, list(dict.fromkeys(name for case in cases for name in case))
    if axis not in names:
        yield "axis", f"no such axis `{axis}`; {suggest(axis, names)}"
        return
    for case in cases:
        if axis not in case:
            yield "axis", f"`{axis}` is not an axis of every case"
        elif not count_in(case, axis):
            why = f"`{axis}` must count threads or ranks, and `{as_text(case[axis])}`"
            yield "axis", f"{why} is not a positive number"
    if len({case.get(axis) for case in cases}) == 1:
        yield "axis", f"`{axis}` has only one value, and a speed-up needs at least two"
    for name in sorted({*names} & {*columns.OF_SCALING}):
        yield "axis", f"a scaling study has a column `{name}`; give that axis another name"
    series = CaseSeries(scaling, cases)
    for counts in series.counts.values():
        if len(set(counts)) < len(counts):
            repeated, sizes = max(counts, key=counts.count), "` and `".join(series.sizes)
            why = f"several cases with {axis}={repeated} differ only in `{sizes}`, which grows with"
            yield "kind", f"{why} `{axis}`; add an axis to `cases` that names each series"
    if all(len(counts) == 1 for counts in series.counts.values()):
        hint = "; if the problem's size grows with it, say `kind: weak`"
        why = f"no two cases differ only in `{axis}`"
        yield "kind", why + (hint if scaling.kind == "strong" else " and the problem's size")
    printed_or_timed = (rule for rule in metrics.values() if not rule.measure)
    if not any(speed_kind(rule.unit, rule.better, scaling.kind) for rule in printed_or_timed):
        why = f"no metric gives a speed-up in {scaling.kind} scaling"
        yield "kind", f"{why}; measure an elapsed time, or a total rate in a unit like `cells/s`"
