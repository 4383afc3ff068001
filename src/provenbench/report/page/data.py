"""The data that the page's scripts show. Rows are listed once, and named by their index."""

from collections.abc import Callable, Iterable

from provenbench.analysis.ceilings import shares_of
from provenbench.analysis.compare.rankings import Ranking
from provenbench.analysis.points import Point, grouped
from provenbench.analysis.summary import Row
from provenbench.report.charts.panels import result_key
from provenbench.report.charts.readings import case_label, estimate_of
from provenbench.report.page.contents import Contents, Section
from provenbench.report.page.history import history_charts
from provenbench.report.text.answers import (
    failures_of,
    name_in,
    place_of,
    ranking_answer,
    wording_of,
)
from provenbench.report.text.reproductions import HEADERS, cells_of

MOST_RATIOS = 30_000
"""Ratios grow with the square of the comparators. Past this many, only the first are baselines."""
MOST_BASELINES = 12
MOST_HISTORICAL_RANKINGS = 30

_Index = Callable[[Row], int]
_COLUMNS = (
    *("workload", "case", "target", "metric", "status", "evidence", "unit", "throughput_unit"),
    *("p95", "peak_memory_bytes", "extras", "is_disturbed", "date", "id", "label"),
)
_WITH_INTERVALS = "median", "device_median", "throughput"


def page_data(contents: Contents) -> object:
    """Return the page's data, ready for JSON. Every statistic in it comes from `analysis`."""
    places = {result_key(point.row): index for index, point in enumerate(contents.points)}

    def at(row: Row) -> int:
        return places[result_key(row)]

    published = {
        (point.row.target, point.case): point
        for results in contents.published or []
        for point in results.points
    }
    repeats = grouped(contents.repeats, lambda point: (point.entry.target, point.case)).values()
    shares = shares_of(contents.of_class("current"))
    overall = grouped(contents.overall, lambda ranking: ranking.example.row.evidence)
    data = {
        "columns": [*_COLUMNS, "name", *_WITH_INTERVALS, "published"],
        "rows": [_cells(p, published.get((p.row.target, p.case))) for p in contents.points],
        "sections": [_section(section, at, ranked=True) for section in contents.sections],
        "historical": [
            _section(section, at, ranked=number < MOST_HISTORICAL_RANKINGS)
            for number, section in enumerate(contents.historical)
        ],
        "overall": {evidence: _rankings(own, at) for evidence, own in overall.items()},
        "reproduction": [HEADERS, cells_of(contents.reproduction or [])],
        "rooflines": list(map(vars, contents.rooflines)),
        "shares": [[at(s.point.row), at(s.ceiling.row), s.share] for s in shares],
        "repeats": [[at(point.row) for point in runs] for runs in repeats],
        "histories": list(map(vars, history_charts(contents.points))),
        "value": list(map(vars, contents.efficiencies)),
    }
    return shortened(data)


def _cells(point: Point, published: Point | None) -> list[object]:
    def figure(point: Point | None, column: str) -> tuple[float | None, ...] | None:
        estimate = point and estimate_of(point.row, column)
        return estimate if estimate and estimate[0] is not None else None

    figures = [*(figure(point, column) for column in _WITH_INTERVALS), figure(published, "median")]
    return [*(getattr(point.row, name) for name in _COLUMNS), case_label(point.row), *figures]


def _section(section: Section, at: _Index, *, ranked: bool) -> dict[str, object]:
    return {
        "name": section.results.name,
        "rows": list(map(at, section.rows)),
        "charts": list(map(vars, section.charts)),
        "published": list(map(vars, section.published)),
        "measures": [figure.measure for figure in section.results.figures],
        "rankings": _rankings(section.results.rankings, at) if ranked else [],
    }


def _rankings(rankings: Iterable[Ranking], at: _Index) -> list[dict[str, object]]:
    return [
        {
            "title": f"By {ranking.axis}: {place_of(ranking)}",
            "answer": ranking_answer(ranking),
            "words": wording_of(ranking)._asdict(),
            "baselines": [_baseline(ranking, name, at) for name in _baselines(ranking)],
        }
        for ranking in rankings
    ]


def _baselines(ranking: Ranking) -> list[str]:
    names = list(dict.fromkeys([ranking.baseline, *ranking.examples]))
    return names[: max(1, min(MOST_BASELINES, MOST_RATIOS // (len(names) * len(ranking.cases))))]


def _baseline(ranking: Ranking, name: str, at: _Index) -> dict[str, object]:
    speed_ups = [
        {
            "comparator": name_in(ranking, found.comparator),
            "failures": failures_of(ranking, found.comparator),
            "mean": found.mean,
            "averaged": found.averaged,
            "verdicts": found.verdicts,
            "each": [[at(case.point.row), case.ratio] for case in found.each],
        }
        for found in ranking.over(name)
    ]
    return {"name": name_in(ranking, name), "speedUps": speed_ups}


def shortened(value: object, digits: int = 7) -> object:
    """Round every number, to keep the page small."""
    if isinstance(value, float):
        return float(f"{value:.{digits}g}")
    if isinstance(value, dict):
        return {name: shortened(item, digits) for name, item in value.items()}
    return [shortened(item, digits) for item in value] if isinstance(value, list | tuple) else value
