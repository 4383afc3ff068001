"""Results in the terminal: a table for each workload, what `--verbose` adds, and `history`."""

import collections
import shlex
from collections.abc import Iterable, Iterator

import pandas as pd
from rich.text import Text

from provenbench.analysis.compare.side_by_side import scores_of
from provenbench.analysis.history import APART, Change, Run
from provenbench.analysis.points import grouped
from provenbench.analysis.summary import Row, ScalingCells, rows_of
from provenbench.model.numerals import rounded
from provenbench.records.evidence import Entry, Line, marked
from provenbench.records.record import FAILURES
from provenbench.report.text.context import WEAK, cautions, claims, described, is_weak, status_of
from provenbench.report.text.terminal import console, print_table, printable
from provenbench.report.text.wording import with_span
from provenbench.study.cases import spaced, with_short_hashes


def print_summary(summary: pd.DataFrame, *, ids: bool = False) -> None:
    """Print the tables, today's first, and then their devices, drivers and dates."""
    out, rows = console(), rows_of(summary)
    groups = grouped(rows, lambda row: (row.evidence != "current", row.evidence, row.workload))
    for (past, evidence, workload), group in sorted(groups.items(), key=lambda item: item[0][:2]):
        out.print(f"\n{marked(printable(workload), evidence)}", style="bold")
        _print_group(group, dated=past, ids=ids)
    out.print()
    for line in claims(row for row in rows if row.evidence in ("current", "carried-forward")):
        out.print(printable(line), style="dim", soft_wrap=True)
    for line in cautions(row for row in rows if row.evidence == "current"):
        out.print(printable(line), soft_wrap=True)
    if any(map(is_weak, rows)):
        out.print(WEAK)


def print_scores(lines: Iterable[Line]) -> None:
    """Print `fast_p`, where the lines have a folder of problems."""
    for score in scores_of(lines):
        console().print(printable(score.sentence), soft_wrap=True)


def _print_group(rows: list[Row], *, dated: bool, ids: bool) -> None:
    notes: dict[str, list[str]] = collections.defaultdict(list)
    shown = []
    for target, on_target in grouped(rows, lambda row: row.target).items():
        # A target that is not there gets one line, not one for each case.
        if not any(row.id for row in on_target) and len({row.reason for row in on_target}) == 1:
            notes[f"{target}: {on_target[0].status}: {on_target[0].reason}"] = []
        else:
            shown += on_target
    for row in shown:
        if row.reason:
            notes[f"{row.target}: {row.status}: {row.reason}"].append(row.case)

    several = len({row.metric for row in shown}) > 1
    extras = dict.fromkeys(name for row in shown for name in row.extras)
    numeric = ["median", "95% interval", "device time", "p95", "throughput"]
    numeric += ["speed-up", "efficiency", "N", *extras]
    lines = [
        [
            spaced(with_short_hashes(row.case)),
            row.metric if several else "",
            row.target,
            Text(row.status, style="red bold") if row.status in FAILURES else status_of(row),
            *_numbers(row),
            *[f"{v:,}" if isinstance(v, int) else rounded(v) for v in map(row.extras.get, extras)],
            (row.date or "")[:16] if dated else "",
            row.label or "",
            (row.id or "") if ids else "",
        ]
        for case in grouped(shown, lambda row: row.case).values()
        for row in case
    ]
    if lines:
        headers = ["case", "metric", "target", "status", *numeric, "date", "label", "id"]
        print_table(headers, lines, numeric)
    for note, cases in notes.items():
        more = f" and {len(cases) - 1} more" if len(cases) > 1 else ""
        which = f" [{cases[0]}{more}]" if any(cases) else ""
        console().print(printable(f"  {note}{which}"), soft_wrap=True)


def _numbers(row: Row) -> list[str]:
    if row.median is None:
        return [""] * 8
    scaling = row.scaling or ScalingCells()
    return [
        f"{rounded(row.median)} {row.unit}".strip(),
        "" if row.ci_low is None else f"{rounded(row.ci_low)}–{rounded(row.ci_high)}",
        f"{rounded(row.device_median)} {row.unit}" if row.device_median else "",
        rounded(row.p95),
        f"{rounded(row.throughput)} {row.throughput_unit}" if row.throughput else "",
        with_span(*scaling[:3], suffix="×"),
        with_span(*scaling[3:]),
        str(row.processes or ""),
    ]


def descriptions(entries: Iterable[Entry]) -> Iterator[str]:
    """Yield the lines that `--verbose` prints."""
    for entry in entries:
        record, about = entry.record, entry.record.about
        yield f"{record.workload} {record.case} on {entry.target}: {record.status}"
        if build := about.get("build"):
            yield f"  build: {shlex.join(build['command'])}"
        for program in about.get("builds", []):
            yield f"  build: {shlex.join([program['file'] or 'kernels', *program['options']])}"
        if record.warmup and record.warmup.first_call_ms is not None:
            setup, first = map(rounded, (record.warmup.setup_ms, record.warmup.first_call_ms))
            yield f"  set-up {setup} ms, first call {first} ms, with whatever they compiled"
        yield from (f"  {name}: {value}" for name, value in about.get("details", {}).items())
        for launch in about.get("launches", []):
            items, group = ("×".join(map(str, launch[n] or "?")) for n in ("items", "group"))
            yield f"  launch: {launch['kernel']}, {items} items in groups of {group}"


def run_cells(run: Run) -> dict[str, str]:
    records = ", ".join(f"{count} {name}" for name, count in run.records.items())
    shown = {"date": (run.date or "")[:19], "records": records, "changed": "; ".join(run.changed)}
    return {name: str(value or "") for name, value in (vars(run) | shown).items()}


def change_cells(change: Change) -> dict[str, str]:
    row, digits = change.after.row, 10 if change.along_commits else 19
    start, end = (str(change.place(point))[:digits] for point in (change.before, change.after))
    at = end if change.kind == "step" else f"{start} to {end}"
    others = {name: both for name, both in change.differs.items() if name != "commit"}
    return {
        "workload": row.workload,
        "case": spaced(change.case),
        "metric": row.metric,
        "target": row.target,
        "kind": change.kind,
        "at": f"{at} {change.subject}" if change.along_commits else at,
        "ratio": rounded(change.ratio),
        "change": change.direction,
        "differs": "; ".join(described([others])),
        "note": "" if change.interleaved else APART,
    }
