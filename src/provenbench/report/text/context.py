"""The context of results: the systems and dates that they come from, and what they are worth."""

import collections
import itertools
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence

from provenbench.analysis.compare.differences import (
    HIDDEN,
    LOCKED,
    PREFIX,
    differing,
    variables_text,
)
from provenbench.analysis.diagnoses.finding import listed
from provenbench.analysis.points import Point, grouped
from provenbench.analysis.summary import Row
from provenbench.model.disturbance import DISTURBED
from provenbench.model.numerals import counted
from provenbench.provenance.key import differences
from provenbench.provenance.locked_versions import described_lock
from provenbench.records.evidence import CLASSES, Entry, marked
from provenbench.records.record import Record
from provenbench.records.stacks import stack_of
from provenbench.study.cases import with_short_hashes
from provenbench.workloads.presentation import CAUTIONS

WEAK = "Fewer than 6 processes: those intervals are weak."
_OF_CLOCKS = {
    "lowered_clock": "the GPU's clock stayed lowered in",
    "device_clock": "device time is",
    DISTURBED: "the time may be too long, since other work disturbed",
}
_MOST_BESIDE_A_NAME = 2
_Differences = Mapping[str, Sequence[object]]


def claims(rows: Iterable[Row]) -> list[str]:
    """Return a line for each target and device, with its driver, stack and dates."""
    stored = (row for row in rows if row.id)
    systems = grouped(stored, lambda row: (row.target, row.evidence, row.device, row.driver))
    return [f"{marked(*names[:2])}: {claim_of(group)}" for names, group in systems.items()]


def claim_of(rows: Sequence[Row]) -> str:
    """Describe rows of one device: `NVIDIA H100, driver 580.159, cuBLAS 13.1.0, 2026-12-25`."""
    device = rows[0].device or "device not stated"
    return ", ".join([device, *software_of(rows), days(row.date for row in rows)])


def names_in_stack(rows: Iterable[Row]) -> list[str]:
    """List the compilers and then the libraries that some rows name, each with its version."""
    cells = dict.fromkeys((row.compiler, row.libraries) for row in rows)
    texts = [compiler for compiler, _ in cells] + [libraries for _, libraries in cells]
    return list(dict.fromkeys(name for text in texts if text for name in text.split(", ")))


def with_stacks(sides: Mapping[str, Iterable[Row]]) -> list[str]:
    """Name each side with the first compilers or libraries that not all of the sides have."""
    stacks = [names_in_stack(rows) for rows in sides.values()]
    apart = ([n for n in stack if not all(n in other for other in stacks)] for stack in stacks)
    texts = (" and ".join(names[:_MOST_BESIDE_A_NAME]) for names in apart)
    return [
        f"{side} with {text}" if text else side for side, text in zip(sides, texts, strict=True)
    ]


def software_of(rows: Sequence[Row]) -> list[str]:
    """List the driver and the stack of rows that share a driver, and say nothing twice."""
    driver = rows[0].driver or "not stated"
    # A GPU's OpenCL compiler is known by its driver's version, and a CPU's "driver" is a library.
    names = [name for name in names_in_stack(rows) if not name.endswith(f" OpenCL {driver}")]
    is_named = any(n.endswith(f" {driver}") or driver.lower().startswith(n.lower()) for n in names)
    return names if is_named or driver == "none" else [f"driver {driver}", *names]


