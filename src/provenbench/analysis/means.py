"""The ratio of two sides' mean times, which a rare slow call changes and the medians hide.

A side's processes are split into blocks, since a cost that shows in only one block may be a burst
of other work. Ratios are logarithms here. docs/comparing.md gives an overview.
"""

import itertools
import math
import statistics
from collections.abc import Sequence
from typing import NamedTuple, TypeVar

from provenbench.analysis.confidence import Interval

T = TypeVar("T")

LARGE_GAP = math.log(1.3)
"""Noise seldom puts a mean this far above its median."""
LEAST_CALLS = 128
"""A cost that comes after every so many calls is met only by a process that makes as many."""
_BLOCKS = 5


class MeanRatio(NamedTuple):
    """B's mean over A's."""

    log_ratio: float
    bounds: Interval
    """The range that the blocks allow, if one stray block is overlooked."""
    with_strays: float
    """The ratio of the means of all calls, with no block overlooked."""


class Block(NamedTuple):
    """Some calls of one side."""

    mean_over_median: float
    calls: int

    @classmethod
    def joined(cls, blocks: Sequence["Block"]) -> "Block":
        means, calls = zip(*blocks, strict=True)
        return cls(statistics.fmean(means, calls), sum(calls))


class Tail(NamedTuple):
    """How far slow calls raise one side's mean above its median."""

    of_blocks: list[float]
    """The excess of each block, from least to most."""
    of_all_calls: float
    waited: float | None
    """The most that waiting for a CPU may have added. None if each wait has been taken out."""

    @classmethod
    def of(cls, blocks: Sequence[Block], waited: float | None = None) -> "Tail":
        """Describe two or more blocks."""
        excesses = sorted(math.log(block.mean_over_median) for block in blocks)
        return cls(excesses, math.log(Block.joined(blocks).mean_over_median), waited)

    @property
    def recurring(self) -> float:
        """The excess that two blocks show, and that the mean of all calls shows too."""
        return min(self.of_blocks[-2], self.of_all_calls)

    @property
    def excess(self) -> float:
        """The excess of a typical block, or of all calls if the workload has a large, rare cost.

        A cost is the workload's if it recurs, or if no waiting can explain it.
        """
        typical = statistics.median(self.of_blocks)
        own = self.of_all_calls if self.waited is None else self.recurring
        return self.of_all_calls if own - typical > LARGE_GAP else typical


def needs_more_calls(calls: int, spent: float, limit: float) -> bool:
    """Tell whether a side has had fewer than `LEAST_CALLS`, and could have them within a limit.

    `spent` and `limit` are in one unit, such as seconds.
    """
    return 0 < calls < LEAST_CALLS and spent * LEAST_CALLS <= limit * calls


def in_blocks(values: Sequence[T]) -> list[Sequence[T]]:
    """Split the values of a side's processes, in their order, into blocks of about equal size."""
    count = min(_BLOCKS, len(values))
    ends = itertools.pairwise(len(values) * block // count for block in range(count + 1))
    return [values[start:end] for start, end in ends]


def mean_ratio(of_medians: float, a: Tail, b: Tail) -> MeanRatio:
    """Multiply the ratio of the medians by how far each side's mean exceeds its median."""
    bounds = of_medians + _least_excess(b, a), of_medians - _least_excess(a, b)
    with_strays = of_medians + b.of_all_calls - a.of_all_calls
    return MeanRatio(of_medians + b.excess - a.excess, bounds, with_strays)


def _least_excess(upper: Tail, lower: Tail) -> float:
    """Return how much longer one tail is than another, at least.

    That is what all blocks but one show, or what two show by a large gap. Waiting that only the
    longer tail had is taken off.
    """
    highs, lows = upper.of_blocks, lower.of_blocks
    spare_high, spare_low = len(highs) // _BLOCKS, len(lows) // _BLOCKS
    least = max(highs[spare_high] - lows[-1], highs[0] - lows[-1 - spare_low])
    if (recurring := upper.recurring - lows[-1]) > LARGE_GAP:
        least = max(least, recurring)
    return least - max((upper.waited or 0) - (lower.waited or 0), 0)
