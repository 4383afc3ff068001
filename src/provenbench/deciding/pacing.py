"""Decides how long the Python processes of one round go on taking turns.

Starting a process costs as much as hundreds of short calls. So where single turns are noisy, a few
long pairs say more than many short ones. Only the spread of a round's turns ends it, and never
their ratio, so that the ratio stays unbiased.
"""

import collections
import math
import statistics
import time
from collections.abc import Mapping

from provenbench.model.events import Paused

_LEAST_TURNS = 8
"""Fewer do not show their spread."""
_MOST_STRETCH = 10
"""How many times the protocol's `seconds` a process may sample."""
_STANDARD_ERROR = 1.25 * 1.48
"""Of a median, times the root of the count, in median deviations."""


class Pace:
    """The progress of one round, from 0 to 1."""

    def __init__(self, seconds: float, resolution: float, allowance_s: float) -> None:
        """It samples for `seconds`, and then until a pair's ratio is sure to within `resolution`.

        That is three standard errors, of the logarithm. It gives up after `allowance_s`.
        """
        self._seconds, self._resolution = max(seconds, 1e-9), resolution
        self._end = time.monotonic() + allowance_s
        self._began: float | None = None
        self._ratios: dict[int, list[float]] = collections.defaultdict(list)
        self.progress = 0.0

    def add(self, paused: Mapping[int, Paused]) -> None:
        """Take in a turn of each side that is still running, by the side's number."""
        share = max((event["spent_s"] for event in paused.values()), default=0) / self._seconds
        if not share:
            return
        now, (first, *others) = time.monotonic(), sorted(paused)
        self._began = self._began or now
        for side in others:
            if (ours := paused[first]["turn_ms"]) and (theirs := paused[side]["turn_ms"]):
                self._ratios[side].append(math.log(theirs / ours))
        precision = min((self._precision(self._ratios[side]) for side in others), default=1)
        allowed = 1 if now >= self._end else (now - self._began) / (self._end - self._began)
        enough = max(precision, allowed, share / _MOST_STRETCH)
        self.progress = max(self.progress, min(share, enough))

    def _precision(self, ratios: list[float]) -> float:
        """Return the number of turns, as a share of those that the resolution takes."""
        if not ratios:
            return 0
        middle = statistics.median(ratios)
        reach = 3 * _STANDARD_ERROR * statistics.median(abs(ratio - middle) for ratio in ratios)
        return len(ratios) / max(_LEAST_TURNS, (reach / max(self._resolution, 1e-9)) ** 2)
