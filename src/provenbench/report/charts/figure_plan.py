"""A figure's plan, and how it becomes charts with panels, series, shared scales and a footer."""

import collections
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from provenbench.analysis.compare.rankings import TARGET
from provenbench.analysis.history import APART, changes_along, in_commit_order
from provenbench.analysis.points import grouped, stated_axes
from provenbench.analysis.summary import Row
from provenbench.model.disturbance import DISTURBED
from provenbench.model.numerals import rounded
from provenbench.report.charts import scales
from provenbench.report.charts.chart import Chart, Form, Mark, Panel, Scale, Series
from provenbench.report.charts.data import (
    EFFICIENCY,
    FREE_TEXT,
    SCALING_SPEED_UP,
    Datum,
    Measure,
    label_of,
    one_line,
    varying,
)
from provenbench.report.charts.scales import COLOURS, Palette
from provenbench.report.text.context import WEAK, cautions, claims, is_weak, with_stacks
from provenbench.study.cases import COMPARATOR_AXIS
from provenbench.study.figures import SPEED_UP, WITHOUT_INTERVAL, FigureEntry
from provenbench.study.revisions import UNCOMMITTED

MOST_PANELS = 12
MOST_PAGES = 4
_MAX_INTERVAL_FACTOR = 3
"""A scale extends at most this far past the values, so a wide interval cannot squeeze them."""
_MOST_NOTES = 5
_BY_RANK = "cases, each line in order of its own values"
MOST_BARS = 64
_MOST_COMMIT_LABELS = 16
_SPEED_UPS = SPEED_UP, SCALING_SPEED_UP
_IDEAL = Series("ideal", "#8a8a8a", None, dashed=True)


class PanelPlan(NamedTuple):
    title: str
    form: Form
    x: Sequence[str]
    data: list[Datum]
    measure: Measure
    ideal: Sequence[tuple[float, float]] = ()
    """The places and values of a scaling study's ideal line."""


class StepLabel(NamedTuple):
    place: float
    label: str
    sentence: str


