"""What the report says, before it is rendered as a page or as Markdown."""

import functools
import operator
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from provenbench.analysis.compare.rankings import TARGET, Ranking, Reproduced, rankings_along
from provenbench.analysis.compare.side_by_side import SideBySide, scores_of
from provenbench.analysis.diagnoses import findings_of
from provenbench.analysis.diagnoses.finding import Finding
from provenbench.analysis.efficiency import Efficiency, efficiency_of
from provenbench.analysis.points import Point, grouped, latest_entries, points_of
from provenbench.analysis.summary import Row, rows_of, summary_of
from provenbench.analysis.totals import with_totals
from provenbench.model.axes import PASS_AXIS
from provenbench.model.judging import PROBLEM_AXIS
from provenbench.model.numerals import counted
from provenbench.records import merged
from provenbench.records.evidence import Evidence, Gap, Line, others_than
from provenbench.records.record import FAILURES, age_order
from provenbench.report.charts.chart import Chart
from provenbench.report.charts.scales import Palette, on_shared_scales
from provenbench.report.charts.study_charts import study_charts, workload_charts
from provenbench.report.text import timings
from provenbench.report.text.answers import Answer, answer_of, current_results, reproduction_of
from provenbench.report.text.checkup import verdict_lines
from provenbench.report.text.context import (
    boundary_of,
    cautions,
    days,
    names_in_stack,
    system_table,
    which_cases,
)
from provenbench.report.text.grids import point_name
from provenbench.report.workload_results import WorkloadResults, workload_results
from provenbench.study.cases import COMPARATOR_AXIS
from provenbench.study.loading import Study

_MOST_SAVED_CHARTS = 10
_MOST_TROUBLES = 3
_MOST_STACKS = 6


@dataclass(frozen=True, eq=False)
class WorkloadSection:
    """One workload: today's results, or the historical ones, which stand apart."""

    results: WorkloadResults
    charts: list[Chart]
    published: Sequence[Chart] = ()
    """The charts of the bundle that the study reproduces."""
    saved: SideBySide | None = None
    """The comparison that `time`, `bench` or `judge` made, if it saved these results."""

    @property
    def rows(self) -> list[Row]:
        return [point.row for point in self.results.points]

    @functools.cached_property
    def answer(self) -> Answer | None:
        if not self.saved:
            return answer_of(self.results)
        remarks = (f"{remark}." for remark in timings.remarks_on(self.saved))
        at = f"At {where}: " if (where := _point_of(self.rows[0])) else ""
        return Answer(at + " ".join(timings.answers(self.saved)), " ".join(remarks))

    @property
    def notes(self) -> list[str]:
        """What the checks or the clock do not cover, and what a reader must beware of."""
        noted = ((p.row, n) for p in self.results.points for n in p.record.about.get("notes", []))
        notes = grouped(noted, lambda pair: pair[1]).items()
        name = self.results.name
        said = (f"{name}{which_cases([row for row, _ in pairs])}: {note}." for note, pairs in notes)
        return [*said, *cautions(self.rows)]


