"""The time that one paired comparison may measure for."""

import contextlib
import math
import signal
import statistics
import threading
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
_TICK_S, _LONGEST_LOOK_S = 0.002, 0.5


class _OutOfTime(BaseException):
    """The limit was reached during a round. No handler of errors may swallow this."""


class Budget:
    """The time of one comparison. A limit that the user gave is kept or refused, never exceeded.

    A round during which this process was suspended, as by Ctrl-Z,
    counts from when the process was continued.
    """

    def __init__(self, limit_s: float | None, default_s: float = DEFAULT_S) -> None:
        self.is_limit = limit_s is not None
        self.seconds = limit_s or default_s
        self.spent_s = self.last_s = 0.0
        self.has_cut_short = False
        """Whether the limit ended a round."""
        self._ended: float | None = None

    @property
    def left_s(self) -> float:
        return self.seconds - self.spent_s

    @contextlib.contextmanager
    def spending(self, *, trial: bool = False) -> Iterator[None]:
        """Count the block's time, and end the block at the user's limit."""
        if self._ended:  # the look between rounds; one that lasted longer was suspended
            self.spent_s += min(time.monotonic() - self._ended, _LONGEST_LOOK_S)
        began, left_s = time.monotonic(), max(self.seconds, _LEAST_TRIAL_S * trial) - self.spent_s
        alarms = 0

        def restart(*_: object) -> None:
            nonlocal began, alarms
            began, alarms = time.monotonic(), 0
            if self.is_limit:
                signal.setitimer(signal.ITIMER_REAL, max(left_s, _TICK_S), _TICK_S)

        def interrupt(*_: object) -> None:
            nonlocal alarms
            alarms += 1
            if alarms == 2:  # after a suspension, the first alarm comes before SIGCONT
                raise _OutOfTime

        handlers = {signal.SIGCONT: restart, signal.SIGALRM: interrupt}
        if threading.current_thread() is not threading.main_thread():
            handlers = {}  # only the main thread may have any, and only a command sets a limit
        elif not self.is_limit:
            del handlers[signal.SIGALRM]  # the alarm may be the caller's, as under `bench`
        previous = {number: signal.signal(number, handler) for number, handler in handlers.items()}
        try:
            restart()
            yield
            alarms = 2
        except _OutOfTime:
            self.has_cut_short = True
        finally:
            if self.is_limit:
                signal.setitimer(signal.ITIMER_REAL, 0)
            for number, handler in previous.items():
                signal.signal(number, signal.SIG_DFL if handler is None else handler)
            self._ended = time.monotonic()
            self.last_s = self._ended - began
            self.spent_s += self.last_s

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