@dataclass(frozen=True)
class FigurePlan:
    """The panels of one figure, which may take several pages."""

    name: str
    title: str
    hue: Sequence[str]
    panels: list[PanelPlan]
    figure: FigureEntry = field(default_factory=FigureEntry)
    notes: Sequence[str] = ()
    baselines: Sequence[Row] = ()
    """The rows that the figure's speed-ups are measured against."""
    across: int | None = None
    shares_scale: bool = True
    for_paper: bool = False
    """Whether a sweep draws the figure as a PDF too."""

    @property
    def data(self) -> list[Datum]:
        """Each result once. A panel of efficiencies repeats the results of the panel beside it."""
        panels = (plan for plan in self.panels if plan.measure.column != EFFICIENCY)
        return [datum for plan in panels for datum in plan.data]

    def charts(self, palette: Palette) -> Iterator[Chart]:
        """Yield a chart for every `MOST_PANELS` panels, up to `MOST_PAGES`."""
        most, notes = MOST_PANELS * MOST_PAGES, [*self.notes]
        if len(self.panels) > most:
            notes.append(f"{most} of {len(self.panels):,} panels are drawn; the tables have all.")
        for page, first in enumerate(range(0, min(most, len(self.panels)), MOST_PANELS), 1):
            name = self.name if page == 1 else f"{self.name}={page}"
            panels = self.panels[first : first + MOST_PANELS]
            yield replace(self, name=name, panels=panels, notes=notes)._chart(palette)

    def _chart(self, palette: Palette) -> Chart:
        data, first = self.data, self.panels[0]
        members = grouped(data, self._series_name)
        numbers = {name: number for number, name in enumerate(members)}
        by_measure = grouped(self.panels, lambda plan: plan.measure)
        shared = {measure: self._scale(plans) for measure, plans in by_measure.items()}
        ys = (shared[p.measure] if self.shares_scale else self._scale([p]) for p in self.panels)
        made = [self._panel(plan, y, numbers) for plan, y in zip(self.panels, ys, strict=True)]
        panels = [panel for panel, _ in made]
        steps = [label.sentence for _, labels in made for label in labels]
        is_labelled = all(plan.form == "bars" and not plan.x for plan in self.panels)
        across = self.across or (1 if first.form == "trend" else 2 if len(panels) == 4 else 3)
        return Chart(
            name=self.name,
            workload=data[0].point.row.workload,
            title=one_line(self.figure.title or self.title),
            subtitle=self._subtitle(),
            has_legend=bool(self.hue or first.ideal) and not is_labelled,
            series=[*self._series(members, palette), *([_IDEAL] if first.ideal else [])],
            panels=panels,
            footer=self._footer(panels, steps),
            across=min(across, len(panels)),
            reference=1 if first.measure.column == SPEED_UP else None,
            inches=self.figure.size,
            formats=("png", "svg", "pdf") if self.for_paper else ("png", "svg"),
        )

    def _panel(
        self, plan: PanelPlan, y: Scale, series: dict[str, int]
    ) -> tuple[Panel, list[StepLabel]]:
        """Place a panel's data: as bars, along a size or commits, or by rank if there are many."""

        def series_of(datum: Datum) -> int:
            return series[self._series_name(datum)]

        data, form, steps = plan.data, plan.form, list[StepLabel]()
        if form == "lines":
            places = [float(datum.at[plan.x[0]]) for datum in data]
            log = self.figure.xscale == "log" if self.figure.xscale else scales.is_wide(places, 12)
            sizes = [*places, *(float(place) for place, _ in plan.ideal)]
            x = scales.size_scale(plan.x[0], sizes, log=log)
        elif form == "trend":
            x, places, steps = _along_commits(plan, series_of)
        elif form == "ranks":
            lines = grouped((r for r in data if r.value is not None), series_of).values()
            ranked = [sorted(line, key=lambda datum: datum.value or 0) for line in lines]
            data = [datum for line in ranked for datum in line]
            places = [float(rank) for line in ranked for rank in range(1, len(line) + 1)]
            count = max(places, default=1)
            quarters = [float(round(1 + (count - 1) * quarter / 4)) for quarter in range(5)]
            x = scales.size_scale(_BY_RANK, quarters, log=False)
        else:
            names = [label_of(datum.at, plan.x) or self._series_name(datum) for datum in data]
            numbers = {name: number for number, name in enumerate(dict.fromkeys(names))}
            places = [numbers[name] for name in names]
            x = scales.named_scale(", ".join(plan.x), list(numbers))
            form = "dots" if y.log or plan.measure.column == SPEED_UP else "bars"
        # A failure has no colour to say whose it is.
        is_grouped = plan.form == "bars" and plan.x and len(set(map(series_of, data))) > 1
        marks = []
        for datum, place in zip(data, places, strict=True):
            owner = f"{self._series_name(datum)}: " if is_grouped else ""
            marks.append(_mark(datum, series_of(datum), place, form, plan.measure, owner))
        marks += [Mark(len(series), place, value) for place, value in plan.ideal]
        marks.sort(key=lambda mark: (mark.x, mark.series))
        return Panel(plan.title, form, x, y, marks, [step[:2] for step in steps], []), steps

    def _series_name(self, datum: Datum) -> str:
        name = label_of(datum.at, self.hue, named=True) or str(datum.at[TARGET])
        is_apart = self.panels[0].form != "bars" and not datum.point.ran_on_its_target
        return f"{name} (CPU)" if is_apart else name

    def _series(self, members: dict[str, list[Datum]], palette: Palette) -> Iterator[Series]:
        def comparator(datum: Datum) -> str:
            axes = [axis for axis in self.hue[:1] or [COMPARATOR_AXIS] if axis != TARGET]
            return label_of(datum.at, axes, named=True) or datum.point.row.target

        comparators = [comparator(line[0]) for line in members.values()]
        colours, seen = palette.colours(comparators), collections.Counter[str]()
        names = list(members)
        if list(self.hue) == [TARGET]:
            sides = {name: [datum.point.row for datum in line] for name, line in members.items()}
            baseline = {"": list(self.baselines)} if self.baselines else {}
            names = with_stacks(sides | baseline)[: len(sides)]
        for number, (name, line) in enumerate(zip(names, members.values(), strict=True)):
            colour = colours[comparators[number]]
            is_past = all(datum.point.row.evidence == "carried-forward" for datum in line)
            marker = COLOURS.index(colour) + seen[colour]
            yield Series(name, colour, marker, dashed=is_past or seen[colour] > 0)
            seen[colour] += 1

    def _scale(self, panels: list[PanelPlan]) -> Scale:
        data, measure = [r for plan in panels for r in plan.data], panels[0].measure
        values = [datum.value for datum in data if datum.value is not None]
        is_ratio = measure.column == SPEED_UP
        # Rates are comparable across cases, so a short bar says enough. Times grow with the work.
        is_log = is_ratio or scales.is_wide(values, 200 if measure.column == "throughput" else 30)
        log = self.figure.yscale == "log" if self.figure.yscale else is_log
        log = log and measure.column != EFFICIENCY
        ends = [end for r in data for end in (r.low, r.high) if end is not None]
        if values and min(values) > 0:
            least, most = min(values) / _MAX_INTERVAL_FACTOR, max(values) * _MAX_INTERVAL_FACTOR
            ends = [min(max(end, least), most) for end in ends]
        shown = [*values, *ends, *([0.9, 1.1] if is_ratio else [])]
        shown += [value for plan in panels for _, value in plan.ideal]
        label, suffix = measure.heading, "×" if measure.column in _SPEED_UPS else ""
        from_zero = panels[0].form != "trend"
        return scales.value_scale(label, shown, log=log, from_zero=from_zero, suffix=suffix)

    def _subtitle(self) -> str:
        """Say what all the data share, and which way is better."""
        data, better = self.data, self.panels[0].measure.better
        first, differing = data[0], varying([datum.at for datum in data])
        axes = *stated_axes(first.point.row), FREE_TEXT, TARGET
        shared = [axis for axis in axes if axis not in (*differing, *self.hue)]
        values = dict.fromkeys(label_of(first.at, [axis], named=True) for axis in shared)
        said = self.title.replace(",", "").split()
        unsaid = (value for value in values if value and value not in said)
        parts = ", ".join(unsaid), better and f"{better} is better"
        return " · ".join(filter(None, parts))

    def _footer(self, panels: Sequence[Panel], steps: Sequence[str]) -> list[str]:
        """Return the method and the key, then the notes and cautions, then devices and dates."""
        data, measure = self.data, self.panels[0].measure
        rows = [*self.baselines, *(datum.point.row for datum in data)]
        without = [DISTURBED] if measure.on_device else [DISTURBED, "device_clock"]
        noted = [*dict.fromkeys([*self.notes, *steps]), *cautions(rows, without=without)]
        if more := len(noted[_MOST_NOTES:]):
            noted = [*noted[:_MOST_NOTES], f"The report has {more} more of these."]
        method = [*_method(panels, data, measure), *_key(panels, data)]
        if any(row.status == "unverified" for row in self.baselines):
            method.append("The baseline is unverified.")
        is_marked = not self.baselines and all(panel.form != "ranks" for panel in panels)
        if not is_marked and (count := sum(row.is_disturbed for row in rows)):
            method.append(f"Other work disturbed {count:,} of the {len(rows):,} results behind it.")
        return [*filter(None, [" ".join(method)]), *noted, *claims(rows)]


