"""Device time without the host's launching, and without the cost of reading it."""

import functools
import statistics
from collections.abc import Callable

from provenbench.worker.timing.clocks import Clock

_MOST_MISSES = 4
_LONGEST_HOLD_MS = 500
NEGLIGIBLE_LAUNCH = 0.01
"""A launch that takes under this share of a long call needs no hold."""


class DeviceTimer:
    """Holds the device back while one workload's call is enqueued, as nvbench does.

    On a CPU the hold competes with the launch for a core, so every reading counts there.
    """

    def __init__(self, clock: Clock, *, is_gpu: bool) -> None:
        self._clock, self._is_gpu = clock, is_gpu
        self._launch_ms = 0.0
        self._misses = 0
        self.can_hold = True
        """False once calls have outlasted every hold."""

    @property
    def has_missed(self) -> bool:
        """Whether the last reading had to be dropped, and the next may do better."""
        return self._misses > 0

    def holds(self, *, is_long: bool) -> bool:
        """Tell whether the next call will be held, and so give no wall time."""
        return self.can_hold and (not is_long or (self._is_gpu and self._launch_ms > 0))

    def time(self, call: Callable[[], object], *, is_long: bool) -> tuple[float, float | None]:
        """Return a call's wall time, with any hold, and its device time if that is true."""
        overhead_ms, holds = self._overhead_ms, self.holds(is_long=is_long)
        hold_ms = (0.1 if self._is_gpu else 0.5) + 2 * self._launch_ms
        reading = self._clock.read(call, hold_ms if holds else 0)
        is_prompt = (
            reading.held if holds else reading.launch_ms < NEGLIGIBLE_LAUNCH * reading.wall_ms
        )
        if self._is_gpu and self.can_hold and not is_prompt:
            self._misses, self._launch_ms = self._misses + 1, reading.launch_ms
            is_hopeless = self._misses >= (2 if is_long else _MOST_MISSES)
            self.can_hold = not is_hopeless and 2 * reading.launch_ms < _LONGEST_HOLD_MS
            return reading.wall_ms, None
        self._misses = 0
        if holds:
            self._launch_ms = reading.launch_ms if self._is_gpu else min(reading.launch_ms, 1)
        device_ms = reading.device_ms - overhead_ms
        return reading.wall_ms, device_ms if 0 < device_ms <= reading.wall_ms else None

    @functools.cached_property
    def _overhead_ms(self) -> float:
        """The device time of a call that does nothing."""
        if not self._is_gpu:
            return 0.0
        return statistics.median(self._clock.read(int, 0.2).device_ms for _ in range(9))
