"""Places a panel's readings: as bars, along a size or commits, or by rank where there are many."""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from provenbench.analysis.changes import APART, changes_along, in_commit_order
from provenbench.analysis.efficiency import ran_on_its_target
from provenbench.analysis.points import grouped
from provenbench.analysis.summary import Row
from provenbench.model.numerals import rounded
from provenbench.report.charts.chart import Form, Mark, Panel, Scale
from provenbench.report.charts.readings import Measure, Reading, label_of, one_line
from provenbench.report.charts.scales import is_wide, named_scale, size_scale
from provenbench.study.figures import SPEED_UP
from provenbench.study.revisions import UNCOMMITTED

MOST_BARS = 64
_MOST_COMMIT_LABELS = 16


class PanelPlan(NamedTuple):
    title: str
    form: Form
    x: Sequence[str]
    readings: list[Reading]
    measure: Measure


class Step(NamedTuple):
    place: float
    label: str
    sentence: str


def panel_of(
    plan: PanelPlan,
    y: Scale,
    series_of: Callable[[Reading], int],
    name_of: Callable[[Reading], str],
    xscale: str | None,
) -> tuple[Panel, list[Step]]:
    """Make a panel. `series_of` numbers a reading's series, and `name_of` names it."""
    readings, form, steps = plan.readings, plan.form, list[Step]()
    if form == "lines":
        places = [float(reading.at[plan.x[0]]) for reading in readings]
        x = size_scale(plan.x[0], places, log=xscale == "log" if xscale else is_wide(places, 12))
    elif form == "trend":
        x, places, steps = _along_commits(plan, series_of)
    elif form == "ranks":
        lines = grouped((r for r in readings if r.value is not None), series_of).values()
        ranked = [sorted(line, key=lambda reading: reading.value or 0) for line in lines]
        readings = [reading for line in ranked for reading in line]
        places = [float(rank) for line in ranked for rank in range(1, len(line) + 1)]
        x = _rank_scale(max(places, default=1))
    else:
        names = [label_of(reading.at, plan.x) or name_of(reading) for reading in readings]
        numbers = {name: number for number, name in enumerate(dict.fromkeys(names))}
        x, places = named_scale(", ".join(plan.x), list(numbers)), [numbers[n] for n in names]
        form = "dots" if y.log or plan.measure.column == SPEED_UP else "bars"
    # A failure has no colour to say whose it is.
    is_grouped = plan.form == "bars" and plan.x and len(set(map(series_of, readings))) > 1
    marks = [
        _mark(
            reading,
            series_of(reading),
            place,
            form,
            plan.measure,
            f"{name_of(reading)}: " if is_grouped else "",
        )
        for reading, place in zip(readings, places, strict=True)
    ]
    marks.sort(key=lambda mark: (mark.x, mark.series))
    return Panel(plan.title, form, x, y, marks, [step[:2] for step in steps], []), steps


def result_key(row: Row) -> str:
    return f"{row.id} {row.metric}"


def _mark(
    reading: Reading, series: int, place: float, form: Form, measure: Measure, owner: str
) -> Mark:
    row, text = reading.point.row, ""
    if reading.value is None:
        text = owner + (row.status if row.reason else f"no {measure.label}")
    elif form in ("bars", "dots"):
        text = rounded(reading.value) + ("×" if measure.column == SPEED_UP else "")
        text += "" if ran_on_its_target(reading.point) else " (CPU)"
        text += "†" if row.status == "unverified" else ""
    hollow = reading.is_inconclusive or row.is_disturbed or row.evidence == "carried-forward"
    hollow = hollow and reading.value is not None and form != "ranks"
    return Mark(series, place, *reading[2:5], text, hollow, result_key(row))


def _rank_scale(count: float) -> Scale:
    ranks = [float(round(1 + (count - 1) * quarter / 4)) for quarter in range(5)]
    return size_scale("cases, each line in order of its own values", ranks, log=False)


def _along_commits(
    plan: PanelPlan, series_of: Callable[[Reading], int]
) -> tuple[Scale, list[float], list[Step]]:
    rows = in_commit_order([reading.point.row for reading in plan.readings])
    subjects = {row.revision.commit: one_line(row.revision.subject) for row in rows if row.revision}
    order = {commit: place for place, commit in enumerate(subjects)}
    names = [s if c.startswith(UNCOMMITTED) else f"{c[:7]} {s}" for c, s in subjects.items()]

    def place_of(reading: Reading) -> float:
        revision = reading.point.row.revision
        return order[revision.commit] if revision else 0

    lines = grouped(sorted(plan.readings, key=place_of), series_of).values()
    steps = [step for line in lines for step in _steps(line, plan.measure, place_of, names)]
    stepped = {math.ceil(step.place) for step in steps}
    every = math.ceil(len(names) / _MOST_COMMIT_LABELS)
    spaced = (p for p in range(0, len(names), every) if all(abs(p - s) >= every for s in stepped))
    ticks = [(float(place), names[place]) for place in sorted({*stepped, *spaced})]
    return named_scale("", names)._replace(ticks=ticks), [*map(place_of, plan.readings)], steps


def _steps(
    line: list[Reading], measure: Measure, place_of: Callable[[Reading], float], names: list[str]
) -> Iterator[Step]:
    """Yield the steps and drifts that `history --changes` finds. Those are of the medians."""
    if measure.column not in ("median", "throughput"):
        return
    places = {reading.point: int(place_of(reading)) for reading in line}
    for change in changes_along(places, along_commits=True):
        ratio = change.ratio if measure.column == "median" else 1 / change.ratio
        label = f"×{rounded(ratio)}{'' if change.interleaved else '?'}"
        start, end = places[change.before], places[change.after]
        doubt = "" if change.interleaved else f": its two sides were {APART}"
        if change.kind == "step":
            yield Step(end - 0.5, label, f"{label} is a step at {names[end]}{doubt}.")
        else:
            span = f"from {names[start]} to {names[end]}"
            yield Step(end, f"{label} drift", f"{label} is a drift {span}{doubt}.")