def _method(panels: Sequence[Panel], data: Sequence[Datum], measure: Measure) -> Iterator[str]:
    drawn = [datum for datum in data if datum.value is not None]
    measured = [datum for datum in drawn if not datum.point.record.is_imported]
    is_in_rounds = all(datum.point.record.protocol.get("short_rounds") for datum in drawn)
    if drawn and is_in_rounds and measure.column not in WITHOUT_INTERVAL:
        kind = "Ratios" if measure.column in _SPEED_UPS else "Medians"
        yield f"{kind} of short rounds, in one process."
    elif measure.column in _SPEED_UPS:
        yield "Ratios of medians, paired where the processes ran side by side."
    elif measured and measure.column not in WITHOUT_INTERVAL:
        yield "Medians of the processes' medians."
    if any(datum.low is not None for datum in drawn):
        forms = (p.form in ("bars", "dots") for p in panels)
        shapes = " and ".join(dict.fromkeys("whiskers" if bars else "bands" for bars in forms))
        several = measure.column == SPEED_UP and len(drawn) > 1
        widened = ", widened where several cases share the risk" if several else ""
        yield f"The {shapes} are 95% intervals{widened}."
    if len(measured) < len(drawn):
        yield "Imported rows are as their source gives them."
    if any(is_weak(datum.point.row) for datum in measured):
        yield WEAK
    marks = ((mark, panel.y) for panel in panels for mark in panel.marks)
    if any(m.high and m.low and (m.high > y.high or m.low < y.low) for m, y in marks):
        yield "An interval that meets the edge goes on past it."
    if len({(p.y.low, p.y.high) for p in panels if p.y.label != EFFICIENCY}) > 1:
        yield "Panels differ in scale."


