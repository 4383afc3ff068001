"""Keeps a device under one load for a while, and times the load in rounds."""

import time

from numpy.random import Generator

from provenbench.model.job import LOAD_ROUNDS
from provenbench.model.measurement import Measurement
from provenbench.worker.timing.scheduling import Losses
from provenbench.workloads.checkup.load import Load
from provenbench.workloads.checkup.sensors import CardWatch

_LAUNCH_MS = 10
"""A launch is about this long, which dwarfs the host's part and upsets no display's watchdog."""
_ENOUGH_FAULTS = 1000
"""With so many wrong values, it is clear how often they come, and the check ends early."""


def size_launches(load: Load, rng: Generator) -> None:
    """Make the first launches, which may compile, and choose how many calls a launch makes."""
    load.renew(rng)
    _checked_ms(load)
    if load.can_repeat:
        load.repeats = max(1, round(_LAUNCH_MS / min(_checked_ms(load) for _ in range(3))))


def run_rounds(load: Load, watch: CardWatch, rng: Generator, seconds: float) -> list[Measurement]:
    """Return a measurement for each round. Its one sample is the mean time of a call.

    A median of single launches would hide a device that stalls now and then.
    """
    began, rounds = time.perf_counter(), list[Measurement]()
    watch.saw_another_process()
    while len(rounds) < LOAD_ROUNDS and load.log.wrong.total() < _ENOUGH_FAULTS:
        end = began + seconds * (len(rounds) + 1) / LOAD_ROUNDS
        times_ms: list[float] = []
        with (losses := Losses()).watching():
            while not times_ms or time.perf_counter() < end:
                times_ms.append(_checked_ms(load))
        # This launch is not timed. It keeps the device busy while the host has other work.
        load.launch()
        load.check()
        load.device.queue.flush()
        watch.sample()
        load.renew(rng)
        load.log.collect()
        lost = losses.lost
        if watch.saw_another_process():
            lost["gpu"] = 1.0
        call_ms = sum(times_ms) / len(times_ms) / load.repeats
        rounds.append({"samples": {"time": [call_ms]}, "lost": lost})
    return rounds


def _checked_ms(load: Load) -> float:
    wall_ms = load.clock.time(load.launch)
    load.check()
    load.device.wait()
    return wall_ms
