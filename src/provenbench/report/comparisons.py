"""A comparison as a table for the terminal, or as Markdown for a pull request."""

import collections
from collections.abc import Sequence

from provenbench.analysis.comparison import mean_group
from provenbench.analysis.rows import Row
from provenbench.model.numerals import rounded
from provenbench.provenance.key import differences
from provenbench.report.exports import markdown_table, markdown_text
from provenbench.report.footers import days
from provenbench.report.terminal import console, print_table, printable

_NUMERIC = ["A", "B", "B/A", "interval"]


def print_comparison(rows: Sequence[Row], names: tuple[str, str]) -> None:
    out, lines = console(), _lines(rows)
    out.print(printable(f"A is {names[0]}, B is {names[1]}; the verdicts are on B.\n"))
    if lines:
        print_table(list(lines[0]), (list(line.values()) for line in lines), _NUMERIC)
    out.print()
    for sentence in _sentences(rows):
        out.print(printable(sentence), soft_wrap=True)


def comparison_markdown(rows: Sequence[Row], names: tuple[str, str]) -> str:
    lines = _lines(rows)
    used = [name for name in (lines[0] if lines else ()) if any(line[name] for line in lines)]
    return (
        f"### {markdown_text(names[1])} (B) against {markdown_text(names[0])} (A)\n\n"
        + (markdown_table(lines, used) if lines else "")
        + "".join(f"\n- {markdown_text(sentence)}" for sentence in _sentences(rows))
        + "\n"
    )


def _lines(rows: Sequence[Row]) -> list[dict[str, str]]:
    several_targets = len({_targets(row) for row in rows if row["id_a"] and row["id_b"]}) > 1
    several_metrics = len({row["metric"] for row in rows}) > 1

    def figure(row: Row, side: str) -> str:
        if row[f"median_{side}"] is None:
            return row[f"status_{side}"] or ""
        return f"{rounded(row[f'median_{side}'])} {row['unit']}".strip()

    return [
        {
            "workload": row["workload"],
            "case": row["case"].replace(",", ", "),
            "metric": row["metric"] * several_metrics,
            "target": _targets(row) * several_targets,
            "A": figure(row, "a"),
            "B": figure(row, "b") if "unit differs" not in (row["reason"] or "") else "",
            "B/A": rounded(row["ratio"], 4),
            "interval": f"{rounded(row['ci_low'])}–{rounded(row['ci_high'])}" * bool(row["ci_low"]),
            "verdict": row["verdict"],
            "note": "; ".join(filter(None, [row["reason"], *row["notes"]])),
        }
        for row in rows
    ]


def _targets(row: Row) -> str:
    return " → ".join(dict.fromkeys(filter(None, (row["target_a"], row["target_b"]))))


def _sentences(rows: Sequence[Row]) -> list[str]:
    counts = collections.Counter(row["verdict"] for row in rows)
    found = [(", ".join(f"{n} {verdict}" for verdict, n in counts.items()) or "No cases") + "."]
    groups = collections.defaultdict(list)
    for row in rows:
        if row["geometric_mean"] is not None:
            groups[mean_group(row)].append(row)
    for group in groups.values():
        row = group[0]
        sides = [
            f"{s.upper()} {row['evidence_' + s]}, {days([r['date_' + s] for r in group])}"
            for s in "ab"
        ]
        found.append(
            f"{_targets(row)}: geometric mean of B/A {rounded(row['geometric_mean'], 4)} over "
            f"{len(group)} case{'s' * (len(group) > 1)} ({row['better'] or 'neither'} is better; "
            f"{'; '.join(sides)})."
        )
    changes = dict.fromkeys(
        change
        for row in rows
        for name, (one, other) in row["differs"].items()
        for change in differences({name: one}, {name: other})
    )
    return found + [f"Differs: {change}" for change in changes]
