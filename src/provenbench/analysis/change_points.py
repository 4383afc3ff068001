"""Finds the steps and drifts in a series of results. All levels here are logarithms."""

import math
import statistics
from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

_Floats = NDArray[np.float64]

_SD_PER_MOVE = 1.05
"""Standard deviation of one result = this × the median move between neighbours, in normal noise."""
_SD_PER_OVERSHOOT = 1.77
"""Standard deviation of one result = this × its mean distance outside its neighbours' range."""
_OVERSHOOT_MARGIN = 3
"""Overshoots may understate the noise of a short series by this factor."""
_LARGE_MOVE = 0.2
"""Where most moves are larger than this, one peak counts as a turning point and not as noise."""
_ROUNDING = 1e-9


class Shift(NamedTuple):
    """A lasting change of a series' level."""

    kind: Literal["step", "drift"]
    before: int
    """The index of the last result on the old level."""
    after: int
    """The index of the first result on the new level."""
    ratio: float
    """The new level over the old one. A drift's ratio leaves out the steps within it."""


def shifts_in(values: Sequence[float], threshold: float, least_noise: float = 0) -> list[Shift]:
    """Return the steps and drifts of more than `threshold` in a series of positive results.

    `least_noise` is the relative error of one result, which a short series cannot show by itself.
    """
    logs, limit = np.log(np.array(values, float)), math.log1p(threshold) + _ROUNDING
    if len(logs) < 2 or np.ptp(logs) <= limit:
        return []
    noise = max(_noise_in(logs), least_noise, threshold / 20, 1e-4)
    penalty = max(12, 3 * math.log(len(logs))) * noise**2
    logs = _without_spikes(logs, 4 * noise)
    pieces = best_pieces(logs, penalty, steepest=limit)
    moves = np.diff(np.concatenate([_levels(logs[start:end], s) for start, end, s in pieces]))
    steps = [
        Shift("step", index, index + 1, math.exp(moves[index]))
        for index in np.flatnonzero(abs(moves) > limit).tolist()
    ]
    drifts = [drift for sign in (1, -1) for drift in _drifts_in(moves, sign, limit)]
    return sorted([*steps, *drifts], key=lambda shift: shift.after)


def _noise_in(logs: _Floats) -> float:
    """Estimate the standard deviation of one result.

    The median move between neighbours gives it, unless most moves are real, as in 100, 200, 400.
    Noise also turns back, and so puts results above or below both neighbours. Real moves do not.
    """
    if len(logs) < 3:
        return 0.0
    move = statistics.median_low(np.abs(np.diff(logs)).tolist())
    overshoots = sorted(abs(logs - _without_spikes(logs, 0))[1:-1].tolist())
    if move > _LARGE_MOVE and len(overshoots) > 1:
        overshoots.pop()
    at_most = _OVERSHOOT_MARGIN * _SD_PER_OVERSHOOT * statistics.fmean(overshoots)
    return float(min(_SD_PER_MOVE * move, at_most))


def _without_spikes(logs: _Floats, limit: float) -> _Floats:
    """Replace each result that is more than `limit` above, or below, both of its neighbours."""
    middle = np.median([logs[:-2], logs[1:-1], logs[2:]], axis=0)
    inner = np.where(abs(logs[1:-1] - middle) > limit, middle, logs[1:-1])
    return np.concatenate([logs[:1], inner, logs[1:][-1:]])


def best_pieces(logs: _Floats, penalty: float, steepest: float) -> list[tuple[int, int, float]]:
    """Fit flat and sloped pieces to a series, and return the start, end and slope of each.

    The fit has the least squared error, plus `penalty` for each piece and for each slope. This is
    optimal partitioning (Jackson and others, 2005). No slope is steeper than `steepest`.
    """
    centred, indices = logs - logs.mean(), np.arange(len(logs))
    sums, moments = (np.append(0, np.cumsum(terms)) for terms in (centred, centred * indices))
    costs, last_pieces = np.zeros(len(logs) + 1), [(0, 0.0)]
    for end in range(1, len(costs)):
        # Each array has an element for each start of the last piece.
        lengths, totals = end - indices[:end], sums[end] - sums[:end]
        spreads = np.maximum(lengths * (lengths**2 - 1.0) / 12, 0.5)
        slopes = (moments[end] - moments[:end] - totals * (end - (lengths + 1) / 2)) / spreads
        gains = slopes**2 * spreads - penalty
        is_sloped = (gains > 0) & (abs(slopes) <= steepest) & (lengths > 2)
        # The sum of the squares is the same for every fit, so it is left out.
        options = costs[:end] + penalty - totals**2 / lengths - gains * is_sloped
        start = int(options.argmin())
        costs[end] = options[start]
        last_pieces.append((start, slopes[start] * is_sloped[start]))
    pieces, end = [], len(logs)
    while end:
        start, slope = last_pieces[end]
        pieces.append((start, end, slope))
        end = start
    return pieces[::-1]


def _levels(piece: _Floats, slope: float) -> _Floats:
    line = slope * np.arange(len(piece), dtype=float)
    return line + float(np.median(piece - line))


def _drifts_in(moves: _Floats, sign: int, limit: float) -> Iterator[Shift]:
    """Yield the drifts up, or with a `sign` of −1 down, given the moves between fitted levels.

    A step in the same direction adds nothing to a drift. A move back of more than `limit` ends it.
    """
    small_moves = np.where(sign * moves > limit, 0, sign * moves)
    heights, low, high = [0.0, *np.cumsum(small_moves).tolist()], 0, 0
    for index, height in enumerate([*heights, -math.inf]):
        rise = heights[high] - heights[low]
        if rise > limit and height < heights[high] - limit:
            yield Shift("drift", low, high, math.exp(sign * rise))
            low = high = index
        elif height <= heights[low] + _ROUNDING:
            low = high = index
        elif height > heights[high] + _ROUNDING:
            high = index
