"""Measures how much faster a short call gets when it is repeated on the same inputs.

A CPU's branch predictor can learn tens of thousands of branches that depend on the data. A program
that meets each input once gains nothing from that.
"""

import statistics

from provenbench.model.measurement import FLATTERING_GAIN
from provenbench.worker.gate.calls import Gate
from provenbench.worker.gate.fixture import Fixture
from provenbench.worker.gate.trials import Trial

LONGEST_CALL_MS = 1
LARGEST_OPERANDS_BYTES = 2**20
"""A longer call, or one on more data, has more branches than a predictor holds."""
_MOST_DRAWS = 9
_ENOUGH_ALIKE = 3


def gain(gate: Gate, fixture: Fixture, median_ms: float) -> float | None:
    """Return the time of a call on new inputs over that of a repeat, where they could differ."""
    is_small = median_ms <= LONGEST_CALL_MS and fixture.operand_bytes <= LARGEST_OPERANDS_BYTES
    if not fixture.backend.on_host or not is_small or fixture.trials.repeating:
        return None

    def call_ms(trial: Trial) -> float:
        gate.load(trial)
        return gate.call(evict=False)

    repeats = 16 if median_ms < 0.25 else 6
    gains: list[float] = []
    while len(gains) < _MOST_DRAWS and sum(g < FLATTERING_GAIN for g in gains) < _ENOUGH_ALIKE:
        # The calls on the old inputs bring back the code that the draw drove out of the caches.
        # All calls follow the same steps, and the two that are compared do the same work.
        old, new = gate.trial, fixture.trials.draw()
        times_ms = [call_ms(trial) for trial in [old] * 3 + [new] * (1 + repeats)]
        # Slower than the calls on both sides of it, or the machine was only changing speed.
        new_ms, repeat_ms = times_ms[3], max(min(times_ms[1:3]), statistics.median(times_ms[-3:]))
        gains.append(1 + (new_ms - repeat_ms) / max(repeat_ms, median_ms))
    return statistics.median_low(gains)
