"""Finds what is suspicious in the results. A finding claims no cause that was not measured."""

from provenbench.analysis.checkup.results import check_results
from provenbench.analysis.diagnoses import fleet, measuring, patterns, scaling
from provenbench.analysis.diagnoses.finding import Finding
from provenbench.analysis.points import Point, grouped, latest_entries, points_of
from provenbench.model import units
from provenbench.records.evidence import Evidence

# These get one result for each case and target, all of one evidence class.
_ACROSS_ROWS = (measuring.above_ceilings, patterns.idle_axes, patterns.cliffs)
# These get the same results, split by measure, since they take the typical ratio of two targets.
_ACROSS_TARGETS = (patterns.plateaus, patterns.inversions)
# These get the results of one workload on one target.
_WITHIN_ROWS = (
    *(measuring.swapped_directions, measuring.outliers, measuring.drifts, measuring.throttling),
    *(measuring.dispatch, measuring.noise, measuring.changes_along_commits),
    scaling.scaling_limits,
)
# These get all the results of one target.
_OF_TARGETS = (measuring.disturbance, measuring.governor)


def findings_of(evidence: Evidence) -> list[Finding]:
    """Run every diagnosis on the newest result of each case."""
    latest = points_of(latest_entries(evidence))
    points = [point for point in latest if _is_diagnosed(point)]
    findings: list[Finding] = []
    for pool in grouped(points, lambda point: point.entry.evidence).values():
        repeats = grouped((p for p in pool if p.cost), lambda p: (p.entry.target, p.case))
        typical = [sorted(same, key=lambda p: p.cost)[len(same) // 2] for same in repeats.values()]
        findings += [finding for diagnose in _ACROSS_ROWS for finding in diagnose(typical)]
        measures = grouped(typical, _measure).values()
        workloads = grouped(pool, lambda p: (p.row.target, p.row.workload)).values()
        targets = grouped(pool, lambda p: p.row.target).values()
        levels = (_ACROSS_TARGETS, measures), (_WITHIN_ROWS, workloads), (_OF_TARGETS, targets)
        for diagnoses, groups in levels:
            findings += [f for diagnose in diagnoses for group in groups for f in diagnose(group)]
    kept = (e for e in evidence.entries if e.evidence != "excluded" and e.record.is_swept)
    stored = [point for point in points_of(kept) if _is_diagnosed(point)]
    strays = measuring.odd_repeats(stored, points)
    return [
        *fleet.unsound_devices(check_results(latest)),
        *strays,
        *findings,
        *measuring.drifts_along_dates(stored),
    ]


def _is_diagnosed(point: Point) -> bool:
    """Leave out the failures, and the results of `checkup`, which have verdicts of their own."""
    return point.row.median is not None and not point.record.is_checkup


def _measure(point: Point) -> object:
    """Return one key for all speeds, whether times or rates, and one for each other metric."""
    is_speed = units.usually_better(point.row.unit or "") == point.row.better
    return "speed" if is_speed else point.quantity
