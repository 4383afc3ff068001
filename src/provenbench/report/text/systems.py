"""Describes the hardware and software that records were measured on, and how two differ."""

from collections.abc import Iterable, Mapping, Sequence

from provenbench.analysis.compare.differences import differing
from provenbench.analysis.diagnoses.finding import listed
from provenbench.analysis.points import grouped
from provenbench.analysis.variables import HIDDEN, PREFIX, is_hidden, variables_of
from provenbench.model.numerals import counted
from provenbench.provenance.key import differences
from provenbench.records.evidence import CLASSES, Entry
from provenbench.records.record import Record
from provenbench.report.text.footers import days

_Differences = Mapping[str, Sequence[object]]


def system_of(entries: Sequence[Entry]) -> dict[str, str]:
    """Return the records' system by fact, with every value where they disagree."""
    values: dict[str, dict[str, None]] = {}
    # Records that were measured together share their machine.
    alike = grouped(entries, lambda e: (e.record.session or e.record.date, e.record.device))
    for group in alike.values():
        for name, value in facts_of(group[0].record).items():
            if value:
                values.setdefault(name, {})[str(value)] = None
    return {name: " / ".join(seen) for name, seen in values.items()}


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
        named = (
            {} if "Processor" in described else {"Device": record.device, "Driver": record.driver}
        )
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
        "Variables": _variables_text(record),
        "Governor": cpu["governor"],
        "Motherboard": machine["board"],
        "Memory": f"{machine['memory_gib']} GiB",
        "Disk": " ".join(filter(None, (disk["model"], disk["file_system"]))),
        "OS": machine["os"],
        "Kernel": f"{machine['kernel']} ({machine['architecture']})",
        "Display Server": machine["display_server"],
    }


def _variables_text(record: Record) -> str:
    """List the variables whose values the record shows, and count the others."""
    variables = variables_of(record)
    shown = [f"{name}={value}" for name, value in variables.items() if not is_hidden(value)]
    hidden = len(variables) - len(shown)
    parts = " ".join(shown), hidden and f"{counted(hidden, 'variable')} with hidden values"
    return ", and ".join(part for part in parts if part) or "none"


def described(all_differences: Iterable[_Differences]) -> list[str]:
    """Describe each difference once. Variables with hidden values come last, in one short list."""
    changes: list[str] = []
    hidden: set[str] = set()
    for differs in all_differences:
        hidden.update(_hidden_names(differs))
        for name, values in differs.items():
            if not _is_hidden_variable(name, values):
                before, after = values
                changes += differences({name: before}, {name: after}) or [f"{name} {HIDDEN}"]
    if hidden:
        changes.append(f"{'variables' if len(hidden) > 1 else 'variable'} {listed(sorted(hidden))}")
    return list(dict.fromkeys(changes))


def _hidden_names(differs: _Differences) -> list[str]:
    """Name the differing variables that have no value to show."""
    return [n.removeprefix(PREFIX) for n, both in differs.items() if _is_hidden_variable(n, both)]


def _is_hidden_variable(name: str, values: Sequence[object]) -> bool:
    return name.startswith(PREFIX) and all(value in (HIDDEN, None) for value in values)
