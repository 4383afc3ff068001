"""The lines under a table or figure: where and when it was measured, and what to beware of."""

from collections.abc import Collection, Iterable

from provenbench.analysis.points import grouped
from provenbench.analysis.summary import Row
from provenbench.model.disturbance import DISTURBED
from provenbench.records.evidence import marked
from provenbench.study.cases import with_short_hashes
from provenbench.workloads.presentation import CAUTIONS

WEAK = "Fewer than 6 processes: those intervals are weak."
_OF_CLOCKS = {
    "lowered_clock": "the GPU's clock stayed lowered in",
    "device_clock": "device time is",
    DISTURBED: "the time may be too long, since other work disturbed",
}


def claims(rows: Iterable[Row]) -> list[str]:
    """Return a line for each target and device: `gpu: NVIDIA H100, driver 580.159, 2026-12-25`."""
    systems = grouped(
        (r for r in rows if r.id), lambda r: (r.target, r.evidence, r.device, r.driver)
    )
    return [
        f"{marked(target, evidence)}: {device or 'device not stated'}, "
        f"driver {driver or 'not stated'}, {days(row.date for row in own)}"
        for (target, evidence, device, driver), own in systems.items()
    ]


def cautions(rows: Iterable[Row], *, without: Collection[str] = ()) -> list[str]:
    """Return what a reader must know about these rows, most of it from their workloads.

    `without` names keys of their details that the caller shows in its own way, or not at all.
    """
    rows = list(rows)
    found = ((row.target, hook(row.axes, row.details)) for row in rows for hook in CAUTIONS)
    targets = grouped(dict.fromkeys(pair for pair in found if pair[1]), lambda pair: pair[1])
    lines = [f"{', '.join(t for t, _ in own)}, {caution}." for caution, own in targets.items()]
    of_clocks = [
        (row, f"{words} {row.details[name]}")
        for name, words in _OF_CLOCKS.items()
        for row in rows
        if name in row.details and name not in without
    ]
    for (target, workload, caution), pairs in grouped(
        of_clocks, lambda pair: (pair[0].target, pair[0].workload, pair[1])
    ).items():
        lines.append(f"{target}, {workload}{which_cases([row for row, _ in pairs])}: {caution}.")
    return lines


def which_cases(rows: list[Row]) -> str:
    """Name the first few cases, to follow a workload's name: ` [n=1; n=2]`."""
    cases = list(dict.fromkeys(with_short_hashes(row.case) for row in rows if row.case))
    more = f" and {len(cases) - 3} more" if len(cases) > 3 else ""
    return f" [{'; '.join(cases[:3])}{more}]" if cases else ""


def days(dates: Iterable[str | None]) -> str:
    """Format a span of dates: `2026-06-03`, or `2026-06-03 to 2026-06-05`."""
    known = sorted(date[:10] for date in dates if date)
    return " to ".join(dict.fromkeys((known[0], known[-1]))) if known else "no date"


def status_of(row: Row) -> str:
    """Return the status to show beside a figure."""
    return f"{row.status}, {DISTURBED}" if row.is_disturbed else row.status


def is_weak(row: Row) -> bool:
    """Return whether a row has under six processes, too few for a 95% interval of a median."""
    return row.processes == 1 or (row.ci_low is not None and (row.processes or 0) < 6)
