"""Estimates of the ratio B/A between two sides' processes, with confidence intervals.

Ratios are logarithms here. docs/comparing.md gives an overview of the rules. The measuring loop
calls `paired_estimate` after every pair, so this module loads neither pandas nor, on that path,
scipy.
"""

import functools
import itertools
import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

from provenbench.analysis.confidence import (
    RISK,
    UNBOUNDED,
    Interval,
    confidence_sequence,
    deviations,
    including,
    repeating_interval,
    t_interval,
    variance,
    welch_intervals,
    width,
    without_outliers,
)
from provenbench.analysis.means import Block, MeanRatio, Tail, in_blocks, mean_ratio
from provenbench.model.disturbance import TOLERATED, least_disturbed, share_of
from provenbench.model.job import ResolvedProtocol
from provenbench.model.measurement import DEVICE_TURNS
from provenbench.records.record import Process
from provenbench.study.config import Processes

ClockName = Literal["wall", "device"]

STOPPING_RISK = 0.01
"""The probability that a comparison which may stop after any pair ever raises a false alarm."""
DRIFT_SDS = 1.0, 2.0
"""The least and most that is allowed for drift, in standard deviations of the case's processes.

What disturbs single processes also lasts through whole sweeps, and a control does not see all of
it. A case that is steady within its sweeps is little exposed, however far the control moved.
"""
_DISTURBED_SHARE = 0.1
"""The share of a risk that goes to the interval that includes disturbed pairs."""
_MOST_LOST = 0.9
"""Processes that lost this share of their time to other work give no interval."""


class Estimate(NamedTuple):
    """The ratio B/A of two sides' medians."""

    log_ratio: float
    corrected: Interval = UNBOUNDED
    """The interval that `better` and `worse` rest on, corrected for the number of comparisons."""
    interval_95: Interval = UNBOUNDED
    """The plain interval that `same` rests on."""
    pairs: int = 0
    """How many pairs of processes it rests on; 0 if the sides were not paired."""
    with_disturbed: bool = False
    """Whether disturbed pairs are among them."""
    drift: float = 0.0
    """The allowance for the machine's drift, which `corrected` includes."""
    of_means: MeanRatio | None = None


class _Timing(NamedTuple):
    """One metric of one process."""

    round: int | None
    samples: Sequence[float]
    median: float
    turns: Sequence[float | None]
    """The median of each turn that was kept, or of the whole process."""
    lost: float
    disturbed: bool


class _Pair(NamedTuple):
    log_ratio: float
    lost: tuple[float, float]
    """The share of its time that each side lost to other work."""
    disturbed: bool


