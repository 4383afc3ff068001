"""A bundle's comparisons beside the same ones on this machine, in words and as a table."""

import collections
from collections.abc import Sequence
from dataclasses import replace

from provenbench.analysis.compare.rankings import Ranking, Reproduced, reproduced
from provenbench.analysis.diagnoses.finding import listed
from provenbench.analysis.points import grouped, points_of
from provenbench.model.numerals import counted
from provenbench.records.evidence import Evidence
from provenbench.report.charts.chart import Chart, Panel
from provenbench.report.charts.scales import LOGARITHMIC, joined_scale
from provenbench.report.text.answers import name_in, place_of, wording_of
from provenbench.report.text.terminal import console, print_table, printable
from provenbench.report.text.wording import times
from provenbench.report.workload_results import WorkloadResults, workload_results
from provenbench.study.cases import with_short_hashes
from provenbench.study.loading import Study

HEADERS = "in", "comparison", "case", "published", "here", "outcome"


def current_results(evidence: Evidence, study: Study) -> list[WorkloadResults]:
    entries = (entry for entry in evidence.entries if entry.evidence == "current")
    return workload_results(points_of(entries), study)


def reproduction_of(
    published: Sequence[WorkloadResults], here: Sequence[WorkloadResults]
) -> list[Reproduced]:
    """Check every comparison that the published report made."""
    by_name = {results.name: results for results in here}
    claims: list[Reproduced] = []
    for results in published:
        for ranking in results.rankings:
            local = by_name.get(results.name)
            candidates = local.along(ranking.axis, results.clock) if local else []
            same = (candidate for candidate in candidates if _place(candidate) == _place(ranking))
            claims += reproduced(ranking, next(same, None))
    return claims


def _place(ranking: Ranking) -> tuple[str | None, str, str]:
    """Say where a ranking belongs. A merged machine's goes by its target in the config."""
    point = ranking.example
    return ranking.target and point.record.target, point.row.metric, point.row.evidence


def on_shared_scales(charts: Sequence[Chart]) -> list[Chart]:
    """Give a chart and its published namesake one scale, since they stand side by side."""

    # Panels that have scales of their own, as a trend's do, share only with their namesakes.
    apart = {
        chart.name
        for chart in charts
        if len({(p.y.low, p.y.high, p.y.label) for p in chart.panels})
        > len({p.y.label.removesuffix(LOGARITHMIC) for p in chart.panels})
    }

    def measure(chart: Chart, panel: Panel) -> tuple[str, ...]:
        title = panel.title if chart.name in apart else ""
        return chart.name, panel.y.label.removesuffix(LOGARITHMIC), title

    panels = ((measure(chart, panel), panel.y) for chart in charts for panel in chart.panels)
    groups = grouped(panels, lambda pair: pair[0]).items()
    scales = {key: joined_scale([scale for _, scale in group]) for key, group in groups}
    return [
        replace(chart, panels=[p._replace(y=scales[measure(chart, p)]) for p in chart.panels])
        for chart in charts
    ]


def verdict_sentence(claims: Sequence[Reproduced]) -> str:
    if not claims:
        return "The bundle compares nothing, so it has no ratio to reproduce."
    counts = collections.Counter(item.outcome for item in claims)
    words = {"no claim": "published as inconclusive", "inconclusive": "inconclusive here"}
    parts = [f"{count:,} {words.get(outcome, outcome)}" for outcome, count in counts.most_common()]
    return f"Of {counted(len(claims), 'published comparison')}: {listed(parts)}."


def cells_of(claims: Sequence[Reproduced]) -> list[list[str]]:
    """Return a line for each comparison, under `HEADERS`."""
    rankings = dict.fromkeys(item.ranking for item in claims)
    about = {ranking: (place_of(ranking), wording_of(ranking)) for ranking in rankings}

    def cells(item: Reproduced) -> list[str]:
        place, words = about[item.ranking]
        names = (name_in(item.ranking, name) for name in (item.comparator, item.baseline))
        case = with_short_hashes(item.case[2]).replace(",", ", ") if item.case else "geometric mean"
        ratios = item.published, item.here
        texts = (f"{times(r)}, {words.verdict(r.verdict)}" if r.ratio else "" for r in ratios)
        return [place, " over ".join(names), case, *texts, item.outcome]

    return list(map(cells, claims))


def print_reproduction(claims: Sequence[Reproduced]) -> None:
    out = console()
    out.print()
    if claims:
        out.print("Speed-ups, with their 95% intervals:\n")
        print_table(HEADERS, cells_of(claims))
        out.print()
    out.print(printable(verdict_sentence(claims)), soft_wrap=True)
