"""Words the answer of `checkup`: a sentence, what is wrong, and a table of the checks."""

from collections.abc import Iterable, Iterator, Sequence

from provenbench.analysis.checkup.health import ECC, WORST_FIRST, Check, checks_of, health_of
from provenbench.analysis.checkup.results import check_results
from provenbench.analysis.diagnoses.finding import listed
from provenbench.analysis.points import grouped, stored_points
from provenbench.model.checkup import AXIS
from provenbench.model.numerals import counted, rounded
from provenbench.records.evidence import Gap, Line
from provenbench.report.text.context import days
from provenbench.report.text.displays import Display


def display_of(checks: Sequence[Check]) -> Display:
    ran = [check for check in checks if check.status != "skipped"]
    columns: dict[str, list[str]] = {
        "device": [c.device * (not n or c.device != ran[n - 1].device) for n, c in enumerate(ran)],
        "check": [check.name for check in ran],
        "status": [check.status for check in ran],
        "result": [rounded(check.value) for check in ran],
        "expected": [rounded(check.expected) for check in ran],
        "unit": [check.unit or "" for check in ran],
        "basis": [check.basis or "" for check in ran],
    }
    remarks, details = list(_remarks(checks)), [f"  {line}" for line in _troubles(checks)]
    return Display(columns, ["result", "expected"], remarks, answer_of(checks), details)


def answer_of(checks: Sequence[Check]) -> str:
    health = health_of(checks)
    found = [check for check in checks if check.status == health] or checks
    devices = listed(list(dict.fromkeys(check.device for check in found)))
    return {
        "healthy": f"Healthy: every answer of {devices} was right, and no speed was too low.",
        "faulty": f"Faulty: {devices} cannot be trusted to compute correctly.",
        "slow": f"Slow: {devices} ran below the expected speed, and no answer was wrong.",
        "inconclusive": f"Inconclusive: no fault was found, but {devices} could not be cleared.",
    }[health]


def verdict_lines(lines: Iterable[Line]) -> list[str]:
    """Answer for the checkups among a study's results, if it has any, and say what is wrong."""
    candidates = [line for line in lines if AXIS in line.axes]
    results = check_results(stored_points(candidates)) if candidates else []
    checks, workloads = checks_of(results, by_target=True), {r.point.row.workload for r in results}
    checks += (
        Check(gap.target, str(gap.axes[AXIS]), "inconclusive", "there is no result yet")
        for gap in candidates
        if isinstance(gap, Gap) and gap.status == "pending" and gap.workload in workloads
    )
    if not checks:
        return []
    # A sweep keeps the results that it has, so the verdict may be much older than the sweep.
    when = days(result.point.record.date for result in results)
    return [f"{answer_of(checks)} The checks ran on {when}.", *_troubles(checks)]


def _troubles(checks: Sequence[Check]) -> Iterator[str]:
    for status in WORST_FIRST[:-1]:
        yield from _by_reason(
            [c for c in checks if c.status == status], f"{{}} is {status} in {{}}: {{}}."
        )


def _remarks(checks: Sequence[Check]) -> Iterator[str]:
    for check in checks:
        if check.name in ("memory", "warming", ECC) and check.status == "healthy":
            yield f"{check.device}, {check.name}: {check.reason}."
    skipped = [check for check in checks if check.status == "skipped"]
    yield from _by_reason(skipped, "Not checked on {}: {} ({}).")
    for device, own in grouped(checks, lambda check: check.device).items():
        if (result := own[0].result) and result.is_cpu:
            cpu = result.point.record.provenance["machine"]["cpu"]
            if barred := cpu["logical_cpus"] - cpu["usable_cpus"]:
                cores = counted(barred, "core")
                yield f"Not checked on {device}: {cores} (not granted to this process)."
    if any(c.status == "healthy" and c.value and not c.expected for c in checks):
        yield "Where `expected` is empty, the answers were judged and the speed was not."
    if any(check.basis == "floor" and check.name == "fp32" for check in checks):
        yield "A `floor` is far below the usual speed. A `--baseline` shows smaller losses."


def _by_reason(checks: Sequence[Check], form: str) -> Iterator[str]:
    for (device, reason), alike in grouped(checks, lambda c: (c.device, c.reason)).items():
        yield form.format(device, ", ".join(check.name for check in alike), reason.rstrip("."))
