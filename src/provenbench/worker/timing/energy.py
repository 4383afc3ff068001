"""Measures the energy of one call on an NVIDIA card, in a loop of calls that is not timed.

NVML's counter moves about ten times a second. So the mean power is taken between two of its steps,
and multiplied by the loop's time for one call.
"""

import functools
import statistics
import threading
import time
from collections.abc import Callable, Sequence
from typing import NamedTuple

from provenbench.worker.discovery import cards
from provenbench.worker.timing.clocks import Clock

_RAMP_S, _SPAN_S, _POLL_S = 0.4, 1.2, 0.005
"""The loop's start, in which the card's power and clocks settle, and the part that counts."""
_LEAST_STEPS = 4
_NEGLIGIBLE_RESTORING, _CLOCK_NOISE_MS = 0.01, 0.002
_CACHED_SHARE = 0.5
"""A loop whose calls take less than this share of a timed call is not doing the same work."""

Loop = Callable[[float], int]
"""Makes calls for at least so many seconds, waits for each, and returns their number."""


class Repeatable(NamedTuple):
    """A call that can be repeated without the gate."""

    call: Callable[[], object]
    restore: Callable[[], object]
    """What must come before each call, such as rewriting an input that the call overwrites."""


def energy_j(pci: str, repeatable: Repeatable, clock: Clock, timed_ms: float) -> float | None:
    """Return the card's energy for one call, less that of restoring. `timed_ms` is its time."""
    call, restore = repeatable

    def together() -> None:
        restore()
        call()

    empty_ms, restoring_ms = (
        statistics.median(clock.time(step) for _ in range(5)) for step in (int, restore)
    )
    if restoring_ms - empty_ms < _NEGLIGIBLE_RESTORING * timed_ms + _CLOCK_NOISE_MS:
        return energy_in_loop(pci, functools.partial(loop, [together], clock), timed_ms)
    whole_j = energy_in_loop(pci, functools.partial(loop, [restore, call], clock), timed_ms)
    restoring_j = energy_in_loop(pci, functools.partial(loop, [restore], clock), 0)
    return whole_j - restoring_j if whole_j and restoring_j and restoring_j < whole_j else None


def loop(steps: Sequence[Callable[[], object]], clock: Clock, seconds: float) -> int:
    """Repeat some steps, with a wait for the device after each. Return how often."""
    stop, count = time.perf_counter() + seconds, 0
    while not count or time.perf_counter() < stop:
        for step in steps:
            clock.time(step)
        count += 1
    clock.take_result()
    return count


def energy_in_loop(pci: str, run: Loop, timed_ms: float) -> float | None:
    """Return a loop's energy for one call, or None if the card has no counter that moves."""
    if cards.energy_mj(pci) is None:
        return None
    run(_RAMP_S)
    began = time.perf_counter()
    calls, steps = _steps_during(pci, lambda: run(_SPAN_S))
    call_s = (time.perf_counter() - began) / calls
    if len(steps) < _LEAST_STEPS or call_s < _CACHED_SHARE * timed_ms / 1e3:
        return None
    (first_s, first_mj), (last_s, last_mj) = steps[0], steps[-1]
    return (last_mj - first_mj) / 1e3 / (last_s - first_s) * call_s


def _steps_during(pci: str, work: Callable[[], int]) -> tuple[int, list[tuple[float, int]]]:
    """Return the work's result, and the time and new value of each step of the counter."""
    steps: list[tuple[float, int]] = []
    has_ended = threading.Event()

    def watch() -> None:
        last_mj = cards.energy_mj(pci)
        while not has_ended.wait(_POLL_S):
            if (now_mj := cards.energy_mj(pci)) and now_mj != last_mj:
                steps.append((time.perf_counter(), last_mj := now_mj))

    (watcher := threading.Thread(target=watch)).start()
    try:
        return work(), steps
    finally:
        has_ended.set()
        watcher.join()
