"""The time that one paired comparison may measure for."""

import contextlib
import math
import signal
import statistics
import time
from collections.abc import Iterator, Sequence
from typing import NoReturn

from provenbench.model.errors import Problem
from provenbench.model.numerals import counted

DEFAULT_S = 60
"""With no `--seconds`, cases that have had the pairs that an alarm needs stop after this time."""
_LEAST_TRIAL_S = 5
"""A limit that is too short is refused after at most this time, which shows what would do."""
_TRIAL_CASES = 3
"""How many cases are timed before the time of all cases is projected from theirs."""
_MARGIN = 1.3


class OutOfTime(BaseException):
    """The limit was reached during a round. No handler of errors may swallow this."""


class Budget:
    """Starts when it is made. A limit that the user gave is kept or refused, never exceeded."""

    def __init__(self, limit_s: float | None) -> None:
        self._began = time.monotonic()
        self.is_limit = limit_s is not None
        self.seconds = limit_s or DEFAULT_S

    @property
    def spent_s(self) -> float:
        return time.monotonic() - self._began

    @property
    def left_s(self) -> float:
        return self.seconds - self.spent_s

    @contextlib.contextmanager
    def enforced(self, *, trial: bool = False) -> Iterator[None]:
        """Raise OutOfTime in the block at the user's limit, even if a process is still running."""
        if not self.is_limit:
            yield
            return

        def interrupt(*_: object) -> NoReturn:
            raise OutOfTime

        left_s = max(self.seconds, _LEAST_TRIAL_S if trial else 0) - self.spent_s
        previous = signal.signal(signal.SIGALRM, interrupt)
        try:
            signal.setitimer(signal.ITIMER_REAL, max(left_s, 1e-3))
            yield
        finally:
            signal.setitimer(signal.ITIMER_REAL, 0)
            signal.signal(signal.SIGALRM, previous)

    def is_too_short(self, costs_s: Sequence[float], cases: int) -> bool:
        """Tell whether the remaining cases cannot fit, even if each is as quick as the quickest.

        `costs_s` has the time of the warm-up and the first pair of each case so far.
        """
        if not self.is_limit or len(costs_s) < min(_TRIAL_CASES, cases):
            return False
        return (cases - len(costs_s)) * min(costs_s) > self.left_s

    def refuse(
        self, costs_s: Sequence[float], cases: int, pairs: int, *, is_known: bool
    ) -> NoReturn:
        """Raise the Problem that names the least limit, and the one that gives so many `pairs`.

        Unless `is_known`, the last of the costs is only a lower bound.
        """
        # The first case also paid for starting the workers.
        typical_s = statistics.fmean(costs_s[1:] or costs_s)
        least_s = _MARGIN * (sum(costs_s) + (cases - len(costs_s)) * typical_s)
        enough_s = least_s * (1 + pairs) / 2
        amount = "about" if is_known else "more than"
        raise Problem(
            f"--seconds is too short: it takes {amount} {math.ceil(least_s)} seconds to warm up "
            f"{counted(cases, 'case')} and measure one pair of each, and {amount} "
            f"{math.ceil(enough_s)} for the {pairs} pairs that an alarm needs. "
            "Raise --seconds, or leave it out to measure for as long as that takes"
        )
