"""The ratio of two cases whose processes ran next to each other, with its intervals.

Whatever slows the machine for a while slows both processes of a pair, and leaves their ratio.
docs/comparing.md gives the reasons for each rule. Ratios are logarithms here.
"""

import bisect
import functools
import itertools
import math
import statistics
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from provenbench.model.disturbance import TOLERATED, share_of
from provenbench.model.measurement import DEVICE_TURNS
from provenbench.records.record import Process

RISK = 0.05
"""That an interval misses the true ratio."""
STOPPING_RISK = 0.01
"""That a comparison which may stop after any pair ever raises a false alarm."""
_OF_THE_DISTURBED = 0.1
"""The share of a risk that the interval over disturbed pairs gets."""
_MOST_LOST = 0.9
_EXACT = 0.001
"""Counts of instructions whose ratios agree this closely in three pairs are taken to repeat."""

Interval = tuple[float, float]
UNBOUNDED = -math.inf, math.inf


class Timing(NamedTuple):
    """One side of a pair."""

    values: Sequence[float | None]
    """The median of each turn that was kept, or of the whole process."""
    median: float
    lost: float = 0.0
    disturbed: bool = False


class ProcessPair(NamedTuple):
    ratio: float
    lost: tuple[float, float] = 0.0, 0.0
    """The share of its time that each side lost to other work."""
    disturbed: bool = False


class Pairs(NamedTuple):
    each: Sequence[ProcessPair]
    may_stop: bool = False
    """Whether their number depended on what they showed."""
    counted: bool = False
    """Whether they are of instructions."""


class Estimate(NamedTuple):
    ratio: float
    alarm: Interval
    """The interval that `better` and `worse` rest on, corrected for the number of cases."""
    plain: Interval
    """The 95% interval that `same` rests on."""
    pairs: int
    with_disturbed: bool = False


def timings_of(
    processes: Iterable[Process], metric: str, *, on_device: bool = False, steady: bool = False
) -> dict[int, Timing]:
    """Return each process's timing, by its round. Other work does not change a `steady` metric."""
    timings = {}
    for process in processes:
        samples = process.device_ms if on_device else process.samples.get(metric)
        if samples and process.round is not None:
            median = statistics.median(samples)
            values = process.turns.get(DEVICE_TURNS if on_device else metric) or [median]
            timings[process.round] = (
                Timing(values, median)
                if steady
                else Timing(values, median, share_of(process.lost), process.disturbed)
            )
    return timings


def pairs_of(a: Mapping[int, Timing], b: Mapping[int, Timing]) -> list[ProcessPair]:
    """Pair the processes of equal rounds. There are none if a figure has no logarithm."""
    pairs = []
    for one, other in ((a[number], b[number]) for number in sorted(a.keys() & b.keys())):
        if min(one.median, other.median) <= 0:
            return []
        turns = zip(one.values, other.values, strict=False)
        ratios = [math.log(theirs / ours) for ours, theirs in turns if ours and theirs]
        is_in_step = ratios and len(one.values) == len(other.values)
        ratio = statistics.median(ratios) if is_in_step else math.log(other.median / one.median)
        pairs.append(ProcessPair(ratio, (one.lost, other.lost), one.disturbed or other.disturbed))
    return pairs


def estimate(pairs: Pairs, cases: int, of_medians: float) -> Estimate:
    """Estimate from the undisturbed pairs, or from all where those say too little.

    `of_medians` is the ratio of the two sides' medians, which leave out disturbed processes.
    """
    undisturbed = [pair for pair in pairs.each if not pair.disturbed]
    interval = _t_interval
    if pairs.may_stop:
        interval = _repeating_interval if pairs.counted else confidence_sequence
    risk = (STOPPING_RISK if pairs.may_stop else RISK) / cases

    def of(chosen: Sequence[ProcessPair], share: float) -> Estimate:
        ratios = sorted(pair.ratio for pair in chosen)
        alarm, plain = (interval(ratios, share * own) for own in (risk, RISK))
        return Estimate(statistics.median(ratios), alarm, plain, len(ratios))

    if len(undisturbed) == len(pairs.each):
        return of(undisturbed, 1 - _OF_THE_DISTURBED if pairs.may_stop else 1)
    if not pairs.may_stop and (len(undisturbed) >= 5 or 2 * len(undisturbed) > len(pairs.each)):
        return of(undisturbed, 1)
    found = [_allowing_for_losses(of(pairs.each, _OF_THE_DISTURBED), pairs.each, of_medians)]
    if pairs.may_stop and undisturbed:
        found.append(of(undisturbed, 1 - _OF_THE_DISTURBED))
    return min(found, key=lambda one: (width(one.alarm), width(one.plain)))


