"""Holding a GPU, and retaking samples, on an invented device. Its times are exact."""

import itertools

import pytest

from provenbench.worker.timing import turns
from provenbench.worker.timing.clocks import CallTimes, DeviceTimer
from provenbench.worker.timing.turns import Samples, SpeedWatch

EMPTY_MS = 0.002


class Gpu:
    def __init__(self, launch_ms, kernel_ms, waits=False):
        self.launch_ms, self.kernel_ms, self.waits = launch_ms, kernel_ms, waits

    def read(self, call, hold_ms):
        if call is int:
            return CallTimes(1, EMPTY_MS)
        device_ms = EMPTY_MS + max(0, self.launch_ms - hold_ms) + self.kernel_ms
        launch_ms = hold_ms + device_ms if self.waits else self.launch_ms
        return CallTimes(hold_ms + device_ms, device_ms, launch_ms, launch_ms < hold_ms)


def device_times(gpu, is_long=False):
    timer = DeviceTimer(gpu, is_gpu=True)
    return timer, [timer.time(print, is_long=is_long)[1] for _ in range(6)]


@pytest.mark.parametrize(("launch_ms", "kernel_ms"), [(0.01, 0.005), (3, 0.005), (15, 10)])
def test_launching_and_the_clocks_own_cost_are_left_out(launch_ms, kernel_ms):
    timer, times = device_times(Gpu(launch_ms, kernel_ms), is_long=launch_ms > 10)
    assert timer.can_hold and times[1:] == pytest.approx([kernel_ms] * 5)
    assert times[0] is None or launch_ms < 0.1


def test_long_call_with_a_quick_launch_gives_both_times():
    timer, times = device_times(Gpu(0.01, 50), is_long=True)
    assert not timer.holds(is_long=True) and times == pytest.approx([50.01] * 6)


def test_call_that_waits_is_timed_without_a_hold_and_marked():
    timer, times = device_times(Gpu(0.01, 1, waits=True))
    assert not timer.can_hold and times == [None] * 4 + [pytest.approx(1.01)] * 2


@pytest.fixture
def sample(monkeypatch):
    ticks = itertools.count()
    monkeypatch.setattr(turns.time, "perf_counter", lambda: next(ticks) / 64)

    def sample(watch, speeds):
        """Sample a kernel of 1 ms at full speed. Each turn runs at the next of the speeds."""

        def turn(seconds):
            watch.now = next(speeds)
            return Samples([1 / watch.now], [1 / watch.now])

        return watch.sample(turn, 5 / 64)

    return sample


def watch_at(speed):
    watch = SpeedWatch(lambda: watch.now)
    watch.now = speed
    return watch


def test_samples_under_a_lowered_clock_are_retaken(sample):
    kept = sample(watch_at(1), itertools.chain([1, 1, 0.7, 0.6], itertools.repeat(1)))
    assert (kept.wall_ms, kept.device_ms) == ([1] * 5, [1] * 5)
    assert (kept.retaken, kept.is_slowed) == (3, False)


def test_samples_before_the_clock_has_risen_are_retaken(sample):
    assert sample(watch_at(0.2), itertools.chain([0.2], itertools.repeat(1))).wall_ms == [1] * 5


def test_clock_that_stays_low_is_marked_within_twice_the_time(sample):
    watch = watch_at(1)
    assert not sample(watch, itertools.repeat(1)).is_slowed
    kept = sample(watch, itertools.repeat(0.5))
    assert (kept.wall_ms, kept.is_slowed) == ([2] * 10, True)