@dataclass(frozen=True)
class Measured:
    """One metric of one side of a comparison."""

    processes: Sequence[Process] = ()
    """Those that were kept, and those that were set aside."""
    warmup: Process | None = None
    metric: str = "time"
    clock: ClockName = "wall"
    steady: bool = False
    """Whether other work on the machine leaves the metric unchanged."""
    row_medians: Sequence[float] = ()
    """The medians that the side's row of the summary rests on, if it has a row."""
    stayed_disturbed: bool = False
    """Whether that row rests on disturbed processes. Only pairs can give an interval then."""

    @functools.cached_property
    def timings(self) -> list[_Timing]:
        return list(filter(None, map(self._timing, self.processes)))

    @functools.cached_property
    def medians(self) -> Sequence[float]:
        """The medians of the processes that the side's record keeps."""
        if self.row_medians:
            return self.row_medians
        kept = least_disturbed(self.timings, Processes().min, lambda t: (t.disturbed, t.lost))
        return [timing.median for timing in kept]

    @functools.cached_property
    def tail(self) -> Tail | None:
        """How far slow calls raise the side's mean, or None if too few processes tell."""
        if blocks_of_calls := self._blocks_of_all_calls():
            return Tail.of(blocks_of_calls)
        undisturbed = [timing for timing in self.timings if not timing.disturbed]
        timings = undisturbed if len(undisturbed) >= 3 else self.timings
        if len(timings) < 2 or min(min(timing.samples) for timing in timings) <= 0:
            return None
        median = statistics.median(timing.median for timing in timings)
        lost = statistics.median(timing.lost if timing.disturbed else 0 for timing in timings)
        samples = [timing.samples for timing in sorted(timings, key=lambda t: t.round or 0)]
        warmup = self.warmup and self._timing(self.warmup)
        # A cold start slows the whole warm-up, so only the proportions of its calls count.
        if warmup and not warmup.disturbed and len(warmup.samples) > 1 and min(warmup.samples) > 0:
            samples.insert(0, [value * median / warmup.median for value in warmup.samples])
        blocks = [list(itertools.chain(*block)) for block in in_blocks(samples)]
        means = list(map(statistics.fmean, blocks))
        if lost:  # Waits fall on few calls. Cap the slowest tenth, as far as waiting explains them.
            cap = statistics.quantiles(itertools.chain(*blocks), n=10, method="inclusive")[-1]
            capped = (statistics.fmean([min(value, cap) for value in block]) for block in blocks)
            means = [max(low, mean * (1 - lost)) for low, mean in zip(capped, means, strict=True)]
        sized = zip(means, map(len, blocks), strict=True)
        return Tail.of([Block(mean / median, calls) for mean, calls in sized], -_log_kept(lost))

    def _blocks_of_all_calls(self) -> list[Block]:
        """Use the means that the processes took of all their calls, if each process has one."""
        processes = sorted(filter(None, [self.warmup, *self.processes]), key=lambda p: p.round or 0)
        means = [(p.mean_over_median, p.calls) for p in processes if "gpu" not in p.lost]
        known = [Block(mean, calls) for mean, calls in means if mean and calls]
        if (self.metric, self.clock) != ("time", "wall") or len(known) < max(2, len(processes)):
            return []
        return list(map(Block.joined, in_blocks(known)))

    def _timing(self, process: Process) -> _Timing | None:
        on_device = self.clock == "device"
        if not (samples := process.device_ms if on_device else process.samples.get(self.metric)):
            return None
        median = statistics.median(samples)
        turns = process.turns.get(DEVICE_TURNS if on_device else self.metric) or [median]
        loss = (0.0, False) if self.steady else (share_of(process.lost), process.disturbed)
        return _Timing(process.round, samples, median, turns, *loss)


def paired_estimate(
    a: Measured, b: Measured, *, comparisons: int = 1, may_stop: bool = False, counted: bool = False
) -> Estimate | None:
    """Estimate B/A from the pairs of processes that ran in the same round.

    Whatever slows the machine for a while slows both processes of a pair, and leaves their ratio.
    So many `comparisons` share the risk of a false alarm. `may_stop` says that measuring may stop
    after any pair, and `counted` that the metric is a count of instructions.

    Return None if there are no pairs, or if the two sides' medians say more than the pairs do.
    """
    if not (pairs := _pairs(a, b)):
        return None
    interval = t_interval
    if may_stop:
        interval = repeating_interval if counted else confidence_sequence
    risk = (STOPPING_RISK if may_stop else RISK) / comparisons

    def estimate_from(chosen: Sequence[_Pair], share: float) -> Estimate:
        ratios = sorted(pair.log_ratio for pair in chosen)
        corrected, plain = interval(ratios, share * risk), interval(ratios, share * RISK)
        return Estimate(statistics.median(ratios), corrected, plain, len(ratios))

    undisturbed = [pair for pair in pairs if not pair.disturbed]
    estimates = []
    if may_stop and undisturbed:
        estimates.append(estimate_from(undisturbed, 1 - _DISTURBED_SHARE))
    if not may_stop and (len(undisturbed) >= 5 or 2 * len(undisturbed) > len(pairs)):
        estimates.append(estimate_from(undisturbed, 1))
    elif not (may_stop or a.stayed_disturbed or b.stayed_disturbed):
        return None  # Retakes gave each side enough undisturbed processes, in different rounds.
    elif len(undisturbed) < len(pairs):
        of_all = estimate_from(pairs, _DISTURBED_SHARE)
        estimates.insert(0, _allowing_for_waiting(of_all, pairs, _log_ratio(a.medians, b.medians)))
    narrowest = min(estimates, key=lambda e: (width(e.corrected), width(e.interval_95)))
    return _with_means(narrowest, a, b)


