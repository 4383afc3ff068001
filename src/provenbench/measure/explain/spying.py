"""Chooses how py-spy samples a case. All sides of a round that counts are sampled in the same way.

py-spy stops the program for each sample, and a native stack takes four times as long as a Python
stack. So the first round looks for native work, and later rounds leave it out if no side has any.
"""

from collections.abc import Mapping, Sequence

from provenbench.model.profile import Profile, Profiling

_LONGEST_SHORT_CALL_MS = 100


class SpyPlan:
    def __init__(self, call_ms: float | None) -> None:
        """`call_ms` is the time of the slowest side's call, or None for a command."""
        self._is_short = call_ms is not None and call_ms < _LONGEST_SHORT_CALL_MS
        self._with_native: bool | None = None

    def next_round(self, seconds: float) -> Profiling:
        return Profiling(
            profiler="py-spy",
            seconds=seconds,
            with_native=self._with_native,
            has_short_calls=self._is_short,
        )

    def review(self, number: int, sides: Sequence[dict[int, Profile]]) -> None:
        """Learn from the first round, and drop that round if it was sampled in another way.

        `sides` has each side's profiles by round.
        """
        profiles: list[Mapping[str, object]] = [side[number] for side in sides]
        if self._with_native is None:
            self._with_native = any(profile["has_native_work"] for profile in profiles)
        if any(profile["with_native"] != self._with_native for profile in profiles):
            for side in sides:
                del side[number]
