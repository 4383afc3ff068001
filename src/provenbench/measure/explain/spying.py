"""Chooses how py-spy samples a case. All sides of a round that counts are sampled in the same way.

py-spy stops the program for each sample, and a native stack takes four times as long as a Python
stack. So the first round looks for native work, and later rounds leave it out if no side has any.

A deep stack stops the program for longer, and so gets extra samples. If py-spy cannot keep its rate
at all, the program takes a hundred times as long. So each round's rate follows from the last
round's cost of a sample, such that the program is stopped for about a third of the time.
"""

from collections.abc import Sequence

from provenbench.model.profile import MOST_PYTHON_HZ, Profile, Profiling

_LONGEST_SHORT_CALL_MS = 100
_STOPPED_SHARE, _MOST_GROWTH = 0.35, 3
_LEAST_HZ, _FIRST_LEAST_HZ, _MOST_NATIVE_HZ = 30, 150, 700
_FIRST_SAMPLES_PER_CALL = 30


class SpyPlan:
    def __init__(self, calls_ms: Sequence[float], *, is_command: bool = False) -> None:
        """`calls_ms` has each sampled side's time for a call or run, without py-spy."""
        self._calls_ms, longest_ms = calls_ms, max(calls_ms, default=1)
        self._is_short = longest_ms < _LONGEST_SHORT_CALL_MS and not is_command
        self._with_native: bool | None = None
        wanted_hz = _FIRST_SAMPLES_PER_CALL / longest_ms * 1e3
        self._rate_hz = min(max(wanted_hz, _FIRST_LEAST_HZ), _MOST_NATIVE_HZ)

    def next_round(self, seconds: float) -> Profiling:
        return Profiling(
            profiler="py-spy",
            seconds=seconds,
            rate_hz=round(self._rate_hz),
            with_native=self._with_native,
            has_short_calls=self._is_short,
        )

    def review(self, number: int, sides: Sequence[dict[int, Profile]]) -> None:
        """Learn from a round, and drop that round if it was sampled in another way than the rest.

        `sides` has each side's profiles by round.
        """
        profiles = [side[number] for side in sides]
        if self._with_native is None:
            self._with_native = any(profile["has_native_work"] for profile in profiles)
        most_hz = _MOST_NATIVE_HZ if self._with_native else MOST_PYTHON_HZ
        rates_hz = map(_affordable_hz, profiles, self._calls_ms)
        self._rate_hz = max(_LEAST_HZ, min(most_hz, min(rates_hz, default=most_hz)))
        if any(profile["with_native"] != self._with_native for profile in profiles):
            for side in sides:
                del side[number]


def _affordable_hz(profile: Profile, plain_ms: float) -> float:
    calls, slowed_ms = profile["spied_calls"]
    samples = max(1, sum(count for _, count in profile["stacks"]))
    # A sample takes some time, even where noise or a suite's fixed duration hides that.
    stopped_ms = max(slowed_ms - calls * plain_ms, slowed_ms * _STOPPED_SHARE / _MOST_GROWTH)
    return _STOPPED_SHARE * samples / stopped_ms * 1e3
