"""Turns planned panels into charts: their series, their shared scales and their captions."""

import collections
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

from provenbench.analysis.compare.rankings import TARGET
from provenbench.analysis.efficiency import ran_on_its_target
from provenbench.analysis.points import grouped, stated_axes
from provenbench.analysis.summary import Row
from provenbench.report.charts.captions import caption_of
from provenbench.report.charts.chart import Chart, Scale, Series
from provenbench.report.charts.colours import COLOURS, Palette
from provenbench.report.charts.panels import PanelPlan, panel_of
from provenbench.report.charts.readings import FREE_TEXT, Reading, label_of, one_line, varying
from provenbench.report.charts.scales import is_wide, value_scale
from provenbench.study.cases import COMPARATOR_AXIS
from provenbench.study.figures import SPEED_UP, FigureEntry

MOST_PANELS = 12
MOST_PAGES = 4
_REACH = 3
"""A scale holds an interval up to this factor from the values, so that one cannot squeeze all."""


@dataclass(frozen=True)
class Layout:
    """The panels of one figure, which may take several pages."""

    name: str
    title: str
    hue: Sequence[str]
    plans: list[PanelPlan]
    figure: FigureEntry = field(default_factory=FigureEntry)
    notes: Sequence[str] = ()
    baselines: Sequence[Row] = ()
    """The rows that its speed-ups are over."""
    across: int | None = None
    shares_scale: bool = True
    for_paper: bool = False
    """Whether a sweep draws it as a PDF too."""

    @property
    def readings(self) -> list[Reading]:
        return [reading for plan in self.plans for reading in plan.readings]

    def charts(self, palette: Palette) -> Iterator[Chart]:
        """Yield a chart for every `MOST_PANELS` panels, up to `MOST_PAGES`."""
        most, notes = MOST_PANELS * MOST_PAGES, [*self.notes]
        if len(self.plans) > most:
            notes.append(f"{most} of {len(self.plans):,} panels are drawn; the tables have all.")
        for page, first in enumerate(range(0, min(most, len(self.plans)), MOST_PANELS), 1):
            name = self.name if page == 1 else f"{self.name}={page}"
            plans = self.plans[first : first + MOST_PANELS]
            yield replace(self, name=name, plans=plans, notes=notes)._chart(palette)

    def _chart(self, palette: Palette) -> Chart:
        readings, first = self.readings, self.plans[0]
        members = grouped(readings, self._series_name)
        numbers = {name: number for number, name in enumerate(members)}
        shared = {
            m: self._scale(own) for m, own in grouped(self.plans, lambda p: p.measure).items()
        }
        made = [
            panel_of(
                plan,
                shared[plan.measure] if self.shares_scale else self._scale([plan]),
                lambda reading: numbers[self._series_name(reading)],
                self._series_name,
                self.figure.xscale,
            )
            for plan in self.plans
        ]
        panels, steps = [panel for panel, _ in made], [s.sentence for _, own in made for s in own]
        is_labelled = all(plan.form == "bars" and not plan.x for plan in self.plans)
        across = self.across or (1 if first.form == "trend" else 2 if len(panels) == 4 else 3)
        return Chart(
            name=self.name,
            workload=readings[0].point.row.workload,
            title=one_line(self.figure.title or self.title),
            subtitle=self._subtitle(),
            has_legend=bool(self.hue) and not is_labelled,
            series=list(self._series(members, palette)),
            panels=panels,
            footer=caption_of(
                panels, readings, first.measure, [*self.notes, *steps], self.baselines
            ),
            across=min(across, len(panels)),
            reference=1 if first.measure.column == SPEED_UP else None,
            inches=self.figure.size,
            formats=("png", "svg", "pdf") if self.for_paper else ("png", "svg"),
        )

    def _series_name(self, reading: Reading) -> str:
        name = label_of(reading.at, self.hue, named=True) or str(reading.at[TARGET])
        is_apart = self.plans[0].form != "bars" and not ran_on_its_target(reading.point)
        return f"{name} (CPU)" if is_apart else name

    def _series(self, members: dict[str, list[Reading]], palette: Palette) -> Iterator[Series]:
        def comparator(reading: Reading) -> str:
            axes = [axis for axis in self.hue[:1] or [COMPARATOR_AXIS] if axis != TARGET]
            return label_of(reading.at, axes, named=True) or reading.point.row.target

        comparators = [comparator(own[0]) for own in members.values()]
        colours, seen = palette.colours(comparators), collections.Counter[str]()
        for number, (name, own) in enumerate(members.items()):
            colour = colours[comparators[number]]
            is_past = all(reading.point.row.evidence == "carried-forward" for reading in own)
            marker = COLOURS.index(colour) + seen[colour]
            yield Series(name, colour, marker, dashed=is_past or seen[colour] > 0)
            seen[colour] += 1

    def _scale(self, plans: list[PanelPlan]) -> Scale:
        readings, measure = [r for plan in plans for r in plan.readings], plans[0].measure
        values = [reading.value for reading in readings if reading.value is not None]
        is_ratio = measure.column == SPEED_UP
        # Rates are comparable across cases, so a short bar says enough. Times grow with the work.
        is_log = is_ratio or is_wide(values, 200 if measure.column == "throughput" else 30)
        log = self.figure.yscale == "log" if self.figure.yscale else is_log
        ends = [end for r in readings for end in (r.low, r.high) if end is not None]
        if values and min(values) > 0:
            least, most = min(values) / _REACH, max(values) * _REACH
            ends = [min(max(end, least), most) for end in ends]
        return value_scale(
            measure.heading,
            [*values, *ends, *([0.9, 1.1] if is_ratio else [])],
            log=log,
            from_zero=plans[0].form != "trend",
            suffix="×" if is_ratio else "",
        )

    def _subtitle(self) -> str:
        """Say what all the readings share, and which way is better."""
        readings, better = self.readings, self.plans[0].measure.better
        first, differing = readings[0], varying([reading.at for reading in readings])
        shared = [
            a
            for a in (*stated_axes(first.point.row), FREE_TEXT, TARGET)
            if a not in (*differing, *self.hue)
        ]
        values = dict.fromkeys(label_of(first.at, [axis], named=True) for axis in shared)
        unsaid = (
            value for value in values if value and value not in self.title.replace(",", "").split()
        )
        parts = ", ".join(unsaid), better and f"{better} is better"
        return " · ".join(filter(None, parts))
