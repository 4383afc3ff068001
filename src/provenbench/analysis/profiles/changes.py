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
_MOST_FREEDOM = 1000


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
        # Or it may slow both. Each round is scaled to the machine's usual speed.
        levels = [statistics.geometric_mean(b.total for b in found) for found in self.rounds]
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
        return self._change(totals, np.zeros(len(totals)), RISK, totals.mean(axis=1).max())

    def changes(self, counted_for: Callable[[Stack], Iterable[Frame]]) -> dict[Frame, Change]:
        """Estimate each frame's change. `counted_for` gives the frames that bear a stack's cost."""
        sides = len(self.rounds[0])
        costs: dict[Frame, np.ndarray] = collections.defaultdict(
            lambda: np.zeros((sides, len(self)))
        )
        for number, found in enumerate(self.rounds):
            for side, breakdown in enumerate(found):
                for stack, cost in breakdown.costs.items():
                    for frame in counted_for(stack):
                        costs[frame][side, number] += cost * self._scales[number]
        whole = max(self.total()[:2])
        candidates = sum(
            table.mean(axis=1).max() >= LEAST_SHARE * whole for table in costs.values()
        )
        sample_costs = np.array([[b.sample_cost for b in found] for found in self.rounds]).T
        sample_cost = (sample_costs * self._scales).mean(axis=1)
        risk = RISK / max(1, candidates)
        return {
            frame: self._change(table, sample_cost, risk, whole) for frame, table in costs.items()
        }

    def _change(
        self, costs: np.ndarray, sample_cost: np.ndarray, risk: float, whole: float
    ) -> Change:
        """`costs` has a row for each side, and a column for each round.

        The variance that sampling causes is known, and is the least that is believed. Only the
        rest is estimated from the rounds, which gives Satterthwaite's degrees of freedom.
        """
        means = costs.mean(axis=1)
        if len(means) == 1 or len(self) < 2:
            return Change(float(means[0]), float(means[1:].sum()))
        a, b = means.tolist()
        known = float(np.sum(sample_cost * means * (1 - means / whole).clip(0)))
        variance = max(float(np.var(costs[1] - costs[0], ddof=1)), known)
        estimated = variance - known
        freedom = (len(self) - 1) * (variance / estimated) ** 2 if estimated else _MOST_FREEDOM
        quantile = t_quantile(min(math.floor(freedom), _MOST_FREEDOM), risk)
        reach = quantile * math.sqrt(variance / len(self))
        least = max(reach, LEAST_SHARE * whole, _LEAST_OWN_SHARE * max(a, b))
        return Change(a, b, b - a - reach, b - a + reach, abs(b - a) > least)
