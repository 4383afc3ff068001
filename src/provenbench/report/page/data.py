"""The data that the page's scripts show. Rows are listed once, and named by their index."""

import itertools
import json
import shlex
import statistics
from collections.abc import Callable, Iterable, Iterator, Sequence

from provenbench.analysis.bounds import bound_of
from provenbench.analysis.compare.rankings import Ranking
from provenbench.analysis.efficiency import ceilings_of, shares_of
from provenbench.analysis.history import changes_along
from provenbench.analysis.points import Point, grouped
from provenbench.analysis.summary import Row
from provenbench.model.numerals import rounded
from provenbench.records.record import Process, age_order
from provenbench.records.stacks import stack_changes
from provenbench.report.charts.chart import Chart, Mark, Panel, Series
from provenbench.report.charts.data import case_label, estimate_of
from provenbench.report.charts.figure_plan import StepLabel
from provenbench.report.charts.scales import COLOURS, named_scale, value_scale
from provenbench.report.page.contents import Contents, WorkloadSection
from provenbench.report.text import answers
from provenbench.report.text.context import facts_of
from provenbench.study.cases import case_name, spaced, with_short_hashes
from provenbench.study.loading import Study

MOST_RATIOS = 30_000
"""Ratios grow with the square of the comparators. Past this many, only the first are baselines."""
MOST_BASELINES = 12
MOST_HISTORICAL_RANKINGS = 30

_Index = Callable[[Row], int]
_COLUMNS = (
    *("workload", "case", "target", "metric", "status", "evidence", "unit", "throughput_unit"),
    *(
        "p95",
        "peak_memory_bytes",
        "extras",
        "is_disturbed",
        "oversubscribed",
        "date",
        "id",
        "label",
    ),
)
_WITH_INTERVALS = "median", "device_median", "throughput"
_MOST_SAMPLES = 400_000
"""In the whole page. A process that has more than its share is shown by evenly spaced ranks."""
_OF_A_PROCESS = 5, 41
MOST_HISTORIES = 240
_MOST_DATES = 6


def page_data(contents: Contents) -> object:
    """Return the page's data, ready for JSON. Every statistic in it comes from `analysis`."""
    places = {point.row.result_key: index for index, point in enumerate(contents.points)}

    def at(row: Row) -> int:
        return places[row.result_key]

    claimed = (point for results in contents.published or [] for point in results.points)
    published = {(point.row.target, point.case): point for point in claimed}
    repeats = grouped(contents.repeats, lambda point: (point.entry.target, point.case)).values()
    shares = shares_of(contents.of_class("current"))
    ceilings = ceilings_of(contents.of_class("current"))

    def bound(point: Point) -> str | None:
        return found.by if (found := bound_of(point, ceilings)) else None

    overall = grouped(contents.overall, lambda ranking: ranking.example.row.evidence)
    data = {
        "columns": [*_COLUMNS, "name", *_WITH_INTERVALS, "published", "speedup", "efficiency"],
        "rows": [_cells(p, published.get((p.row.target, p.case))) for p in contents.points],
        "sections": [_section(section, at, ranked=True) for section in contents.sections],
        "historical": [
            _section(section, at, ranked=number < MOST_HISTORICAL_RANKINGS)
            for number, section in enumerate(contents.historical)
        ],
        "overall": {name: [_ranking(r, at) for r in group] for name, group in overall.items()},
        "reproduction": [answers.CLAIM_HEADERS, answers.claim_cells(contents.reproduction or [])],
        "rooflines": list(map(vars, contents.rooflines)),
        "shares": [[at(s.point.row), at(s.ceiling.row), s.share, bound(s.point)] for s in shares],
        "repeats": [[at(point.row) for point in runs] for runs in repeats],
        "histories": list(map(vars, history_charts(contents.points))),
        "value": [vars(item) | {"work_unit": item.work_unit} for item in contents.efficiencies],
    }
    return shortened(data)


def _cells(point: Point, published: Point | None) -> list[object]:
    def figure(point: Point | None, column: str) -> tuple[float | None, ...] | None:
        estimate = point and estimate_of(point.row, column)
        return estimate if estimate and estimate[0] is not None else None

    figures = [*(figure(point, column) for column in _WITH_INTERVALS), figure(published, "median")]
    scaling = point.row.scaling
    figures += [scaling[:3], scaling[3:]] if scaling and scaling.speedup else [None, None]
    return [*(getattr(point.row, name) for name in _COLUMNS), case_label(point.row), *figures]


