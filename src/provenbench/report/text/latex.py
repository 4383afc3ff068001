"""The results as LaTeX tables for a paper. They need the package `booktabs`."""

import re
from collections.abc import Iterator, Sequence

from provenbench.analysis.compare.apart import NOT_TOGETHER, are_together
from provenbench.analysis.compare.rankings import Ranking
from provenbench.analysis.intervals import ClockName
from provenbench.analysis.points import Point, grouped
from provenbench.analysis.summary import ScalingCells
from provenbench.model.disturbance import DISTURBED
from provenbench.model.numerals import rounded
from provenbench.report.charts.data import Datum, Measure, coordinates, datum_of, label_of, varying
from provenbench.report.text.answers import name_in
from provenbench.report.text.context import WEAK, cautions, claims, is_weak
from provenbench.report.text.terminal import printable
from provenbench.report.workload_results import WorkloadResults, alike

_MOST_LINES = 40
_TABLE = r"""\begin{{table}}
  \centering\footnotesize
  \caption{{{}}}
  \begin{{tabular}}{{{}}}
    \toprule
{}
    \midrule
{}
    \bottomrule
  \end{{tabular}}
\end{{table}}
"""
_APART = "*"
_ESCAPES = str.maketrans(
    {letter: f"\\{letter}" for letter in "#$%&_{}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "`": r"\textasciigrave{}"}
    # After the end of a line, LaTeX would take these for its arguments.
    | {"[": "{[}", "]": "{]}", "*": "{*}"}
    | {"×": r"\texttimes{}", "†": r"\dag{}", "‡": r"\ddag{}", "→": r"$\to$"}
)


def as_latex(workloads: Sequence[WorkloadResults]) -> str:
    tables = (table for results in workloads for table in _tables(results))
    return "\n".join(["% Needs \\usepackage{booktabs}\n", *tables])


def latex_text(text: str) -> str:
    """Escape whatever LaTeX would interpret, and keep two hyphens from joining into a dash."""
    return re.sub("-(?=-)", "-{}", printable(text).translate(_ESCAPES)).replace("–", "--")


def _tables(results: WorkloadResults) -> Iterator[str]:
    axis = next((ranking.axis for ranking in results.rankings), None)
    rankings = [ranking for ranking in results.rankings if ranking.axis == axis]
    title = _title(results)
    for points in alike(results.points) or [results.points]:
        speed_ups = _speed_ups(points, rankings)
        columns = _columns(points) | _scaling_columns(points) | speed_ups
        for first in range(0, len(points), _MOST_LINES):
            part = slice(first, first + _MOST_LINES)
            caption = " ".join(_caption(title, points[part], results.clock if rankings else None))
            if any(cell.endswith(_APART) for cells in speed_ups.values() for cell in cells[part]):
                caption += f" {_APART} The two sides were {NOT_TOGETHER}."
            yield _table({name: cells[part] for name, cells in columns.items()}, caption)


def _columns(points: list[Point]) -> dict[str, list[str]]:
    places = list(map(coordinates, points))
    axes = varying(places) or list(places[0])
    columns = {axis: [label_of(at, [axis]) for at in places] for axis in axes}
    rows = [point.row for point in points if point.row.median is not None] or [points[0].row]
    for column in ("median", "device_median", "throughput"):
        if column == "median" or any(getattr(row, column) for row in rows):
            example = next((row for row in rows if getattr(row, column)), rows[0])
            heading = Measure.for_column(column, example).heading
            columns[heading] = [_cell(datum_of(point, column), column) for point in points]
    return columns


def _scaling_columns(points: list[Point]) -> dict[str, list[str]]:
    cells = [point.row.scaling or ScalingCells() for point in points]
    if not any(row.speedup for row in cells):
        return {}
    return {
        "scaling speed-up": [_with_interval(*row[:3]) for row in cells],
        "efficiency": [_with_interval(*row[3:]) for row in cells],
    }


def _cell(datum: Datum, column: str) -> str:
    row = datum.point.row
    if datum.value is None:
        return row.status if column == "median" else ""
    if column == "throughput":
        return rounded(datum.value)
    marks = ("†" if row.status == "unverified" else "") + ("‡" if row.is_disturbed else "")
    marks += f" ({row.oversubscribed})" if row.oversubscribed else ""
    marks += "" if datum.point.ran_on_its_target else " on the CPU"
    return _with_interval(datum.value, datum.low, datum.high) + marks


def _with_interval(value: float | None, low: float | None, high: float | None) -> str:
    return rounded(value) + ("" if low is None else f" ({rounded(low)}–{rounded(high)})")


def _speed_ups(points: list[Point], rankings: list[Ranking]) -> dict[str, list[str]]:
    """Return a column for each baseline."""
    columns = {}
    for name, group in grouped(rankings, lambda r: name_in(r, r.baseline)).items():
        cases = [case for r in group for speed_up in r.over(r.baseline) for case in speed_up.each]
        cells = {case.baseline.row.result_key: "1" for case in cases}
        for case in cases:
            doubt = "?" if case.ratio.verdict == "inconclusive" else ""
            mark = "" if are_together(case.baseline, case.point) else _APART
            cells[case.point.row.result_key] = _with_interval(*case.ratio[:3]) + doubt + mark
        columns[f"speed-up over {name}"] = [cells.get(p.row.result_key, "") for p in points]
    return {name: cells for name, cells in columns.items() if any(cells)}


def _title(results: WorkloadResults) -> str:
    """Name a workload, with the values that all its results share."""
    places = list(map(coordinates, results.points))
    differing = varying(places)
    shared = label_of(places[0], [axis for axis in places[0] if axis not in differing], named=True)
    return f"{results.name} ({shared})" if shared else results.name


def _caption(title: str, points: list[Point], ratios_clock: ClockName | None) -> Iterator[str]:
    rows = [point.row for point in points]
    yield f"{title}: medians, with 95% intervals."
    if ratios_clock:
        yield f"Speed-ups are by the {ratios_clock} clock; ? marks an inconclusive one."
    if any(row.status == "unverified" for row in rows):
        yield "† Unverified."
    if any(row.is_disturbed for row in rows):
        yield "‡ Disturbed by other work."
    if any(map(is_weak, rows)):
        yield WEAK
    yield from cautions(rows, without=[DISTURBED])
    yield from (f"{claim}." for claim in claims(rows))


def _table(columns: dict[str, list[str]], caption: str) -> str:
    head, *body = (
        "    " + " & ".join(map(latex_text, line)) + r" \\"
        for line in (columns, *zip(*columns.values(), strict=True))
    )
    sides = "".join(
        "r" if all(c[:1].isdigit() or not c for c in cells) or "(" in name else "l"
        for name, cells in columns.items()
    )
    return _TABLE.format(latex_text(caption), sides, head, "\n".join(body))
