"""Decides how many turns the Python processes of one round take.

Many short pairs settle a comparison sooner than a few long ones. But a process costs as much to
start as dozens of short calls, so a pair goes on while its turns are too noisy to be of use. Only
the spread of the turns ends a round, and never their ratio, so the ratio stays unbiased.
"""

import collections
import math
import statistics
from collections.abc import Sequence

from provenbench.analysis.means import needs_more_calls
from provenbench.model.events import Paused

_LEAST_TURNS = 10
"""Fewer turns do not show their spread."""
_MEDIAN_ERROR_PER_MAD = 1.25 * 1.48
"""Standard error of a median = this × MAD / √n, for normal noise."""
_STANDARD_ERRORS = 2
"""A pair ends once so many standard errors of its ratio fit within the resolution."""


class Pace:
    def __init__(
        self, least_s: float, most_s: float, resolution: float, *, seeking_s: float = 0
    ) -> None:
        """Sample for a time within the bounds, until each log ratio is known to `resolution`.

        Then go on for up to `seeking_s`, if that gives a side the calls that show a rare cost.
        """
        self._seeking_s = seeking_s
        self._least_s, self._most_s, self._resolution = least_s, most_s, max(resolution, 1e-9)
        self._log_ratios: dict[int, list[float]] = collections.defaultdict(list)
        self.is_done = False
        """Whether the next turn is the last."""

    def add(self, turns: Sequence[Paused]) -> None:
        """Take in the latest turn of each side that is still running, the baseline's first."""
        spent_s = max((turn["spent_s"] for turn in turns), default=0)
        for side in range(1, len(turns)):
            if (baseline_ms := turns[0]["turn_ms"]) and (side_ms := turns[side]["turn_ms"]):
                self._log_ratios[side].append(math.log(side_ms / baseline_ms))
        is_precise = all(self._is_precise(self._log_ratios[side]) for side in range(1, len(turns)))
        is_seeking = any(needs_more_calls(t["calls"], t["spent_s"], self._seeking_s) for t in turns)
        self.is_done |= spent_s > (self._least_s if is_precise else self._most_s) and not is_seeking

    def _is_precise(self, log_ratios: Sequence[float]) -> bool:
        if len(log_ratios) < _LEAST_TURNS:
            return False
        middle = statistics.median(log_ratios)
        deviation = statistics.median(abs(ratio - middle) for ratio in log_ratios)
        standard_error = _MEDIAN_ERROR_PER_MAD * deviation / math.sqrt(len(log_ratios))
        return _STANDARD_ERRORS * standard_error <= self._resolution