def unpaired_estimate(
    a: Measured, b: Measured, *, comparisons: int = 1, drift: float | None = None
) -> Estimate:
    """Estimate B/A by Welch's interval on the logarithms of the processes' medians.

    `drift` is the logarithm of how far a control moved between the sides, or None if the sides
    were interleaved.
    """
    sides, log_ratio = (a.medians, b.medians), _log_ratio(a.medians, b.medians)
    is_disturbed = a.stayed_disturbed or b.stayed_disturbed
    if is_disturbed or min(map(len, sides)) < 2 or min(map(min, sides)) <= 0:
        return Estimate(log_ratio)
    logs = [list(map(math.log, medians)) for medians in sides]
    pooled_deviation = statistics.median([*deviations(logs[0]), *deviations(logs[1])])
    kept_a, kept_b = (without_outliers(values, pooled_deviation) for values in logs)
    sd = math.sqrt((variance(kept_a) + variance(kept_b)) / 2)
    allowance = 0.0 if drift is None else _clipped(drift, DRIFT_SDS[0] * sd, DRIFT_SDS[1] * sd)
    (low, high), plain = welch_intervals(kept_a, kept_b, comparisons)
    corrected = including((low - allowance, high + allowance), log_ratio)
    estimate = Estimate(log_ratio, corrected, including(plain, log_ratio), drift=allowance)
    return _with_means(estimate, a, b)


def difference_estimate(a: Measured, b: Measured, *, comparisons: int = 1) -> Estimate | None:
    """Estimate the change in results that reach zero, and so have no logarithm, from B − A.

    A difference of ±x times A's size is expressed as ±log(1 + x), so that a threshold means what
    it does for a ratio. Return None if a side has only one process, and the results differ.
    """
    baseline = statistics.median(a.medians)

    def relative(difference: float) -> float:
        size = abs(difference / baseline) if baseline else math.inf
        return math.copysign(math.log1p(size), difference) if difference else 0.0

    change = relative(statistics.median(b.medians) - baseline)
    if len({*a.medians, *b.medians}) == 1:
        return Estimate(0, (0, 0), (0, 0))
    if a.stayed_disturbed or b.stayed_disturbed:
        return Estimate(change)
    if min(len(a.medians), len(b.medians)) < 2:
        return None
    # However much one side scatters, its ratio to a side that is always zero excludes 1.
    are_apart = max(a.medians) < min(b.medians) or max(b.medians) < min(a.medians)
    if are_apart and not (any(a.medians) and any(b.medians)):
        return Estimate(change, (change, change), (change, change))
    intervals = welch_intervals(a.medians, b.medians, comparisons)
    corrected, plain = (including((relative(lo), relative(hi)), change) for lo, hi in intervals)
    return Estimate(change, corrected, plain)


def quotient_estimate(a: float, a_interval: Interval, b: float, b_interval: Interval) -> Estimate:
    """Estimate b/a from two positive numbers, of which only their intervals are known."""
    if not all(0 < end < math.inf for end in (*a_interval, *b_interval)):
        return Estimate(math.log(b / a))
    ends = math.log(b_interval[0] / a_interval[1]), math.log(b_interval[1] / a_interval[0])
    return Estimate(math.log(b / a), ends, ends)


def mean_estimate(estimates: Sequence[Estimate]) -> Estimate:
    """Return the geometric mean of several cases' ratios.

    Its interval is the mean of their 95% intervals, with their drift. That allows for all the
    cases erring the same way, as those of one machine and one hour can.
    """

    def average(intervals: Sequence[Interval]) -> Interval:
        lows, highs = zip(*intervals, strict=True)
        return statistics.fmean(lows), statistics.fmean(highs)

    low, high = plain = average([estimate.interval_95 for estimate in estimates])
    drift = statistics.fmean(estimate.drift for estimate in estimates)
    means = [
        e.of_means or MeanRatio(e.log_ratio, (e.log_ratio, e.log_ratio), e.log_ratio)
        for e in estimates
    ]
    ratios, bounds, with_strays = zip(*means, strict=True)
    of_means = MeanRatio(statistics.fmean(ratios), average(bounds), statistics.fmean(with_strays))
    log_ratio = statistics.fmean(estimate.log_ratio for estimate in estimates)
    return Estimate(log_ratio, (low - drift, high + drift), plain, of_means=of_means)