def _key(panels: Sequence[Panel], data: Sequence[Datum]) -> Iterator[str]:
    once = (panel for panel in panels if panel.y.label != EFFICIENCY)
    marks = [(panel.form, mark) for panel in once for mark in panel.marks if mark.result]
    drawn = [datum for datum in data if datum.value is not None]
    doubts = {
        "inconclusive, which is not a tie": any(datum.is_inconclusive for datum in drawn),
        "disturbed by other work": any(datum.point.row.is_disturbed for datum in drawn),
        "more threads or ranks than cores": any(r.point.row.oversubscribed for r in drawn),
        "carried forward": any(r.point.row.evidence == "carried-forward" for r in drawn),
    }
    if any(mark.hollow for _, mark in marks):
        yield f"Hollow: {', or '.join(doubt for doubt, is_so in doubts.items() if is_so)}."
    if any(mark.text.endswith("†") for _, mark in marks):
        yield "† Unverified: nothing checked the answer."
    elif unverified := sum(datum.point.row.status == "unverified" for datum in drawn):
        yield f"{unverified:,} of {len(drawn):,} points are unverified: nothing checked the answer."
    if any(mark.value is None and form in ("lines", "trend") for form, mark in marks):
        yield "× on the lower edge: no figure."
    if left_out := len(data) - len(marks):
        yield f"{left_out:,} with no figure are not drawn."


def _mark(
    datum: Datum, series: int, place: float, form: Form, measure: Measure, owner: str
) -> Mark:
    row, text = datum.point.row, ""
    if datum.value is None:
        text = owner + (row.status if row.reason else f"no {measure.label}")
    elif form in ("bars", "dots"):
        text = rounded(datum.value) + ("×" if measure.column == SPEED_UP else "")
        text += "" if datum.point.ran_on_its_target else " (CPU)"
        text += "†" if row.status == "unverified" else ""
    hollow = datum.is_inconclusive or row.is_disturbed or row.evidence == "carried-forward"
    hollow = (hollow or bool(row.oversubscribed)) and datum.value is not None and form != "ranks"
    return Mark(series, place, *datum[2:5], text, hollow, row.result_key)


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
    return scales.named_scale("", names)._replace(ticks=ticks), [*map(place_of, plan.data)], steps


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
