"""A comparison as a table for the terminal, or as Markdown for a pull request."""

import collections
from collections.abc import Iterator, Sequence

from provenbench.analysis.compare.check import SUSPECTED, objection
from provenbench.analysis.compare.comparison import Comparison
from provenbench.analysis.points import Point, grouped
from provenbench.model.numerals import counted, interval_text, rounded
from provenbench.report.text.exports import markdown_table, markdown_text
from provenbench.report.text.footers import days
from provenbench.report.text.systems import described
from provenbench.report.text.terminal import console, print_table, printable
from provenbench.study.cases import with_short_hashes

_NUMERIC = ["A", "B", "B/A", "interval", "pairs"]
_HEADERS = ["workload", "case", "metric", "target", *_NUMERIC, "verdict", "note"]


def print_comparison(found: Sequence[Comparison], names: tuple[str, str]) -> None:
    out = console()
    out.print(printable(f"A is {names[0]}, B is {names[1]}; the verdicts are on B.\n"))
    if found:
        print_table(_HEADERS, _lines(found), _NUMERIC)
    out.print()
    for sentence in _sentences(found):
        out.print(printable(sentence), soft_wrap=True)


def comparison_markdown(found: Sequence[Comparison], names: tuple[str, str]) -> str:
    used = [column for column in zip(_HEADERS, *_lines(found), strict=True) if any(column[1:])]
    lines = list(zip(*used, strict=True))
    return (
        f"### {markdown_text(names[1])} (B) against {markdown_text(names[0])} (A)\n\n"
        + (markdown_table(lines[0], lines[1:]) if lines else "")
        + "".join(f"\n- {markdown_text(sentence)}" for sentence in _sentences(found))
        + "\n"
    )


def failing_cases(found: Sequence[Comparison], *, strict: bool) -> Iterator[str]:
    """Name each case on which the check fails, with the reason."""
    for item in found:
        if why := objection(item, strict=strict):
            yield printable(f"{_named(item)}, in {item.names[1]}: {why}")


def _named(item: Comparison) -> str:
    """Name a case in a sentence, with its estimate: `sort n=8 (time on cpu, B/A 1.250)`."""
    row, ratio = item.either.row, item.outcome.ratio
    name = " ".join(filter(None, (row.workload, with_short_hashes(item.case))))
    estimate = f", B/A {rounded(ratio, 4)}" if ratio else ""
    return f"{name} ({row.metric} on {_targets(item)}{estimate})"


def _lines(found: Sequence[Comparison]) -> Iterator[list[str]]:
    several_targets = len({_targets(item) for item in found if item.a and item.b}) > 1
    several_metrics = len({item.either.row.metric for item in found}) > 1
    for item in found:
        row, (ratio, low, high, verdict, _) = item.either.row, item.outcome
        yield [
            row.workload,
            with_short_hashes(item.case).replace(",", ", "),
            row.metric if several_metrics else "",
            _targets(item) if several_targets else "",
            _result(item.a),
            _result(item.b),
            rounded(ratio, 4),
            f"{rounded(low, 4)}–{rounded(high, 4)}" if low else "",
            str(item.pairs or ""),
            verdict,
            "; ".join(filter(None, [item.reason, *item.notes])),
        ]


def _result(point: Point | None) -> str:
    if point is None or point.row.median is None:
        return point.row.status if point else ""
    return f"{rounded(point.median)} {point.row.unit}".strip()


def _targets(item: Comparison) -> str:
    return " → ".join(dict.fromkeys(point.row.target for point in (item.a, item.b) if point))


def _sentences(found: Sequence[Comparison]) -> Iterator[str]:
    counts = collections.Counter(item.outcome.verdict for item in found)
    yield (", ".join(f"{n} {verdict}" for verdict, n in counts.items()) or "No cases") + "."
    if suspected := [_named(item) for item in found if item.suspected]:
        yield f"{SUSPECTED.capitalize()}: {'; '.join(suspected)}."
    if any(item.clock == "device" for item in found):
        yield "All times are by the device's clock."
    averaged = (item for item in found if item.geometric_mean is not None)
    for group in grouped(averaged, lambda item: item.mean_group).values():
        both = {"A": [i.a.row for i in group if i.a], "B": [i.b.row for i in group if i.b]}
        when = (f"{n} {own[0].evidence}, {days(r.date for r in own)}" for n, own in both.items())
        low, high = group[0].mean_interval
        row = both["A"][0]
        metric = f"{row.metric} ({row.unit})" if row.metric == "value" and row.unit else row.metric
        interval = interval_text(low, high, 4) + ("" if low else ", since a case has none")
        yield (
            f"{_targets(group[0])}, {metric}: "
            f"geometric mean of B/A {rounded(group[0].geometric_mean, 4)} "
            f"over {counted(len(group), 'case')} ({interval}; "
            f"{row.better or 'neither'} is better; {'; '.join(when)})."
        )
    changes = described(item.differs for item in found)
    yield from dict.fromkeys(f"Differs: {with_short_hashes(change)}" for change in changes)
