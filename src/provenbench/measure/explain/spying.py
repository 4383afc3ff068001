"""Chooses how py-spy samples a case. All sides of a round are sampled in the same way.

py-spy stops the program for each sample, and a native stack takes four times as long as a Python
stack. So the first round looks for native code, and later rounds leave it out if there is none.
"""

from collections.abc import Iterable, Mapping

from provenbench.analysis.profiles import frames
from provenbench.model.profile import Profile, Profiling

_PYTHON_HZ, _NATIVE_HZ = 1200, 800
"""At these rates the program still runs most of the time, so deep stacks get few extra samples."""
_LONGEST_SHORT_CALL_MS = 100
"""A longer call is not repeated only to measure its time asleep."""
_LEAST_NATIVE_SHARE = 0.05
_FIRST_ROUND_SHARE = 0.5
_ENOUGH_ROUNDS = 4


class SpyPlan:
    def __init__(self, call_ms: float | None) -> None:
        """`call_ms` is the time of the slowest side's call, or None for a command."""
        self._is_short = call_ms is not None and call_ms < _LONGEST_SHORT_CALL_MS
        self._is_native: bool | None = None
        """None until the first round has shown whether native code matters."""

    def next_round(self, seconds: float) -> Profiling:
        is_native = self._is_native is not False
        return Profiling(
            profiler="py-spy",
            seconds=seconds * (_FIRST_ROUND_SHARE if self._is_native is None else 1),
            rate_hz=_NATIVE_HZ if is_native else _PYTHON_HZ,
            with_native=is_native,
            measures_sleep=is_native and self._is_short,
        )

    def learn(self, profiles: Iterable[Profile]) -> None:
        """Take in py-spy's profiles of a round."""
        if self._is_native is None:
            self._is_native = any(map(_has_native_work, profiles))

    def consistent(self, profiles: Mapping[int, Profile]) -> dict[int, Profile]:
        """Return a side's profiles by round, with native frames in all of them or in none."""
        kept = dict(sorted(profiles.items()))
        if kept and not self._is_native:
            first = kept.pop(min(kept)) if len(kept) > _ENOUGH_ROUNDS else kept[min(kept)]
            first["stacks"] = [
                ([frame for frame in stack if frames.is_python(frame)], count)
                for stack, count in first["stacks"]
            ]
        return kept


def _has_native_work(profile: Profile) -> bool:
    """Tell whether native code or sleeping takes a share that Python's frames would not explain."""
    stacks = profile["stacks"]
    native = (n for raw, n in stacks if frames.is_blocked(raw) or frames.ends_in_extension(raw))
    whole = sum(count for _, count in stacks)
    return sum(native) >= _LEAST_NATIVE_SHARE * whole or profile.get("asleep_share", 0) > 0.01