@functools.cache
def pairs_for_alarm(cases: int, *, disturbed: bool = False) -> int:
    """Return the fewest pairs that can raise an alarm, where measuring may stop after any pair.

    So many `cases` share the risk. With `disturbed` pairs among them, more are needed.
    """
    risk = STOPPING_RISK / cases * (_OF_THE_DISTURBED if disturbed else 1 - _OF_THE_DISTURBED)
    return next(n for n in itertools.count(1) if confidence_sequence([0] * n, risk) != UNBOUNDED)


def width(interval: Interval) -> float:
    return interval[1] - interval[0]


def _allowing_for_losses(
    found: Estimate, pairs: Sequence[ProcessPair], of_medians: float
) -> Estimate:
    """Keep waiting out of the ratio, and widen the intervals by what waiting may have changed.

    Waiting may have added to one side. If it added to both, it hid part of their difference.
    """
    kept = [[1 - min(share, _MOST_LOST) for share in pair.lost] for pair in pairs]
    uneven = abs(statistics.median(math.log(b / a) for a, b in kept))
    least_kept = statistics.median(map(min, kept))

    def without_waiting(low: float, high: float) -> Interval:
        most = -math.log(least_kept)
        hidden = [max(-most, min(end / least_kept - end, most)) for end in (low, high)]
        return low + min(hidden[0], 0) - uneven, high + max(hidden[1], 0) + uneven

    undisturbed = [pair.ratio for pair in pairs if not pair.disturbed]
    if 3 * len(undisturbed) >= len(pairs):
        ratio = statistics.median(undisturbed)
    elif uneven > TOLERATED:
        ratio = of_medians
    else:  # The medians drift, so they count only as far as waiting explains them.
        ratio = statistics.median([of_medians, *without_waiting(found.ratio, found.ratio)])
    if statistics.median(max(pair.lost) for pair in pairs) >= _MOST_LOST:
        return Estimate(ratio, UNBOUNDED, UNBOUNDED, found.pairs, with_disturbed=True)
    widened = (without_waiting(*interval) for interval in (found.alarm, found.plain))
    alarm, plain = ((min(low, ratio), max(high, ratio)) for low, high in widened)
    return Estimate(ratio, alarm, plain, found.pairs, with_disturbed=True)


def confidence_sequence(ordered: Sequence[float], risk: float) -> Interval:
    """Return an interval for the median that holds however often it is looked at.

    Under the true median, each value's side is a fair coin's. A median is ruled out once a coin
    whose bias is drawn from Beta(½, ½) makes the sides 1/risk times as likely. By Ville's
    inequality that ever happens to the true one with no more than that risk.
    """
    count = len(ordered)

    def is_possible(below: int) -> bool:
        mixture = math.lgamma(below + 0.5) + math.lgamma(count - below + 0.5)
        evidence = mixture - math.lgamma(count + 1) - math.log(math.pi) + count * math.log(2)
        return evidence < -math.log(risk)

    fewest = bisect.bisect_left(range(count // 2 + 1), True, key=is_possible)
    return (ordered[fewest - 1], ordered[-fewest]) if fewest else UNBOUNDED


def _repeating_interval(ordered: Sequence[float], risk: float) -> Interval:
    if len(ordered) >= 3 and ordered[-1] - ordered[0] <= _EXACT:
        return ordered[0], ordered[-1]
    return confidence_sequence(ordered, risk)


def _t_interval(ordered: Sequence[float], risk: float) -> Interval:
    """Return Student's interval, less up to a third of five or more values as outliers."""
    if len(ordered) < 2:
        return UNBOUNDED
    middle, kept = statistics.median(ordered), ordered
    if len(ordered) >= 5:
        nearest = sorted(ordered, key=lambda value: abs(value - middle))
        # 1.48 turns a median deviation into a standard one.
        limit = 4 * 1.48 * max(abs(nearest[len(nearest) // 2] - middle), 0.004)
        sure = len(nearest) - len(nearest) // 3
        kept = nearest[:sure] + [v for v in nearest[sure:] if abs(v - middle) <= limit]
    count, mean = len(kept), statistics.fmean(kept)
    variance = math.fsum((value - mean) ** 2 for value in kept) / (count - 1)
    reach = _quantile(count - 1, risk) * math.sqrt(variance / count)
    return min(middle, mean - reach), max(middle, mean + reach)


@functools.cache
def _quantile(freedom: int, risk: float) -> float:
    from scipy.special import stdtrit  # slow to load, and a report of one target needs none

    return float(stdtrit(freedom, 1 - risk / 2))
