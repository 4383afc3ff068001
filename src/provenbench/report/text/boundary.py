"""The sentences that say what a study's results are, and are not, evidence of."""

from collections.abc import Iterator, Sequence

from provenbench.analysis.points import Point, grouped
from provenbench.model.numerals import counted
from provenbench.report.text.footers import WEAK, is_weak


def boundary_of(latest: Sequence[Point], classes: set[str]) -> Iterator[str]:
    """`latest` has the newest result of each case, and `classes` those of every stored one."""
    current = [point for point in latest if point.row.evidence == "current"]
    yield (
        "Each figure is a claim about the device, driver and date in its row, and about those "
        "alone: not about another driver, another card of that name, or another size."
    )
    yield from _methods(current)
    yield (
        "A speed-up is taken process by process where two cases ran side by side, so it can "
        "differ from the ratio of their medians. Inconclusive is not a tie: level means within 5%."
    )
    counts = {
        "are unverified: nothing checked their answers": sum(
            point.row.status == "unverified" for point in current
        ),
        "did not confirm which device they ran on": sum(map(_is_unconfirmed, current)),
        "ran on the machine's own software, which no lock pins": sum(
            not point.record.provenance["lock"] for point in current
        ),
    }
    yield from (f"{n:,} of the current rows {what}." for what, n in counts.items() if n)
    if any(is_weak(point.row) for point in current):
        yield WEAK
    if "carried-forward" in classes:
        yield (
            "Carried-forward rows were not measured for this study as it is today. They are "
            "marked, and enter no mean or ranking with current rows."
        )
    if "historical" in classes:
        yield (
            "Historical rows are of other hardware, software or settings, or were replaced "
            "or imported. They stand apart, with their dates."
        )
    yield from _credits([point for point in latest if point.record.is_imported])


def _methods(current: list[Point]) -> Iterator[str]:
    groups = grouped(current, lambda point: (point.row.workload, point.metric.method))
    for (workload, method), own in groups.items():
        ok = [point.row for point in own if point.row.status == "ok"]
        if counts := sorted({point.row.processes for point in own if point.row.processes}):
            errors = [row.error_over_bound for row in ok if row.error_over_bound is not None]
            span = " to ".join(map(str, dict.fromkeys((counts[0], counts[-1]))))
            worst = f", with errors of at most {max(errors):.0%} of their bound" if errors else ""
            yield (
                f"{workload}: {method}; the median of {span} fresh processes after a warm-up. "
                f"{len(ok):,} of {len(own):,} rows passed their check in every process{worst}."
            )


def _credits(imported: list[Point]) -> Iterator[str]:
    def source(point: Point) -> tuple[str, str | None, str | None]:
        given = point.record.provenance
        return point.entry.target, given.get("tool"), given.get("credit")

    for (target, tool, credit), own in grouped(imported, source).items():
        credited = f" Credit: {credit}" if credit else ""
        yield f"{target}: {counted(len(own), 'row')} imported from {tool}, unverified.{credited}"


def _is_unconfirmed(point: Point) -> bool:
    """Return whether a command ran on a device that its output was not checked for."""
    given = point.record.conditions
    return bool(given.get("command") and given.get("device") and not given.get("confirm_device"))
