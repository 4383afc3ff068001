"""The page that `compare --report` writes: the answer, a chart and a table, and the systems."""

import math
from collections.abc import Sequence

from provenbench.analysis.compare.comparison import Comparison
from provenbench.analysis.points import grouped
from provenbench.model.numerals import rounded
from provenbench.report.charts.chart import COLOURS, Chart, Mark, Panel, Series
from provenbench.report.charts.panels import MOST_BARS
from provenbench.report.charts.scales import named_scale, value_scale
from provenbench.report.page.rendering import rendered_page
from provenbench.report.text import comparisons
from provenbench.report.text.footers import claims
from provenbench.report.text.systems import system_table
from provenbench.report.text.wording import percent
from provenbench.study.cases import with_short_hashes

_SCRIPTS = ("elements", "bars", "charts", "comparison")
_COLOURS = {"worse": 2, "better": 0, "same": 8, "inconclusive": 1}
"""Each verdict's place in `COLOURS`."""


def comparison_html(
    tables: Sequence[Sequence[Comparison]], names: Sequence[str], threshold: float
) -> str:
    """Return one page that needs no other file. `names` are A's, then those of each table's B."""
    baseline, *candidates = names = list(map(with_short_hashes, names))
    sections = [
        {
            "name": name,
            "answer": comparisons.answer_sentence(table, (baseline, name), threshold),
            "rows": comparisons.filled_columns(table),
            "sentences": list(comparisons.sentences(table)),
        }
        for name, table in zip(candidates, tables, strict=True)
    ]
    charts = (_chart(t, baseline, name) for name, t in zip(candidates, tables, strict=True))
    sides = {f"A ({baseline})": [item.a for table in tables for item in table]}
    sides |= {f"B ({n})": [item.b for item in t] for n, t in zip(candidates, tables, strict=True)}
    systems = {
        f"{side} on {target}": facts
        for side, points in sides.items()
        for target, facts in system_table([point.entry for point in points if point]).items()
    }
    return rendered_page(
        "comparison.html",
        _SCRIPTS,
        title=f"{', '.join(candidates)} against {baseline}",
        baseline=baseline,
        threshold=percent(threshold),
        sections=sections,
        numeric=comparisons.NUMERIC,
        side_systems=systems,
        data={"rows": [], "charts": [chart and vars(chart) for chart in charts]},
    )


def _chart(table: Sequence[Comparison], baseline: str, candidate: str) -> Chart | None:
    """Chart the ratios with a panel for each metric, or the largest changes if they are many."""
    ratios = [item for item in table if item.outcome.ratio]
    by_change = sorted(ratios, key=lambda item: -abs(math.log(item.outcome.ratio or 1)))
    if not (shown := ratios if len(ratios) <= MOST_BARS else by_change[:MOST_BARS]):
        return None
    verdicts = [v for v in _COLOURS if any(item.outcome.verdict == v for item in shown)]
    series = [Series(v, COLOURS[_COLOURS[v]], list(_COLOURS).index(v)) for v in verdicts]
    metrics = grouped(shown, lambda item: (item.either.row.metric, item.either.row.better))
    has_several_targets = len(set(map(comparisons.targets_of, shown))) > 1

    def label(item: Comparison) -> str:
        where = f" on {comparisons.targets_of(item)}" if has_several_targets else ""
        return comparisons.case_of(item) + where

    def mark(place: int, item: Comparison) -> Mark:
        ratio, low, high, verdict, _ = item.outcome
        text, hollow = rounded(ratio, 4), verdict == "inconclusive"
        return Mark(verdicts.index(verdict), place, ratio, low, high, text, hollow)

    panels = []
    for (metric, better), items in metrics.items():
        values = [1.0, *(value for item in items for value in item.outcome[:3] if value)]
        cases = named_scale("", list(map(label, items)))
        scale = value_scale(f"{metric}, B/A ({better or 'neither'} is better)", values, log=True)
        marks = [mark(place, item) for place, item in enumerate(items)]
        panels.append(Panel("", "dots", cases, scale, marks, [], []))
    footer = ["Each line is the interval that the verdict rests on."]
    if len(shown) < len(ratios):
        footer.append(f"These are the {len(shown)} largest changes of {len(ratios):,}.")
    footer += claims(point.row for item in shown for point in (item.a, item.b) if point)
    subtitle = f"B is {candidate}, A is {baseline}"
    return Chart("ratios", None, "B/A", subtitle, True, series, panels, footer, reference=1)
