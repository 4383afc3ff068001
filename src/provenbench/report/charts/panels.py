"""Places a panel's data: as bars, along a size or commits, or by rank where there are many."""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from provenbench.analysis.changes import APART, changes_along, in_commit_order
from provenbench.analysis.efficiency import ran_on_its_target
from provenbench.analysis.points import grouped
from provenbench.analysis.summary import Row
from provenbench.model.numerals import rounded
from provenbench.report.charts.chart import Form, Mark, Panel, Scale
from provenbench.report.charts.data import Datum, Measure, label_of, one_line
from provenbench.report.charts.scales import is_wide, named_scale, size_scale
from provenbench.study.figures import SPEED_UP
from provenbench.study.revisions import UNCOMMITTED

MOST_BARS = 64
_MOST_COMMIT_LABELS = 16


class PanelPlan(NamedTuple):
    title: str
    form: Form
    x: Sequence[str]
    data: list[Datum]
    measure: Measure


class StepLabel(NamedTuple):
    place: float
    label: str
    sentence: str


def panel_of(
    plan: PanelPlan,
    y: Scale,
    series_of: Callable[[Datum], int],
    name_of: Callable[[Datum], str],
    xscale: str | None,
) -> tuple[Panel, list[StepLabel]]:
    """Make a panel. `series_of` numbers a datum's series, and `name_of` names it."""
    data, form, steps = plan.data, plan.form, list[StepLabel]()
    if form == "lines":
        places = [float(datum.at[plan.x[0]]) for datum in data]
        x = size_scale(plan.x[0], places, log=xscale == "log" if xscale else is_wide(places, 12))
    elif form == "trend":
        x, places, steps = _along_commits(plan, series_of)
    elif form == "ranks":
        lines = grouped((r for r in data if r.value is not None), series_of).values()
        ranked = [sorted(line, key=lambda datum: datum.value or 0) for line in lines]
        data = [datum for line in ranked for datum in line]
        places = [float(rank) for line in ranked for rank in range(1, len(line) + 1)]
        x = _rank_scale(max(places, default=1))
    else:
        names = [label_of(datum.at, plan.x) or name_of(datum) for datum in data]
        numbers = {name: number for number, name in enumerate(dict.fromkeys(names))}
        x, places = named_scale(", ".join(plan.x), list(numbers)), [numbers[n] for n in names]
        form = "dots" if y.log or plan.measure.column == SPEED_UP else "bars"
    # A failure has no colour to say whose it is.
    is_grouped = plan.form == "bars" and plan.x and len(set(map(series_of, data))) > 1
    marks = [
        _mark(
            datum,
            series_of(datum),
            place,
            form,
            plan.measure,
            f"{name_of(datum)}: " if is_grouped else "",
        )
        for datum, place in zip(data, places, strict=True)
    ]
    marks.sort(key=lambda mark: (mark.x, mark.series))
    return Panel(plan.title, form, x, y, marks, [step[:2] for step in steps], []), steps


def result_key(row: Row) -> str:
    return f"{row.id} {row.metric}"


def _mark(
    datum: Datum, series: int, place: float, form: Form, measure: Measure, owner: str
) -> Mark:
    row, text = datum.point.row, ""
    if datum.value is None:
        text = owner + (row.status if row.reason else f"no {measure.label}")
    elif form in ("bars", "dots"):
        text = rounded(datum.value) + ("×" if measure.column == SPEED_UP else "")
        text += "" if ran_on_its_target(datum.point) else " (CPU)"
        text += "†" if row.status == "unverified" else ""
    hollow = datum.is_inconclusive or row.is_disturbed or row.evidence == "carried-forward"
    hollow = hollow and datum.value is not None and form != "ranks"
    return Mark(series, place, *datum[2:5], text, hollow, result_key(row))


def _rank_scale(count: float) -> Scale:
    ranks = [float(round(1 + (count - 1) * quarter / 4)) for quarter in range(5)]
    return size_scale("cases, each line in order of its own values", ranks, log=False)


def _along_commits(
    plan: PanelPlan, series_of: Callable[[Datum], int]
) -> tuple[Scale, list[float], list[StepLabel]]:
    rows = in_commit_order([datum.point.row for datum in plan.data])
    subjects = {row.revision.commit: one_line(row.revision.subject) for row in rows if row.revision}
    order = {commit: place for place, commit in enumerate(subjects)}
    names = [s if c.startswith(UNCOMMITTED) else f"{c[:7]} {s}" for c, s in subjects.items()]

    def place_of(datum: Datum) -> float:
        revision = datum.point.row.revision
        return order[revision.commit] if revision else 0

    lines = grouped(sorted(plan.data, key=place_of), series_of).values()
    steps = [step for line in lines for step in _steps(line, plan.measure, place_of, names)]
    stepped = {math.ceil(step.place) for step in steps}
    every = math.ceil(len(names) / _MOST_COMMIT_LABELS)
    spaced = (p for p in range(0, len(names), every) if all(abs(p - s) >= every for s in stepped))
    ticks = [(float(place), names[place]) for place in sorted({*stepped, *spaced})]
    return named_scale("", names)._replace(ticks=ticks), [*map(place_of, plan.data)], steps


def _steps(
    line: list[Datum], measure: Measure, place_of: Callable[[Datum], float], names: list[str]
) -> Iterator[StepLabel]:
    """Yield the steps and drifts that `history --changes` finds. Those are of the medians."""
    if measure.column not in ("median", "throughput"):
        return
    places = {datum.point: int(place_of(datum)) for datum in line}
    for change in changes_along(places, along_commits=True):
        ratio = change.ratio if measure.column == "median" else 1 / change.ratio
        label = f"×{rounded(ratio)}{'' if change.interleaved else '?'}"
        start, end = places[change.before], places[change.after]
        doubt = "" if change.interleaved else f": its two sides were {APART}"
        if change.kind == "step":
            yield StepLabel(end - 0.5, label, f"{label} is a step at {names[end]}{doubt}.")
        else:
            span = f"from {names[start]} to {names[end]}"
            yield StepLabel(end, f"{label} drift", f"{label} is a drift {span}{doubt}.")
