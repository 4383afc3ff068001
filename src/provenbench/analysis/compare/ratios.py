"""Whether two sets of processes differ: the ratio of their medians, its interval and a verdict."""

import math
import statistics
from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from provenbench.analysis.compare.process_pairs import Estimate, Pairs, estimate, pairs_of, width
from provenbench.analysis.points import Point
from provenbench.model.metrics import COUNTED

THRESHOLD = 0.05
DRIFT_SDS = 1.0, 2.0
"""The least and most that is allowed for drift, in standard deviations of the case's processes.

What disturbs single processes also lasts through whole sweeps, and a control does not see all of
it. A case that is steady within its sweeps is little exposed, however far the control moved.
"""

ClockName = Literal["wall", "device"]
Verdict = Literal["better", "worse", "same", "inconclusive", "incomparable"]
_OPPOSITES: dict[Verdict, Verdict] = {"better": "worse", "worse": "better"}
_Floats = NDArray[np.float64]


class Pair(NamedTuple):
    """The processes' medians of a baseline `a` and a candidate `b`."""

    a: Sequence[float]
    b: Sequence[float]
    better: str | None = "lower"
    drift: float | None = None
    """The logarithm of how far a control moved between the two; None if they were interleaved."""
    cases: int = 1
    """How many pairs share the 5% risk of a false alarm (Bonferroni)."""
    processes: Pairs | None = None
    """Their processes two by two, if those ran next to each other. See `of_pairs`."""
    disturbed: bool = False
    """Whether a side's figure stayed disturbed. Only `processes` can decide then."""

    def of_pairs(self) -> Estimate | None:
        """Estimate from the pairs of processes. None means that the two sets of medians decide."""
        if not self.processes:
            return None
        of_medians = math.log(statistics.median(self.b) / statistics.median(self.a))
        found = estimate(self.processes, self.cases, of_medians)
        # Retakes gave each side enough undisturbed processes, but mostly in different rounds.
        has_retakes = found.with_disturbed and not (self.disturbed or self.processes.may_stop)
        return None if has_retakes else found


class Ratio(NamedTuple):
    """B over A, with its interval and the verdict on B."""

    ratio: float | None = None
    ci_low: float | None = None
    ci_high: float | None = None
    verdict: Verdict = "incomparable"

    def reversed(self) -> "Ratio":
        """Return A over B, with the verdict on A."""
        ratio, high, low = (value and 1 / value for value in self[:3])
        return Ratio(ratio, low, high, _OPPOSITES.get(self.verdict, self.verdict))


def pair_of(a: Point, b: Point, cases: int) -> Pair:
    """Pair two results. An imported one may have a median and no samples."""
    drift: float | None = 0.0
    processes = None
    if a.record.session and a.record.session == b.record.session:
        drift = None
        if each := pairs_of(a.timings, b.timings):
            processes = Pairs(each, a.record.is_paired, a.metric.method in COUNTED.values())
    elif a.control_ms and b.control_ms and _cpu(a) == _cpu(b):
        drift = abs(math.log(b.control_ms / a.control_ms))
    medians = a.row.medians or [a.median], b.row.medians or [b.median]
    disturbed = a.row.is_disturbed or b.row.is_disturbed
    return Pair(*medians, a.row.better, drift, cases, processes, disturbed)


def judge_ratios(pairs: Sequence[Pair], threshold: float = THRESHOLD) -> list[Ratio]:
    """Judge each pair by its processes' ratios, or else by its two sets of medians."""
    estimated = [(pair, pair.of_pairs()) for pair in pairs]
    unpaired = iter(_judge_unpaired([pair for pair, found in estimated if not found], threshold))
    return [
        judge_estimate(found, pair.better, threshold)
        if found
        else _unless_disturbed(next(unpaired), pair)
        for pair, found in estimated
    ]


def judge_estimate(found: Estimate, better: str | None, threshold: float) -> Ratio:
    (low, high), matters = found.alarm, math.log1p(threshold)
    verdict: Verdict = "inconclusive"
    if better and (low > 0 or high < 0) and abs(found.ratio) > matters:
        verdict = "better" if (found.ratio < 0) == (better == "lower") else "worse"
    elif max(map(abs, found.plain)) <= matters:
        verdict, (low, high) = "same", found.plain
    if width((low, high)) > 200:
        return Ratio(math.exp(found.ratio), verdict=verdict)
    return Ratio(math.exp(found.ratio), math.exp(low), math.exp(high), verdict)


def is_estimated_worse(a: float, b: float, better: str | None, threshold: float) -> bool:
    """Tell whether the estimate `b` is worse than `a` by more than the threshold.

    Where nothing says which way is better, a change in either direction may be a regression.
    """
    if better and (b < a) == (better == "lower"):
        return False
    if min(a, b) > 0:
        return abs(math.log(b / a)) > math.log1p(threshold)
    return abs(b - a) > threshold * abs(a)


def mean_of(ratios: Sequence[Ratio], better: str | None) -> Ratio:
    """Return the geometric mean of ratios, or none unless each has an interval.

    Its interval is the mean of their 95% intervals. That allows for all the cases erring the same
    way, as those of one machine and one hour can.
    """
    if not ratios or not all(ratio.ci_low for ratio in ratios):
        return Ratio(verdict="inconclusive")
    columns = zip(*(ratio[:3] for ratio in ratios), strict=True)
    middle, low, high = (statistics.fmean(map(math.log, column)) for column in columns)
    found = Estimate(middle, (low, high), (low, high), len(ratios))
    return judge_estimate(found, better, THRESHOLD)


