"""Samples in short turns, and sets aside the turns in which a GPU's clock was lowered."""

import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

from provenbench.worker.timing.scheduling import Losses

TURN_S = 0.01
FULL_SPEED = 0.9
"""A clock under this share of the highest that was seen counts as lowered."""
_REST_S = 0.01


@dataclass
class Samples:
    """The times of some calls, with what may have disturbed them."""

    wall_ms: list[float] = field(default_factory=list)
    device_ms: list[float] = field(default_factory=list)
    parts_ms: dict[str, list[float]] = field(default_factory=dict)
    warm_up_ms: list[float] = field(default_factory=list)
    waited_between_s: float = 0.0
    """The part of the waiting for a CPU that fell on checks and draws, and on no call."""
    retaken: int = 0
    """How many samples were dropped for a lowered clock."""
    is_slowed: bool = False
    """Whether samples under a lowered clock had to be kept."""
    is_enough: bool = False
    """Whether a turn has reached the most calls that are worth making."""
    losses: Losses = field(default_factory=Losses)
    """The time that was lost to other work during these samples."""

    @classmethod
    def joined(cls, parts: Iterable["Samples"]) -> "Samples":
        whole = cls()
        for part in parts:
            whole.wall_ms += part.wall_ms
            whole.warm_up_ms += part.warm_up_ms
            whole.device_ms += part.device_ms
            for name, times in part.parts_ms.items():
                whole.parts_ms.setdefault(name, []).extend(times)
            whole.waited_between_s += part.waited_between_s
            whole.retaken += part.retaken
            whole.is_slowed |= part.is_slowed
            whole.losses += part.losses
        return whole


class SpeedWatch:
    """Samples in short turns, and sets aside those in which a GPU's clock was lowered."""

    def __init__(self, read: Callable[[], float | None]) -> None:
        self._read = read
        self._highest = [0.0, 0.0]

    def sample(self, turn: Callable[[float], Samples], seconds: float) -> Samples:
        """Take turns for `seconds`, and as long again to replace those under a lowered clock."""
        if (before := self._speed()) is None:
            return turn(seconds)
        turns: list[tuple[float, float, Samples]] = []
        while not turns or self._wants_more(turns, seconds):
            began = time.perf_counter()
            samples = turn(min(TURN_S, seconds))
            after = self._speed() or before
            turns.append((min(before, after), time.perf_counter() - began, samples))
            if self._is_low(after):
                time.sleep(_REST_S)
                after = self._speed() or after
            before = after
        every = Samples.joined(samples for _, _, samples in turns)
        kept = Samples.joined(samples for speed, _, samples in turns if not self._is_low(speed))
        if not kept.wall_ms or (every.device_ms and not kept.device_ms):
            every.is_slowed = True
            return every
        kept.retaken = len(every.wall_ms) - len(kept.wall_ms)
        return kept

    def _wants_more(self, turns: list[tuple[float, float, Samples]], seconds: float) -> bool:
        kept_s = sum(spent_s for speed, spent_s, _ in turns if not self._is_low(speed))
        has_time = len(turns) < 2 or sum(spent_s for _, spent_s, _ in turns) < 2 * seconds
        return has_time and (not kept_s or (kept_s < seconds and not turns[-1][2].is_enough))

    def _speed(self) -> float | None:
        if (speed := self._read()) is not None:
            self._highest = sorted([*self._highest, speed])[1:]
        return speed

    def _is_low(self, speed: float) -> bool:
        return speed < FULL_SPEED * self._highest[0]  # the second highest: one may be a glitch