def cautions(rows: Iterable[Row], *, without: Collection[str] = ()) -> list[str]:
    """Return what a reader must know about these rows, most of it from their workloads.

    `without` names the keys of the rows' details to leave out.
    """
    rows = list(rows)
    by_target = ((row.target, hook(row.axes, row.details)) for row in rows for hook in CAUTIONS)
    targets = grouped(dict.fromkeys(pair for pair in by_target if pair[1]), lambda pair: pair[1])
    lines = [f"{', '.join(t for t, _ in pairs)}, {caution}." for caution, pairs in targets.items()]
    of_clocks: dict[tuple[str, str, str], list[Row]] = collections.defaultdict(list)
    for (name, words), row in itertools.product(_OF_CLOCKS.items(), rows):
        if name in row.details and name not in without:
            of_clocks[row.target, row.workload, f"{words} {row.details[name]}"].append(row)
    for (target, workload, caution), affected in of_clocks.items():
        lines.append(f"{target}, {workload}{which_cases(affected)}: {caution}.")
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
    marks = [DISTURBED] * row.is_disturbed + ["oversubscribed"] * bool(row.oversubscribed)
    return ", ".join([row.status, *marks])


def is_weak(row: Row) -> bool:
    """Return whether a row has under six processes, too few for a 95% interval of a median."""
    return row.processes == 1 or (row.ci_low is not None and (row.processes or 0) < 6)