@dataclass(frozen=True)
class Contents:
    """Everything that the report's templates read."""

    study: Study
    points: list[Point]
    """Every result of every record."""
    latest: list[Point]
    """Today's results, and the newest of every other case."""
    gaps: list[Row]
    sections: list[WorkloadSection]
    """Today's workloads, and then what was saved, newest first. The first gives the answer."""
    historical: list[WorkloadSection]
    rooflines: list[Chart]
    findings: list[Finding]
    published: list[WorkloadResults] | None
    checkup: list[str]
    """The verdict on the study's checkups, if it has any, and then what is wrong."""

    @property
    def charts(self) -> list[Chart]:
        today = (chart for section in self.sections for chart in section.charts)
        past = (chart for section in self.historical for chart in section.charts)
        return [*today, *self.rooflines, *past]

    @property
    def saved(self) -> list[Point]:
        return [p for section in self.sections if section.saved for p in section.results.points]

    def of_class(self, evidence: str) -> list[Point]:
        return [point for point in self.points if point.entry.evidence == evidence]

    @property
    def answer(self) -> Answer:
        if self.checkup:  # no other result can be trusted further than the machine
            return Answer(self.checkup[0], " ".join(self.checkup[1 : 1 + _MOST_TROUBLES]))
        if self.sections and (answer := self.sections[0].answer):
            return answer
        if self.of_class("current"):
            return Answer("No current result has a figure.")
        stored = ["The imported and historical ones follow."] if self.historical else []
        return Answer("No result is current.", " ".join([*self.absences, *stored]))

    @property
    def counts(self) -> dict[str, int]:
        """How many of today's cases have each status, failures first, less absent devices'.

        A case whose saved result the report shows does not count as pending.
        """
        place = operator.attrgetter("target", "workload", "case")
        saved = {place(point.row) for point in self.saved}
        rows = [point.row for point in self.of_class("current")]
        rows += [row for row in self.gaps if row.status == "pending" and place(row) not in saved]
        cases = {place(row): row.status for row in rows}.values()
        counts = {status: len(group) for status, group in grouped(cases, str).items()}
        return dict(sorted(counts.items(), key=lambda pair: (pair[0] not in FAILURES, pair[0])))

    @property
    def disturbed(self) -> int:
        """How many of today's cases have a result that stayed disturbed."""
        return len({p.row.id for p in self.of_class("current") if p.row.is_disturbed})

    @property
    def scope(self) -> str:
        rows = [point.row for point in self.of_class("current")]
        workloads, targets = {row.workload for row in rows}, {row.target for row in rows}
        span = f"{counted(len(workloads), 'workload')} on {counted(len(targets), 'target')}"
        return f"{span}, {days(row.date for row in rows)}" if rows else ""

    @functools.cached_property
    def stacks(self) -> dict[str, str]:
        """What each target's current results name. With many targets, only Systems has this."""
        rows = grouped((point.row for point in self.of_class("current")), lambda row: row.target)
        named = {target: ", ".join(names_in_stack(group)) for target, group in rows.items()}
        return {t: text for t, text in named.items() if text and len(rows) <= _MOST_STACKS}

    @property
    def scores(self) -> list[str]:
        return [score.sentence for score in scores_of(point.entry for point in self.latest)]

    @property
    def failures(self) -> list[list[Row]]:
        return _by_cause(p.row for p in self.of_class("current") if p.row.status in FAILURES)

    @property
    def unmeasured(self) -> list[list[Row]]:
        """The skipped and the pending cases, less those of absent devices."""
        skipped = [point.row for point in self.of_class("current") if point.row.status == "skipped"]
        return _by_cause([*skipped, *(row for row in self.gaps if row.status == "pending")])

    @property
    def absences(self) -> list[str]:
        """One sentence for each target that is skipped, as for a device that is absent."""
        absent = {row.target: row.reason for row in self.gaps if row.status == "skipped"}
        return [f"The target {name} is skipped: {why}." for name, why in absent.items()]

    @functools.cached_property
    def overall(self) -> list[Ranking]:
        """The targets' rankings over all workloads, for each metric that several of them have."""
        rankings = rankings_along(TARGET, self.latest)
        return [ranking for ranking in rankings if len(ranking.workloads) > 1]

    @functools.cached_property
    def reproduction(self) -> list[Reproduced] | None:
        here = [section.results for section in self.sections]
        return None if self.published is None else reproduction_of(self.published, here)

    @property
    def repeats(self) -> list[Point]:
        """The newest run of each label, for the cases that have several."""
        labelled = (p for p in self.points if p.row.label and p.entry.evidence != "excluded")
        ordered = sorted(labelled, key=lambda point: age_order(point.record))
        newest = {(p.entry.target, p.case, p.row.label): p for p in ordered}.values()
        cases = grouped(newest, lambda point: (point.entry.target, point.case)).values()
        repeated = (point for runs in cases if len(runs) > 1 for point in runs)
        return sorted(repeated, key=lambda point: (point.entry.place, point.row.label or ""))

    def systems(self, *, historical: bool) -> dict[str, dict[str, str]]:
        entries = (point.entry for point in [*self.latest, *self.repeats])
        shown = [entry for entry in entries if (entry.evidence == "historical") == historical]
        return system_table(shown or [point.entry for point in self.saved])

    @property
    def efficiencies(self) -> list[Efficiency]:
        prices = merged.prices(self.study)
        watts = {name: target.watts for name, target in self.study.config.targets.items()}
        efficiencies = (
            efficiency_of(point, prices.get(point.row.target), watts.get(point.row.target))
            for point in self.of_class("current")
        )
        return list(filter(None, efficiencies))

    @property
    def boundary(self) -> list[str]:
        return [*boundary_of(self.latest, {p.row.evidence for p in self.points}), *self.absences]