def _section(section: WorkloadSection, at: _Index, *, ranked: bool) -> dict[str, object]:
    return {
        "name": section.results.name,
        "rows": list(map(at, section.rows)),
        "charts": list(map(vars, section.charts)),
        "published": list(map(vars, section.published)),
        "measures": [figure.measure for figure in section.results.figures],
        "scales": bool(section.results.curves),
        "rankings": [_ranking(r, at) for r in section.results.rankings] if ranked else [],
    }


def _ranking(ranking: Ranking, at: _Index) -> dict[str, object]:
    names = list(dict.fromkeys([ranking.baseline, *ranking.examples]))
    count = max(1, min(MOST_BASELINES, MOST_RATIOS // (len(names) * len(ranking.cases))))
    return {
        "title": f"By {ranking.axis}: {answers.place_of(ranking)}",
        "answer": answers.ranking_answer(ranking),
        "words": answers.wording_of(ranking)._asdict(),
        "baselines": [_baseline(ranking, name, at) for name in names[:count]],
    }


def _baseline(ranking: Ranking, name: str, at: _Index) -> dict[str, object]:
    speed_ups = [
        {
            "comparator": answers.name_in(ranking, speed_up.comparator),
            "failures": answers.failures_of(ranking, speed_up.comparator),
            "mean": speed_up.mean,
            "averaged": speed_up.averaged,
            "verdicts": speed_up.verdicts,
            "each": [[at(case.point.row), case.ratio] for case in speed_up.each],
        }
        for speed_up in ranking.over(name)
    ]
    return {"name": answers.name_in(ranking, name), "speedUps": speed_ups}


def shortened(value: object, digits: int = 7) -> object:
    """Round every number, to keep the page small."""
    if isinstance(value, float):
        return float(f"{value:.{digits}g}")
    if isinstance(value, dict):
        return {name: shortened(item, digits) for name, item in value.items()}
    return [shortened(item, digits) for item in value] if isinstance(value, list | tuple) else value


def cases_data(study: Study, points: Sequence[Point]) -> object:
    """Return an entry for each row. Facts that many share are listed once, under `shared`."""
    processes = sum(len(point.record.processes) for point in points)
    least, most = _OF_A_PROCESS
    count = max(least, min(most, _MOST_SAMPLES // (2 * processes or 1)))
    shared: dict[str, int] = {}

    def index(facts: dict[str, object]) -> int:
        text = json.dumps([(name, str(value)) for name, value in facts.items() if value])
        return shared.setdefault(text, len(shared))

    cases = [
        [
            _processes(point, count),
            index(_check(point, study)),
            index(facts_of(point.record)),
            index(_uses(point)),
            [point.row.processes, point.row.min, point.row.se, point.row.reported, point.row.key],
        ]
        for point in points
    ]
    return {"cases": shortened(cases, 4), "shared": list(map(json.loads, shared))}


def _processes(point: Point, count: int) -> list[object]:
    def described(process: Process, state: str) -> list[object]:
        samples = process.samples.get(point.row.metric, [])
        device = process.device_ms if point.row.device_median else []
        return [state, *(_strip(times, count) for times in (samples, device))]

    record = point.record
    kept = [(p, "disturbed" if p.disturbed else "") for p in record.processes]
    every = [*kept, *((p, "disturbed, set aside") for p in record.set_aside or [])]
    every.sort(key=lambda pair: pair[0].round or 0)
    return [described(*pair) for pair in every] if point.row.median is not None else []


def _strip(samples: list[float], count: int) -> list[object] | None:
    """Return how many samples there are, their median, and at most `count` of them."""
    if not samples:
        return None
    ordered = sorted(samples)
    if len(ordered) > count:
        ordered = [ordered[round(n * (len(samples) - 1) / (count - 1))] for n in range(count)]
    return [len(samples), statistics.median(samples), ordered]


def _check(point: Point, study: Study) -> dict[str, object]:
    row, about = point.row, point.record.about
    outcomes = {"ok": "passed in every process", "unverified": "nothing checked the answer"}
    entry = study.config.workloads.get(row.workload)
    rules = entry.check if entry and row.evidence == "current" else None
    given = (rule.model_dump(exclude_defaults=True).items() for rule in rules or [])
    said = ([f"{n}: {shlex.join(v) if n == 'command' else v}" for n, v in rule] for rule in given)
    error = row.error_over_bound
    return {
        "Status": f"{row.status}: {row.reason or outcomes.get(row.status)}",
        "Rule": "; ".join(map(", ".join, said)),
        "Checked on": about.get("checked_on"),
        "Bounds": ", ".join(f"{name} {v:.2g}" for name, v in about.get("bounds", {}).items()),
        "Worst error": error is not None and f"{rounded(100 * error, 2)}% of its bound",
        "Notes": "; ".join(about.get("notes", [])),
    }


def _uses(point: Point) -> dict[str, object]:
    row, record = point.row, point.record
    named = (use for use in record.uses if use.startswith(("package:", "library:", "commit:")))
    software = (f"{use.partition(':')[2]} {record.uses[use]}" for use in named if record.uses[use])
    return {
        "Ran on": row.device,
        "Its driver": row.driver != "none" and row.driver,
        "Compiler": row.compiler,
        "Libraries": row.libraries,
        "Method": point.metric.method,
        "Command": record.conditions.get("command"),
        "Commit": row.revision and f"{row.revision.commit} {row.revision.subject}",
        "Details": spaced(case_name(row.details)),
        "Data in cache": row.cache,
        "Software": with_short_hashes("; ".join(software)),
    }


def history_charts(points: Iterable[Point]) -> list[Chart]:
    """Chart the cases that were measured on several dates and moved most."""
    dated = (point for point in points if point.row.date and point.row.evidence != "excluded")
    ordered = sorted(dated, key=lambda point: age_order(point.record))
    cases = grouped(ordered, lambda point: (point.entry.target, point.case, point.kind)).values()
    series = [runs for runs in cases if len({p.row.date for p in runs}) > 1 and _movement(runs)]
    return list(map(_history_chart, sorted(series, key=_movement, reverse=True)[:MOST_HISTORIES]))


def _movement(runs: Sequence[Point]) -> float:
    medians = [point.median for point in runs if point.median > 0]
    return max(medians) / min(medians) if medians else 0


def _system_changes(runs: Sequence[Point]) -> Iterator[StepLabel]:
    for place, (before, after) in enumerate(itertools.pairwise(runs)):
        changes = {"stack": "; ".join(stack_changes(before.record, after.record))}
        for name in ("device", "driver"):
            if (old := getattr(before.row, name)) != (new := getattr(after.row, name)):
                changes[name] = f"{name} {old} → {new}"
        for name in filter(changes.get, changes):
            yield StepLabel(place + 0.5, name, f"{str(after.row.date)[:10]}: {changes[name]}")


def _level_changes(runs: Sequence[Point]) -> Iterator[StepLabel]:
    swept = (point for point in runs if point.record.is_swept)
    for change in changes_along(swept, along_commits=False):
        start, end = (str(point.row.date)[:10] for point in (change.before, change.after))
        label, place = f"×{rounded(change.ratio)}", runs.index(change.after)
        if change.kind == "step":
            yield StepLabel(place - 0.5, label, f"{end}: a step of {label}")
        else:
            yield StepLabel(place, f"{label} drift", f"{start} to {end}: a drift of {label}")


def _history_chart(runs: Sequence[Point]) -> Chart:
    rows = [point.row for point in runs]
    marks = []
    for place, row in enumerate(rows):
        estimate, hollow = estimate_of(row, "median"), row.evidence != "current"
        marks.append(Mark(0, place, *estimate, row.status, hollow, row.result_key))
    events = sorted([*_system_changes(runs), *_level_changes(runs)])
    x = named_scale("", [str(row.date)[:10] for row in rows])
    x = x._replace(ticks=x.ticks[:: 1 + len(rows) // _MOST_DATES])
    last = rows[-1]
    values = [value for mark in marks for value in mark[2:5] if value is not None]
    y = value_scale(last.unit or "", values, log=False)
    return Chart(
        name="",
        workload=last.workload,
        title=" ".join(filter(None, (last.workload, case_label(last), "on", last.target))),
        subtitle=f"{last.metric}, {last.better or 'neither'} is better",
        has_legend=False,
        series=[Series(last.target, COLOURS[0], 0)],
        panels=[Panel("", "trend", x, y, marks, [event[:2] for event in events], [])],
        footer=[event.sentence for event in events],
    )
