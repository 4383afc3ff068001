"""Rows as a table for people."""

import collections
import sys
from collections.abc import Iterable, Sequence

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from provenbench.analysis.points import grouped
from provenbench.analysis.rows import Row, extra_names
from provenbench.model.numerals import rounded
from provenbench.records.record import FAILURES
from provenbench.report.footers import WEAK, claims, is_weak, tuning

_MOST_RICH_LINES = 300  # rich takes a millisecond for each


def console() -> Console:
    """Prints users' text as it is. A pipe has no width to wrap at."""
    width = None if sys.stdout.isatty() else 10_000
    return Console(markup=False, highlight=False, emoji=False, width=width)


def printable(text: str) -> str:
    """A program's output may hold escape sequences."""
    if text.isprintable():
        return text
    return "".join(letter if letter.isprintable() else " " for letter in text)


def print_table(
    headers: Sequence[str], lines: Iterable[Sequence[str | Text]], numeric: Sequence[str] = ()
) -> None:
    """Columns with nothing in them are left out."""
    cells = [[c if isinstance(c, Text) else printable(c) for c in line] for line in lines]
    used = [index for index in range(len(headers)) if any(line[index] for line in cells)]
    if len(cells) > _MOST_RICH_LINES:
        plain = [[str(line[index]) for index in used] for line in (headers, *cells)]
        widths = [max(map(len, column)) for column in zip(*plain, strict=True)]
        sides = [">" if headers[index] in numeric else "<" for index in used]
        form = "  ".join(f"{{:{side}{width}}}" for side, width in zip(sides, widths, strict=True))
        sys.stdout.writelines(form.format(*line).rstrip() + "\n" for line in plain)
        return
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for header in (headers[index] for index in used):
        table.add_column(
            Text(header),
            justify="right" if header in numeric else "left",
            no_wrap=header in numeric,
            overflow="fold",
        )
    for line in cells:
        table.add_row(*(line[index] for index in used))
    console().print(table)


def print_rows(rows: Sequence[Row], *, ids: bool = False) -> None:
    out = console()
    groups = grouped(rows, lambda r: (r["evidence"] != "current", r["evidence"], r["workload"]))
    for (past, evidence, workload), group in sorted(groups.items(), key=lambda item: item[0][:2]):
        out.print(f"\n{printable(workload)}{f' ({evidence})' if past else ''}", style="bold")
        _print_group(group, dated=past, ids=ids)
    out.print()
    for line in claims(row for row in rows if row["evidence"] in ("current", "carried-forward")):
        out.print(printable(line), style="dim", soft_wrap=True)
    for line in tuning(row for row in rows if row["evidence"] == "current"):
        out.print(printable(line), soft_wrap=True)
    if any(map(is_weak, rows)):
        out.print(WEAK)


def _print_group(rows: list[Row], *, dated: bool, ids: bool) -> None:
    notes: dict[str, list[str]] = collections.defaultdict(list)
    shown = []
    for target in dict.fromkeys(row["target"] for row in rows):
        own = [row for row in rows if row["target"] == target]
        # A target that is not there gets one line, not one for each case.
        if not any(row["id"] for row in own) and len({row["reason"] for row in own}) == 1:
            notes[f"{target}: {own[0]['status']}: {own[0]['reason']}"] = []
        else:
            shown += own
    for row in shown:
        if row["reason"]:
            notes[f"{row['target']}: {row['status']}: {row['reason']}"].append(row["case"])

    several = len({row["metric"] for row in shown}) > 1
    numeric = ["median", "95% interval", "p95", "throughput", "N"]
    extras = [name for name in extra_names(shown) if any(r[name] is not None for r in shown)]
    numeric += extras
    order = {case: index for index, case in enumerate(dict.fromkeys(r["case"] for r in shown))}
    lines = [
        [
            row["case"].replace(",", ", "),
            row["metric"] if several else "",
            row["target"],
            Text(row["status"], style="red bold") if row["status"] in FAILURES else row["status"],
            *_numbers(row),
            *(_extra(row.get(name)) for name in extras),
            (row["date"] or "")[:16] if dated else "",
            row["label"] or "",
            (row["id"] or "") if ids else "",
        ]
        for row in sorted(shown, key=lambda row: order[row["case"]])
    ]
    if lines:
        headers = ["case", "metric", "target", "status", *numeric, "date", "label", "id"]
        print_table(headers, lines, numeric)
    for note, cases in notes.items():
        which = (
            f" [{cases[0]}{f' and {len(cases) - 1} more' * (len(cases) > 1)}]" if any(cases) else ""
        )
        console().print(printable(f"  {note}{which}"), soft_wrap=True)


def _numbers(row: Row) -> list[str]:
    if row["median"] is None:
        return [""] * 5
    return [
        f"{rounded(row['median'])} {row['unit']}".strip(),
        "" if row["ci_low"] is None else f"{rounded(row['ci_low'])}–{rounded(row['ci_high'])}",
        rounded(row["p95"]),
        f"{rounded(row['throughput'])} {row['throughput_unit']}" if row["throughput"] else "",
        str(row["processes"] or ""),
    ]


def _extra(value: float | None) -> str:
    return f"{value:,}" if isinstance(value, int) else rounded(value)