def _by_cause(rows: Iterable[Row]) -> list[list[Row]]:
    cases = {(row.target, row.workload, row.case): row for row in rows}.values()
    return list(grouped(cases, lambda r: (r.target, r.workload, r.status, r.reason)).values())


def contents_of(study: Study, today: list[Line], published: Evidence | None = None) -> Contents:
    """Work out a study's report from today's lines, its other records, and what it reproduces."""
    return contents_from(study, Evidence(today, list(others_than(today, study))), published)


def contents_from(study: Study, evidence: Evidence, published: Evidence | None = None) -> Contents:
    """Work out a report from the given evidence alone, such as a bundle's."""
    points = points_of(evidence.entries)
    by_id = grouped(points, lambda point: point.record.id)
    latest = [
        point
        for entry in with_totals(latest_entries(evidence))
        for point in by_id.get(entry.record.id, ())
    ]
    gaps = rows_of(summary_of(line for line in evidence.today if isinstance(line, Gap)))

    # Today's charts take their colours first, as they do in `results/figures`.
    palette = Palette()
    workloads = workload_results((p for p in latest if p.row.evidence != "historical"), study)
    charts = grouped(study_charts(workloads, palette), lambda chart: chart.workload)
    claimed = current_results(published, study) if published else None
    theirs = grouped(study_charts(claimed or [], palette), lambda chart: chart.workload)
    sections = []
    for results in workloads:
        here, there = charts.get(results.name, []), theirs.get(results.name, [])
        both = on_shared_scales([*here, *there]) if there else here
        sections.append(WorkloadSection(results, both[: len(here)], both[len(here) :]))
    if lead := max(sections, key=_interest, default=None):
        sections.sort(key=lambda section: section is not lead)
    sections += _saved_sections(points, palette)
    past = workload_results(point for point in latest if point.row.evidence == "historical")
    historical = [WorkloadSection(results, workload_charts(results, palette)) for results in past]
    rest = charts.get(None, []), findings_of(evidence), claimed, verdict_lines(evidence.today)
    return Contents(study, points, latest, gaps, sections, historical, *rest)


def _saved_sections(points: Iterable[Point], palette: Palette) -> Iterator[WorkloadSection]:
    """Yield a section for each table that `time`, `bench` or `judge` saved, newest first."""
    saved = (point for point in points if point.entry.is_saved)
    ordered = sorted(saved, key=lambda point: age_order(point.record), reverse=True)
    for number, sides in enumerate(grouped(ordered, lambda p: p.record.session).values()):
        sides.sort(key=lambda side: side.record.about["side"]["position"])
        compared, row = SideBySide(side.record for side in sides), sides[0].row
        when = (row.date or "")[:19].replace("T", " ")
        problem = str(row.axes.get(PROBLEM_AXIS, ""))
        name = " ".join(filter(None, (row.workload, problem, _point_of(row))))
        results = WorkloadResults(f"{name}, saved {when}", sides, saved_clock=compared.clock)
        is_drawn = number < _MOST_SAVED_CHARTS and compared.passed
        charts = workload_charts(results, palette) if is_drawn else []
        yield WorkloadSection(results, charts, saved=compared)


def _point_of(row: Row) -> str:
    """Name the point of a grid, or the pass, at which `bench` or `judge` saved a row."""
    is_of_bench = COMPARATOR_AXIS in row.axes and row.workload == "bench"
    kept = (a for a in row.axes if a == PASS_AXIS or (is_of_bench and a != COMPARATOR_AXIS))
    return point_name({axis: row.axes[axis] for axis in kept})


def _interest(section: WorkloadSection) -> tuple[bool, bool]:
    """Prefer a workload that compares current results, and then one that has any."""
    is_compared = any(r.example.row.evidence == "current" for r in section.results.rankings)
    return is_compared or bool(section.results.curves), bool(section.answer)