def is_sure(found: Estimate, threshold: float) -> bool:
    """Tell whether the whole interval is on one side of the threshold, so measuring can stop."""
    (low, high), matters = found.alarm, math.log1p(threshold)
    return low > matters or high < -matters or max(map(abs, found.plain)) <= matters


def _unless_disturbed(ratio: Ratio, pair: Pair) -> Ratio:
    return Ratio(ratio.ratio, verdict="inconclusive") if pair.disturbed else ratio


def _judge_unpaired(pairs: Sequence[Pair], threshold: float) -> list[Ratio]:
    """Judge each pair by Welch's interval on the logarithms, widened for drift."""
    if not pairs:
        return []
    frame = pd.DataFrame(pairs, dtype=object)
    # The index is 2n for the processes of pair n's baseline, and 2n + 1 for its candidate's.
    values = pd.Series(frame[["a", "b"]].to_numpy().ravel()).explode().astype(float)
    middle, lowest = _by_pair(values, "median", "min")
    ratio = middle[1] / middle[0]
    logs = _without_outliers(pd.Series(np.log(values.where(values > 0, 1))))
    count, mean, variance = _by_pair(logs, "size", "mean", "var")

    centre, shift = mean[1] - mean[0], np.log(ratio)
    least, most = (sds * np.sqrt(variance.mean(axis=0)) for sds in DRIFT_SDS)
    allowance = np.nan_to_num(np.clip(frame["drift"].to_numpy(float, na_value=np.nan), least, most))

    def interval(risk: _Floats | float, allowance: _Floats | float) -> tuple[_Floats, _Floats]:
        reach = np.minimum(_welch_reach(variance, count, risk) + allowance, 100)
        return np.minimum(shift, centre - reach), np.maximum(shift, centre + reach)

    low, high = interval(0.05 / frame["cases"].to_numpy(float), allowance)
    matters = math.log1p(threshold)
    differs = ((low > 0) | (high < 0)) & (abs(shift) > matters) & frame["better"].notna()
    improves = (shift < 0) == (frame["better"] == "lower")
    # To call two things the same raises no alarm, so it needs no correction and no allowance.
    same = np.abs(interval(0.05, 0)).max(axis=0) <= matters
    verdicts = np.select(
        [differs & improves, differs, same], ["better", "worse", "same"], "inconclusive"
    )
    found = ratio, np.minimum(ratio, np.exp(low)), np.maximum(ratio, np.exp(high)), verdicts
    has_interval = (count.min(axis=0) > 1) & (lowest.min(axis=0) > 0)
    return [
        Ratio(*cells) if sure else Ratio(cells[0], verdict="inconclusive")
        for sure, *cells in zip(has_interval, *(column.tolist() for column in found), strict=True)
    ]


def judge_difference(pair: Pair, threshold: float = THRESHOLD) -> Ratio:
    """Judge figures that reach zero, and so have no logarithm, by Welch's interval on B − A."""
    a, b = np.array(pair.a, float), np.array(pair.b, float)
    middle_a, middle_b = float(np.median(a)), float(np.median(b))
    ratio = middle_b / middle_a if middle_a > 0 and middle_b >= 0 else None
    if len({*pair.a, *pair.b}) == 1:
        return Ratio(ratio, verdict="same")
    if pair.disturbed:
        return Ratio(ratio, verdict="inconclusive")
    if min(a.size, b.size) < 2 or not pair.better:
        return Ratio()
    variance, count = np.array([a.var(ddof=1), b.var(ddof=1)]), np.array([a.size, b.size], float)
    reach = _welch_reach(variance, count, 0.05 / pair.cases)
    # However much one side scatters, its ratio to a side that is always zero excludes 1.
    from_zero = not (a.any() and b.any()) and (a.max() < b.min() or b.max() < a.min())
    apart = from_zero or abs(b.mean() - a.mean()) > reach
    if not apart or abs(middle_b - middle_a) <= threshold * abs(middle_a):
        return Ratio(ratio, verdict="inconclusive")
    improves = (middle_b < middle_a) == (pair.better == "lower")
    return Ratio(ratio, verdict="better" if improves else "worse")


def _welch_reach(variance: _Floats, count: _Floats, risk: _Floats | float) -> _Floats:
    """Return half of Welch's interval on a difference of means. The first axis is A and B."""
    from scipy.special import stdtrit  # slow to load, and a report of one target needs none

    squares = variance / count
    total, weights = squares.sum(axis=0), (squares**2 / (count - 1)).sum(axis=0)
    freedom = np.divide(total**2, weights, np.ones_like(total), where=weights > 0)
    return np.asarray(stdtrit(freedom, 1 - risk / 2) * np.sqrt(total))


def _by_pair(values: pd.Series, *statistics: str) -> list[_Floats]:
    """Return an array for each statistic: a row for the baselines, and one for the candidates."""
    groups = values.groupby(level=0)
    return [groups.agg(name).to_numpy(float).reshape(-1, 2).T for name in statistics]


def _without_outliers(values: pd.Series) -> pd.Series:
    """Drop up to a third of five or more processes, so that a disturbed one hides no regression."""
    distance = (values - values.groupby(level=0).transform("median")).abs()
    own = distance.groupby(level=0)
    pooled = distance.groupby(distance.index // 2).transform("median")
    # 1.48 turns a median deviation into a standard one.
    limit = 4 * 1.48 * own.transform("median").clip(lower=pooled).clip(lower=0.004)
    count = own.transform("size")
    return values[(distance <= limit) | (own.rank("min") <= count - count // 3) | (count < 5)]


def _cpu(point: Point) -> object:
    return point.record.conditions.get("cpu")
