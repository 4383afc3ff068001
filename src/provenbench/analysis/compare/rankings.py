"""Ranks implementations, and targets, against each of them as the baseline."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from provenbench.analysis.compare.ratios import judge_ratios, pair_of
from provenbench.analysis.efficiency import ran_on_its_target
from provenbench.analysis.points import Point, grouped
from provenbench.records.evidence import marked
from provenbench.records.identity import key_of_values
from provenbench.study.cases import COMPARATOR_AXIS

MOST_RATIOS = 100_000
"""Ratios grow with the square of the comparators. Past this many, only the first are baselines."""

_OUTCOMES = {"better": "wins", "worse": "losses", "same": "ties", "inconclusive": "inconclusive"}


@dataclass(frozen=True)
class Ranking:
    """Comparators on cases of one evidence class, each of equal unit, method and work."""

    title: str
    comparators: list[str]
    baselines: list[str]
    cases: list[dict[str, Point]]
    """Each case's results, by comparator."""
    shared: int
    """How many cases every comparator has. The means are over those."""
    ratios: pd.DataFrame
    """The columns `baseline`, `comparator`, `case`, `speed_up` (above 1 is better), `verdict`."""
    scores: pd.DataFrame
    """The geometric `mean` and the counts of verdicts, for each `baseline` and `comparator`."""


def rankings_of(points: Sequence[Point]) -> Iterator[Ranking]:
    """Yield up to two rankings for each evidence class: of implementations, and of targets."""
    ranked = (point for point in points if point.cost and not point.repeats_others)
    for evidence, pool in grouped(ranked, lambda point: point.row.evidence).items():
        same = grouped(filter(ran_on_its_target, pool), lambda point: (point.case, point.kind))
        targets = [_by_name(case, _run) for case in same.values()]
        for title, cases in (("Implementations", _implementations(pool)), ("Targets", targets)):
            if compared := [case for case in cases if len(case) > 1]:
                yield _ranking(marked(title, evidence), compared)


def _by_name(case: list[Point], name: Callable[[Point], str]) -> dict[str, Point]:
    """Name a case's results. Several of one name are left out, since none can stand for it."""
    return {own: points[0] for own, points in grouped(case, name).items() if len(points) == 1}


def _run(point: Point) -> str:
    row = point.row
    return f"{row.target} @{row.label}" if row.label and row.evidence != "current" else row.target


def _implementations(points: list[Point]) -> list[dict[str, Point]]:
    points = [point for point in points if COMPARATOR_AXIS in point.row.axes]
    one_run = len(set(map(_run, points))) == 1

    def name(point: Point) -> str:
        implementation = str(point.row.axes[COMPARATOR_AXIS])
        if not ran_on_its_target(point):
            implementation += " (CPU)"
        return implementation if one_run else f"{implementation} on {_run(point)}"

    def question(point: Point) -> tuple[object, ...]:
        rest = key_of_values(point.record.values, without=COMPARATOR_AXIS)
        return point.row.workload, point.row.metric, point.kind, rest

    cases = grouped(points, question)
    return [
        _by_name(case, name)
        for case in cases.values()
        if len({point.row.axes[COMPARATOR_AXIS] for point in case}) > 1
    ]


def _ranking(title: str, cases: list[dict[str, Point]]) -> Ranking:
    results = pd.DataFrame(
        [(number, *result) for number, case in enumerate(cases) for result in case.items()],
        columns=["case", "comparator", "point"],
    )
    names = list(results["comparator"].unique())
    baselines = names[: max(1, MOST_RATIOS // (len(names) * len(cases)))]
    bases = results[results["comparator"].isin(baselines)]
    pairs = bases.set_axis(["case", "baseline", "base"], axis=1).merge(results, on="case")
    pairs = pairs[pairs["baseline"] != pairs["comparator"]]
    keys = ["baseline", "comparator"]
    counts = pairs.groupby(keys)["case"].transform("size")
    judged = judge_ratios(list(map(pair_of, pairs["base"], pairs["point"], counts)))
    ratio = np.array([found.ratio for found in judged], float)
    ratios = pairs[[*keys, "case"]].assign(
        speed_up=np.where([p.row.better == "lower" for p in pairs["base"]], 1 / ratio, ratio),
        verdict=[found.verdict for found in judged],
    )
    shared = [number for number, case in enumerate(cases) if len(case) == len(names)]
    scores = ratios[keys].assign(**{n: ratios["verdict"] == v for v, n in _OUTCOMES.items()})
    logs = ratios.assign(log=np.log(ratios["speed_up"]))[ratios["case"].isin(shared)]
    means = np.exp(logs.groupby(keys)["log"].mean())
    scores = scores.groupby(keys).sum().assign(mean=means)
    return Ranking(title, names, baselines, cases, len(shared), ratios, scores)
