"""Estimates how each function's cost changes from side A to side B, with an interval.

The pair of processes is the unit, since the samples of one process share its luck.
"""

import collections
import math
import statistics
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import numpy as np

from provenbench.analysis.confidence import RISK, t_quantile, without_outliers
from provenbench.analysis.profiles.breakdown import Breakdown
from provenbench.analysis.profiles.frames import Frame, Stack

LEAST_SHARE = 0.01
"""A change of less than this share of the whole is never named."""
_LEAST_OWN_SHARE = 0.03
"""Nor is a change of less than this share of the function's cost: code's layout alone does that."""
_FARTHEST = 20
_LEAST_ESTIMATED_SHARE = 0.5
"""The sampling's variance is not known exactly either, so it adds only so much freedom."""


class Change(NamedTuple):
    """A cost on each side. With one side, `b` is 0 and there is no interval."""

    a: float
    b: float
    low: float | None = None
    high: float | None = None
    """The interval of `b` − `a`. All of a case's intervals hold together, with 95% confidence."""
    is_sure: bool = False
    """Whether the change lies beyond the noise, and is large enough to matter."""

    @property
    def amount(self) -> float:
        return self.b - self.a


class Rounds:
    """The rounds that an explanation rests on. Each has a breakdown for each side."""

    def __init__(self, sides: Sequence[dict[int, Breakdown]]) -> None:
        numbers = [number for number in sides[0] if all(number in side for side in sides)]
        rounds = [[side[number] for side in sides] for number in numbers]
        # Other work on the machine may slow one process of a pair, and all its functions with it.
        logs = [math.log(last[-1].total / (last[0].total if last[1:] else 1)) for last in rounds]
        usual = set(without_outliers(logs))
        self.rounds = [found for found, log in zip(rounds, logs, strict=True) if log in usual]
        # Or it may slow both. So a round of samples is scaled to the machine's usual speed.
        levels = [
            statistics.geometric_mean(b.total if b.sample_cost else 1 for b in found)
            for found in self.rounds
        ]
        self._scales = np.array([statistics.median(levels) / level for level in levels])

    def __len__(self) -> int:
        return len(self.rounds)

    def side(self, number: int) -> list[Breakdown]:
        return [found[number] for found in self.rounds]

    def mean_costs(self, side: int) -> dict[Stack, float]:
        costs = collections.defaultdict[Stack, float](float)
        for breakdown, scale in zip(self.side(side), self._scales.tolist(), strict=True):
            for stack, cost in breakdown.costs.items():
                costs[stack] += cost * scale / len(self)
        return dict(costs)

    def total(self, of: Callable[[Breakdown], float] = lambda found: found.total) -> Change:
        totals = np.array([list(map(of, found)) for found in self.rounds]).T * self._scales
        change = _change(totals, 0, RISK, totals.mean(axis=1).max())
        if change.low is None or not totals.all():
            return change
        # The interval of the ratio, since a whole cannot fall by more than itself.
        logs = _change(np.log(totals), 0, RISK, 0)
        reach = (logs.high or 0) - logs.amount
        low, high = (change.b * math.exp(min(end, _FARTHEST)) - change.a for end in (-reach, reach))
        is_sure = low * high > 0 and abs(change.amount) > LEAST_SHARE * max(change[:2])
        return Change(change.a, change.b, low, high, is_sure)

    def changes(self, counted_for: Callable[[Stack], Iterable[Frame]]) -> dict[Frame, Change]:
        """Estimate each frame's change. `counted_for` gives the frames that bear a stack's cost."""
        shape = len(self.rounds[0]), len(self)
        costs: dict[Frame, np.ndarray] = collections.defaultdict(lambda: np.zeros(shape))
        for number, (found, scale) in enumerate(zip(self.rounds, self._scales, strict=True)):
            for side, breakdown in enumerate(found):
                for stack, cost in breakdown.costs.items():
                    for frame in counted_for(stack):
                        costs[frame][side, number] += cost * scale
        whole = max(self.total()[:2])
        sample_costs = np.array([[b.sample_cost for b in found] for found in self.rounds]).T
        sample_cost = (sample_costs * self._scales).mean(axis=1)
        means = {frame: table.mean(axis=1) for frame, table in costs.items()}
        binomial = {f: np.sum(sample_cost * m * (1 - m / whole).clip(0)) for f, m in means.items()}
        candidates = [frame for frame in costs if means[frame].max() >= LEAST_SHARE * whole]
        # Samples come in clumps on a busy machine. The functions together show by how much.
        excesses = [_variance(costs[f]) / binomial[f] for f in candidates if binomial[f]]
        clumping = max(1, float(np.median(excesses or 1)))
        risk = RISK / max(1, len(candidates))
        return {f: _change(costs[f], clumping * binomial[f], risk, whole) for f in costs}


def _variance(costs: np.ndarray) -> float:
    """Return the variance of the rounds' differences, or 0 if there are not two of each."""
    return float(np.var(costs[1] - costs[0], ddof=1)) if min(costs.shape) > 1 else 0.0


def _change(costs: np.ndarray, sampling_variance: float, risk: float, whole: float) -> Change:
    """Estimate a change. `costs` has a row for each side, and a column for each round.

    The variance that sampling causes is the least that is believed. Only the rest is estimated
    from these rounds alone, which gives more degrees of freedom, by Satterthwaite's formula.
    """
    means, count = costs.mean(axis=1).tolist(), costs.shape[1]
    if min(costs.shape) < 2:
        return Change(means[0], sum(means[1:]))
    a, b = means
    variance = max(_variance(costs), sampling_variance)
    estimated_share = 1 - sampling_variance / variance if variance else 1
    freedom = (count - 1) / max(estimated_share, _LEAST_ESTIMATED_SHARE) ** 2
    reach = t_quantile(math.floor(freedom), risk) * math.sqrt(variance / count)
    least = max(reach, LEAST_SHARE * whole, _LEAST_OWN_SHARE * max(a, b))
    return Change(a, b, b - a - reach, b - a + reach, abs(b - a) > least)
