"""The data that the page's scripts draw from. Rows are listed once, and named by their index."""

import collections
from collections.abc import Callable

from provenbench.analysis.ceilings import ceilings_of, shares_of
from provenbench.analysis.compare.rankings import Ranking, rankings_of
from provenbench.analysis.compare.ratios import THRESHOLD
from provenbench.analysis.efficiency import ran_on_its_target
from provenbench.analysis.points import Point, grouped
from provenbench.analysis.summary import Row
from provenbench.records.record import age_order
from provenbench.report.contents import Contents
from provenbench.report.footers import cautions, claims
from provenbench.report.layouts import Layout, PanelRows
from provenbench.study.cases import case_name

_Index = Callable[[Row], int]
_BINS = 20
_COLUMNS = (
    *("workload", "case", "target", "metric", "status", "reason", "evidence", "median", "p95"),
    *("min", "se", "ci_low", "ci_high", "unit", "better", "device_median", "throughput"),
    *("throughput_unit", "processes", "reported", "error_over_bound", "details", "cache", "device"),
    *("driver", "date", "id", "label"),
)


def page_data(contents: Contents) -> object:
    """Return the page's data, ready for JSON. Every statistic in it comes from `analysis`."""
    rows = [point.row for point in contents.points] + contents.gaps
    places = {id(row): index for index, row in enumerate(rows)}

    def at(row: Row) -> int:
        return places[id(row)]

    dated = (p for p in contents.points if p.row.date and p.entry.evidence != "excluded")
    ordered = sorted(dated, key=lambda point: age_order(point.record))
    histories = grouped(
        ordered, lambda point: (point.entry.target, point.case, point.kind)
    ).values()
    repeats = grouped(contents.repeats, lambda point: (point.entry.target, point.case)).values()
    current = contents.of_class("current")
    data = {
        "columns": _COLUMNS,
        "rows": list(map(_cells, rows)),
        "spreads": list(map(_spread, contents.points)),
        "sections": [
            {
                "rows": list(map(at, section.rows)),
                "charts": [_chart(x, at) for x in section.layouts],
            }
            for section in contents.sections
        ],
        "rankings": [_ranking(ranking, at) for ranking in rankings_of(contents.latest)],
        "ceilings": [
            [target, [[name, at(point.row)] for name, point in own.items()]]
            for target, own in ceilings_of(current).items()
        ],
        "shares": [[at(s.point.row), at(s.ceiling.row), s.share] for s in shares_of(current)],
        "intensities": [
            [at(p.row), (p.record.about["flops"] or 0) / moved]
            for p in filter(ran_on_its_target, current)
            if p.row.throughput_unit == "GFLOP/s" and (moved := p.record.about.get("bytes"))
        ],
        "threshold": THRESHOLD,
        "repeats": [[at(point.row) for point in runs] for runs in repeats],
        "histories": [
            [at(p.row) for p in runs] for runs in histories if len({p.row.date for p in runs}) > 1
        ],
        "value": list(map(vars, contents.efficiencies)),
    }
    return _shortened(data)


def _cells(row: Row) -> list[object]:
    details = case_name(row.details) or None
    return [details if name == "details" else getattr(row, name) for name in _COLUMNS]


def _chart(layout: Layout, at: _Index) -> dict[str, object]:
    def marks(rows: list[Row], panel: PanelRows) -> list[object]:
        return [[at(row), panel.size_of(row), *(layout.extent(row) or [])] for row in rows]

    # Lists, since a script's objects put names that are numbers first.
    panels = [
        [
            panel.title,
            [[label, marks(rows, panel)] for label, rows in panel.series.items()],
            f"{panel.along}, in order" if panel.commits else panel.along,
            panel.unit,
        ]
        for panel in layout.panels
    ]
    disturbed = (row for row in layout.rows if row.is_disturbed)
    about = {"title": layout.title, "unit": layout.unit, "better": layout.better}
    return {**about, "panels": panels, "claims": claims(layout.rows) + cautions(disturbed)}


def _ranking(ranking: Ranking, at: _Index) -> dict[str, object]:
    names, cases = ranking.comparators, ranking.cases
    ratios = {key[:3]: list(key[3:]) for key in ranking.ratios.itertuples(index=False, name=None)}
    scores = ranking.scores.astype(object).where(ranking.scores.notna(), None).to_dict("index")
    unverified = collections.Counter(
        name for case in cases for name in case if case[name].row.status == "unverified"
    )

    def score(base: str, name: str) -> object:
        own = scores.get((base, name), {})
        if name == base and ranking.shared:
            own["mean"] = 1
        return own | {"comparator": name, "unverified": unverified[name] or None}

    baselines = [
        {
            "name": base,
            "scores": [score(base, name) for name in names],
            "cases": [
                [at(case[base].row), [ratios.get((base, name, number)) for name in names]]
                for number, case in enumerate(cases)
                if base in case
            ],
        }
        for base in ranking.baselines
    ]
    counts = {"shared": ranking.shared, "cases": len(cases)}
    return {"title": ranking.title, "comparators": names, "baselines": baselines, **counts}


def _spread(point: Point) -> list[object] | None:
    """Return a histogram of the samples (its range and counts), and the processes' medians."""
    samples = [value for process in point.samples for value in process]
    if len(samples) < 2 or point.row.p95 is None:
        return None
    # One stalled call must not squeeze the rest into a bin: the last bin takes the tail.
    low = min(samples)
    high = min(max(samples), max(*point.row.medians, 2 * point.row.p95 - low))
    counts = [0] * _BINS
    for value in samples:
        counts[min(_BINS - 1, int((value - low) / ((high - low) or 1) * _BINS))] += 1
    return [low, high, counts, point.row.medians]


def _shortened(value: object) -> object:
    """Round every number to seven digits, to keep the page small."""
    if isinstance(value, float):
        return float(f"{value:.7g}")
    if isinstance(value, dict):
        return {name: _shortened(item) for name, item in value.items()}
    return list(map(_shortened, value)) if isinstance(value, list | tuple) else value