@functools.cache
def pairs_for_alarm(comparisons: int, *, disturbed: bool = False) -> int:
    """Return the fewest pairs that can raise an alarm, where measuring may stop after any pair.

    That is for a change of any size: a large change can raise an alarm after three to five pairs.
    More are needed where the `disturbed` pairs have to be counted too.
    """
    risk = STOPPING_RISK / comparisons * (_DISTURBED_SHARE if disturbed else 1 - _DISTURBED_SHARE)
    return next(n for n in itertools.count(1) if confidence_sequence([0] * n, risk) != UNBOUNDED)


def risk_shares(protocol: ResolvedProtocol) -> int:
    """Return how many comparisons each one counts as, under Student's interval.

    `bench` looks at its short rounds after each of a few passes, and the looks share STOPPING_RISK.
    For so few looks, that gives a narrower interval than a confidence sequence does.
    """
    looks = protocol["processes"]["max"] if protocol.get("short_rounds") else 1
    return round(looks * RISK / STOPPING_RISK) if looks > 1 else 1


def _pairs(a: Measured, b: Measured) -> list[_Pair]:
    """Pair the processes of equal rounds. There are no pairs if a result has no logarithm."""
    partners = {timing.round: timing for timing in b.timings if timing.round is not None}
    pairs = []
    for first, second in ((t, partners[t.round]) for t in a.timings if t.round in partners):
        if min(first.median, second.median) <= 0:
            return []
        turns = zip(first.turns, second.turns, strict=False)
        ratios = [math.log(of_b / of_a) for of_a, of_b in turns if of_a and of_b]
        if not ratios or len(first.turns) != len(second.turns):
            ratios = [math.log(second.median / first.median)]
        is_disturbed = first.disturbed or second.disturbed
        pairs.append(_Pair(statistics.median(ratios), (first.lost, second.lost), is_disturbed))
    return pairs


def _allowing_for_waiting(of_all: Estimate, pairs: Sequence[_Pair], of_medians: float) -> Estimate:
    """Keep waiting out of the ratio, and widen the intervals by what waiting may have changed.

    Waiting may have added to one side. If it added to both, it hid part of their difference.
    `of_medians` is the ratio of the two sides' medians, which leave out disturbed processes.
    """
    uneven = abs(statistics.median(_log_kept(p.lost[1]) - _log_kept(p.lost[0]) for p in pairs))
    lost = statistics.median(min(max(pair.lost), _MOST_LOST) for pair in pairs)

    def without_waiting(low: float, high: float) -> Interval:
        most = -_log_kept(lost)
        hidden = [_clipped(end / (1 - lost) - end, -most, most) for end in (low, high)]
        return low + min(hidden[0], 0) - uneven, high + max(hidden[1], 0) + uneven

    undisturbed = [pair.log_ratio for pair in pairs if not pair.disturbed]
    if 3 * len(undisturbed) >= len(pairs):
        log_ratio = statistics.median(undisturbed)
    elif uneven > TOLERATED:
        log_ratio = of_medians
    else:  # The medians drift, so they count only as far as waiting explains them.
        calmest = least_disturbed(pairs, Processes().min, lambda p: (True, max(p.lost)))
        of_pairs = of_all.log_ratio, statistics.median(pair.log_ratio for pair in calmest)
        log_ratio = _clipped(of_medians, *without_waiting(min(of_pairs), max(of_pairs)))
    corrected, plain = (
        including(without_waiting(*interval), log_ratio) if lost < _MOST_LOST else UNBOUNDED
        for interval in (of_all.corrected, of_all.interval_95)
    )
    return Estimate(log_ratio, corrected, plain, of_all.pairs, with_disturbed=True)


def _with_means(estimate: Estimate, a: Measured, b: Measured) -> Estimate:
    if not (a.tail and b.tail):
        return estimate
    return estimate._replace(of_means=mean_ratio(estimate.log_ratio, a.tail, b.tail))


def _log_ratio(a: Sequence[float], b: Sequence[float]) -> float:
    return math.log(statistics.median(b) / statistics.median(a))


def _log_kept(lost: float) -> float:
    return math.log(1 - min(lost, _MOST_LOST))


def _clipped(value: float, least: float, most: float) -> float:
    return max(least, min(value, most))
