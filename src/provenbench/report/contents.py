"""What the report says, before it is rendered as a page or as Markdown."""

from collections.abc import Iterator
from dataclasses import dataclass

from provenbench.analysis.diagnoses import findings_of
from provenbench.analysis.diagnoses.finding import Finding
from provenbench.analysis.efficiency import Efficiency, efficiency_of
from provenbench.analysis.fast_p import scores_of
from provenbench.analysis.points import Point, grouped, latest_entries, points_of
from provenbench.analysis.summary import Row, rows_of, summary_of
from provenbench.analysis.totals import with_totals
from provenbench.model.numerals import counted
from provenbench.records import merged
from provenbench.records.evidence import CLASSES, Evidence, Gap, Line, others_than
from provenbench.records.record import age_order
from provenbench.report.chart import Chart
from provenbench.report.charts import layouts_of
from provenbench.report.footers import WEAK, cautions, claims, days, is_weak, which_cases
from provenbench.report.layouts import Layout
from provenbench.report.systems import system_table
from provenbench.study.loading import Study


@dataclass(frozen=True)
class Section:
    """One workload's rows: today's, or the historical ones, which stand apart."""

    workload: str
    historical: bool
    rows: list[Row]
    layouts: list[Layout]


@dataclass(frozen=True)
class Contents:
    """Everything that the report's templates read."""

    study: Study
    points: list[Point]
    """Every result of every record."""
    latest: list[Point]
    """Today's results, and the newest of every other case."""
    gaps: list[Row]
    sections: list[Section]
    findings: list[Finding]

    @property
    def charts(self) -> list[Chart]:
        return [chart for s in self.sections for layout in s.layouts for chart in layout.pages()]

    def of_class(self, evidence: str) -> list[Point]:
        return [point for point in self.points if point.entry.evidence == evidence]

    @property
    def headline(self) -> str:
        counts = {name: len({p.record.id for p in self.of_class(name)}) for name in CLASSES}
        current = [point.row for point in self.of_class("current")]
        rest = ", ".join(f"{n:,} {name}" for name, n in counts.items() if n and name != "current")
        if not current:
            return f"No result is current. Stored: {rest}." if rest else "No result is current."
        statuses = grouped({row.id: row for row in current}.values(), lambda row: row.status)
        workloads, targets = {row.workload for row in current}, {row.target for row in current}
        return (
            f"{counted(len(workloads), 'workload')} on {counted(len(targets), 'target')}, measured "
            f"{days(row.date for row in current)}: "
            f"{', '.join(f'{len(rows):,} {status}' for status, rows in statuses.items())}."
            + (f" Shown apart: {rest}." if rest else "")
        )

    @property
    def scores(self) -> list[str]:
        return [score.sentence for score in scores_of(point.entry for point in self.latest)]

    @property
    def claims(self) -> list[str]:
        return claims(point.row for point in self.latest)

    @property
    def without_medians(self) -> list[list[Row]]:
        """The rows that have no median, grouped by their cause, with failures first."""
        rows = [p.row for p in self.latest if p.row.median is None] + self.gaps
        groups = grouped(rows, lambda r: (r.target, r.workload, r.status, r.reason, r.evidence))
        return sorted(
            groups.values(),
            key=lambda g: (g[0].evidence != "current", g[0].status in ("skipped", "pending")),
        )

    @property
    def repeats(self) -> list[Point]:
        """The newest run of each label, for the cases that have several."""
        labelled = (p for p in self.points if p.row.label and p.entry.evidence != "excluded")
        ordered = sorted(labelled, key=lambda point: age_order(point.record))
        newest = {(p.entry.target, p.case, p.row.label): p for p in ordered}.values()
        cases = grouped(newest, lambda point: (point.entry.target, point.case)).values()
        repeated = (point for runs in cases if len(runs) > 1 for point in runs)
        return sorted(repeated, key=lambda point: (point.entry.place, point.row.label or ""))

    @property
    def systems(self) -> dict[str, dict[str, str]]:
        return system_table([point.entry for point in [*self.latest, *self.repeats]])

    @property
    def efficiencies(self) -> list[Efficiency]:
        prices = merged.prices(self.study)
        watts = {name: target.watts for name, target in self.study.config.targets.items()}
        found = (
            efficiency_of(point, prices.get(point.row.target), watts.get(point.row.target))
            for point in self.of_class("current")
        )
        return list(filter(None, found))

    @property
    def boundary(self) -> Iterator[str]:
        """The sentences that say what the results are, and are not, evidence of."""
        current = self.of_class("current")
        yield (
            "Each figure is a claim about the device, driver and date in its row, and about those "
            "alone: not about another driver, another card of that name, or another size."
        )
        for (workload, method), own in grouped(
            current, lambda p: (p.row.workload, p.metric.method)
        ).items():
            ok = [point.row for point in own if point.row.status == "ok"]
            if counts := sorted({point.row.processes for point in own if point.row.processes}):
                errors = [row.error_over_bound for row in ok if row.error_over_bound is not None]
                span = " to ".join(map(str, dict.fromkeys((counts[0], counts[-1]))))
                worst = (
                    f", with errors of at most {max(errors):.0%} of their bound" if errors else ""
                )
                yield (
                    f"{workload}: {method}; the median of {span} fresh processes after a warm-up. "
                    f"{len(ok):,} of {len(own):,} rows passed their check in every process{worst}."
                )
        counted_cautions = {
            "are unverified: nothing checked their answers": sum(
                point.row.status == "unverified" for point in current
            ),
            "did not confirm which device they ran on": sum(map(_is_unconfirmed, current)),
            "ran on the machine's own software, which no lock pins": sum(
                not point.record.provenance["lock"] for point in current
            ),
        }
        yield from (
            f"{n:,} of the current rows {what}." for what, n in counted_cautions.items() if n
        )
        if any(is_weak(point.row) for point in current):
            yield WEAK
        noted = [(p.row, note) for p in current for note in p.record.about.get("notes", [])]
        for (workload, note), pairs in grouped(noted, lambda n: (n[0].workload, n[1])).items():
            yield f"{workload}{which_cases([row for row, _ in pairs])}: {note}."
        yield from cautions(point.row for point in current)
        if self.of_class("carried-forward"):
            yield (
                "Carried-forward rows were not measured for this study as it is today. They are "
                "marked, and enter no mean or ranking with current rows."
            )
        if self.of_class("historical"):
            yield (
                "Historical rows are of other hardware, software or settings, or were replaced "
                "or imported. They stand apart, with their dates."
            )
        imported = (point for point in self.latest if point.record.is_imported)
        for (target, tool, credit), own in grouped(
            imported,
            lambda p: (
                p.entry.target,
                p.record.provenance.get("tool"),
                p.record.provenance.get("credit"),
            ),
        ).items():
            yield (
                f"{target}: {counted(len(own), 'row')} imported from {tool}, unverified."
                + (f" Credit: {credit}" if credit else "")
            )


def _is_unconfirmed(point: Point) -> bool:
    """Return whether a command ran on a device that its output was not checked for."""
    given = point.record.conditions
    return bool(given.get("command") and given.get("device") and not given.get("confirm_device"))


def contents_of(study: Study, today: list[Line]) -> Contents:
    """Work out a study's report from today's lines and all its other records."""
    evidence = Evidence(today, list(others_than(today, study)))
    points = points_of(evidence.entries)
    by_id = grouped(points, lambda point: point.record.id)
    latest = [
        point
        for entry in with_totals(latest_entries(evidence))
        for point in by_id.get(entry.record.id, ())
    ]
    gaps = rows_of(summary_of(line for line in evidence.today if isinstance(line, Gap)))
    rows = [point.row for point in latest] + gaps
    groups = grouped(rows, lambda row: (row.evidence == "historical", row.workload))
    sections = [Section(name, past, own, layouts_of(own)) for (past, name), own in groups.items()]
    sections.sort(key=lambda section: section.historical)
    return Contents(study, points, latest, gaps, sections, findings_of(evidence))
