"""Finds where a series of figures changes its level."""

import math
import statistics
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

_Floats = NDArray[np.float64]


class Step(NamedTuple):
    place: int
    """Of the first figure on the new level."""
    ratio: float
    """The new level over the one before it."""


def steps_in(values: Sequence[float], threshold: float, least_noise: float = 0) -> list[Step]:
    """Return the lasting changes of more than `threshold` in a series of positive figures.

    `least_noise` is the relative error of one figure, which a short series cannot show by itself.
    """
    logs = np.log(np.array(values, float))
    moves = np.abs(np.diff(logs)).tolist()
    # Few of the moves are steps. 1.05 turns their median into one figure's standard deviation.
    noise = 1.05 * statistics.median_low(moves) if moves[1:] else 0
    noise = max(noise, least_noise, threshold / 5, 1e-4)
    logs = _without_spikes(logs, 4 * noise)
    starts = best_partition(logs, max(12, 3 * math.log(len(logs))) * noise**2)
    shifts = np.diff([np.median(level) for level in np.split(logs, starts)]).tolist()
    return [
        Step(start, math.exp(shift))
        for start, shift in zip(starts, shifts, strict=True)
        if abs(shift) > math.log1p(threshold)
    ]


def _without_spikes(values: _Floats, limit: float) -> _Floats:
    """Replace each figure that is far above, or far below, both of its neighbours."""
    middle = np.median([values[:-2], values[1:-1], values[2:]], axis=0)
    inner = np.where(abs(values[1:-1] - middle) > limit, middle, values[1:-1])
    return np.concatenate([values[:1], inner, values[1:][-1:]])


def best_partition(values: _Floats, penalty: float) -> list[int]:
    """Return where to cut so that the squared errors, plus `penalty` for each cut, are least.

    This is optimal partitioning (Jackson and others, 2005).
    """
    sums = np.concatenate([[0], np.cumsum(values - values.mean())])
    costs, last_starts = np.zeros(len(sums)), [0]
    for end in range(1, len(sums)):
        # The sum of the squares is the same for all cuts, so it is left out.
        options = costs[:end] - (sums[end] - sums[:end]) ** 2 / np.arange(end, 0, -1) + penalty
        last_starts.append(int(options.argmin()))
        costs[end] = options.min()
    starts, end = [], len(values)
    while end := last_starts[end]:
        starts.append(end)
    return starts[::-1]