def boundary_of(latest: Sequence[Point], classes: set[str]) -> Iterator[str]:
    """Yield the sentences that say what a study's results are, and are not, evidence of.

    `latest` has the newest result of each case, and `classes` the evidence classes of all results.
    """
    current = [point for point in latest if point.row.evidence == "current"]
    yield (
        "Each figure is a claim about the device, software and date in its row, and about those "
        "alone: not about another driver or library, another card of that name, or another size."
    )
    yield from _methods(current)
    yield (
        "A speed-up is taken process by process where two cases ran side by side, so it can "
        "differ from the ratio of their medians. Inconclusive is not a tie: level means within 5%."
    )
    unverified = sum(point.row.status == "unverified" for point in current)
    unpinned = sum(not point.record.provenance["lock"] for point in current)
    counts = {
        "are unverified: nothing checked their answers": unverified,
        "did not confirm which device they ran on": sum(map(_is_unconfirmed, current)),
        "ran on the machine's own software, which no lock pins": unpinned,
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
    for (workload, method), points in groups.items():
        ok = [point.row for point in points if point.row.status == "ok"]
        if counts := sorted({point.row.processes for point in points if point.row.processes}):
            errors = [row.error_over_bound for row in ok if row.error_over_bound is not None]
            span = " to ".join(map(str, dict.fromkeys((counts[0], counts[-1]))))
            worst = f", with errors of at most {max(errors):.0%} of their bound" if errors else ""
            yield (
                f"{workload}: {method}; the median of {span} fresh processes after a warm-up. "
                f"{len(ok):,} of {len(points):,} rows passed their check in every process{worst}."
            )


def _credits(imported: list[Point]) -> Iterator[str]:
    def source(point: Point) -> tuple[str, str | None, str | None]:
        given = point.record.provenance
        return point.entry.target, given.get("tool"), given.get("credit")

    for (target, tool, credit), points in grouped(imported, source).items():
        credited = f" Credit: {credit}" if credit else ""
        yield f"{target}: {counted(len(points), 'row')} imported from {tool}, unverified.{credited}"


def _is_unconfirmed(point: Point) -> bool:
    """Return whether a command ran on a device that its output was not checked for."""
    given = point.record.conditions
    return bool(given.get("command") and given.get("device") and not given.get("confirm_device"))


def system_of(entries: Sequence[Entry]) -> dict[str, str]:
    """Return the records' system by fact, with every value where they disagree."""
    values: dict[str, dict[str, None]] = {}
    # Records that were measured together share their machine.
    alike = grouped(entries, lambda e: (e.record.session or e.record.date, e.record.device))
    for group in alike.values():
        for name, value in facts_of(group[0].record).items():
            if value:
                values.setdefault(name, {})[str(value)] = None
    stacks = [stack_of(entry.record) for entry in entries]
    compilers, libraries = (
        ", ".join(dict.fromkeys(f"{n} {v}".strip() for s in stacks for n, v in s[kind].items()))
        for kind in range(2)
    )
    named = {"Compilers": compilers, "Libraries": libraries}
    facts = {name: " / ".join(seen) for name, seen in values.items()}
    return facts | {name: text for name, text in named.items() if text}


def system_table(entries: Sequence[Entry]) -> dict[str, dict[str, str]]:
    """Return a column for each target, and for each of its labelled repeats."""
    groups = grouped(entries, lambda entry: (entry.target, entry.record.label or ""))
    table: dict[str, dict[str, str]] = {}
    for (target, label), column in groups.items():
        classes = ", ".join(name for name in CLASSES if any(e.evidence == name for e in column))
        when = {"Date": days(entry.record.date for entry in column), "Evidence": classes}
        facts = table[f"{target} @{label}" if label else target] = when | system_of(column)
        if hidden := _hidden_names(differing(entries[0].record, column[0].record)):
            facts["Hidden Variables"] = f"differing from {next(iter(table))}: {listed(hidden)}"
    return table


def shared_facts(systems: dict[str, dict[str, str]]) -> dict[str, str]:
    """Return the facts in which several systems all agree."""
    first, *others = list(systems.values()) or [{}]
    return {n: v for n, v in first.items() if others and all(o.get(n) == v for o in others)}


def facts_of(record: Record) -> dict[str, object]:
    """Describe the system of one record. A fact that it lacks is empty."""
    given = record.provenance
    if record.is_imported:
        described = given.get("system", {})
        stated = {"Device": record.device, "Driver": record.driver}
        named = {} if "Processor" in described else stated
        return {**named, **described, "Imported From": given.get("tool")}
    machine, device = given["machine"], given["device"]
    cpu, disk = machine["cpu"], machine["disk"]
    return {
        "Processor": f"{cpu['model']} ({cpu['usable_cpus']} of {cpu['logical_cpus']} CPUs)",
        "Device": device and device["name"],
        "Driver": device and f"{device['platform']} {device['driver']}",
        "OpenCL": device and device["opencl_version"],
        "Kernel Compiler": device and device["compiler"],
        "BLAS": record.uses.get("library:blas"),
        "Environment": f"{given['environment']} ({given['runtime']})",
        "Lock": (given["lock"] or "")[:12],
        "Variables": variables_text(record),
        "Governor": cpu["governor"],
        "Motherboard": machine["board"],
        "Memory": f"{machine['memory_gib']} GiB",
        "Disk": " ".join(filter(None, (disk["model"], disk["file_system"]))),
        "OS": machine["os"],
        "Kernel": f"{machine['kernel']} ({machine['architecture']})",
        "Display Server": machine["display_server"],
    }


def described(all_differences: Iterable[_Differences]) -> list[str]:
    """Describe each difference once. Variables with hidden values come last, in one short list."""
    changes: list[str] = []
    hidden: set[str] = set()
    for differs in all_differences:
        hidden.update(_hidden_names(differs))
        locked = {n.removeprefix(LOCKED): v for n, v in differs.items() if n.startswith(LOCKED)}
        for name, values in differs.items():
            if name == "lock" and locked:
                changes.append(described_lock(locked))
            elif name in ("lock", "libc") and None in values:
                continue  # that follows from the environment or the runtime, which differs too
            elif not _is_hidden_variable(name, values) and not name.startswith(LOCKED):
                use = name.replace("library ", "library:", 1)
                changes += differences({use: values[0]}, {use: values[1]}) or [f"{name} {HIDDEN}"]
    if hidden:
        changes.append(f"{'variables' if len(hidden) > 1 else 'variable'} {listed(sorted(hidden))}")
    return list(dict.fromkeys(changes))


def _hidden_names(differs: _Differences) -> list[str]:
    """Name the differing variables that have no value to show."""
    return [n.removeprefix(PREFIX) for n, both in differs.items() if _is_hidden_variable(n, both)]


def _is_hidden_variable(name: str, values: Sequence[object]) -> bool:
    return name.startswith(PREFIX) and all(value in (HIDDEN, None) for value in values)
