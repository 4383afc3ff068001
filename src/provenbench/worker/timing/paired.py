"""Samples in short turns between those of another process, which it is being compared with."""

import collections
import random
import statistics
from collections.abc import Callable

from provenbench.model.disturbance import is_disturbed
from provenbench.model.events import Paused
from provenbench.model.job import ResolvedProtocol
from provenbench.model.measurement import DEVICE_TURNS, Measurement
from provenbench.worker.gate.references import is_large
from provenbench.worker.gate.trials import Trial
from provenbench.worker.timing.sampler import HOST_DEVICE_STRIDE, Sampler, Subject, settle
from provenbench.worker.timing.turns import Samples

TURN_S = 0.002
"""Short enough that both sides of a pair meet the same machine."""
_LEAST_KEPT = 3
_FILLERS_PER_TURN, _MOST_FILLERS, _FILLER_BYTES = 3, 192, range(1000, 20_000)

AwaitTurn = Callable[[Paused], bool]
"""Sends the event, waits for the next turn, and tells whether that turn is the last."""


class PairedSampler(Sampler):
    """Waits for a turn before each timed step, and sets disturbed or throttled turns aside."""

    _least_calls = 1

    def __init__(self, subject: Subject, protocol: ResolvedProtocol, wait: AwaitTurn) -> None:
        super().__init__(subject, warm_up=protocol["rehearse"])
        self._wait, self._tolerated = wait, protocol["disturbance"]
        self._device_stride = HOST_DEVICE_STRIDE if self._backend.on_host else 1
        self._turn_ms: float | None = None
        self._known_calls, self._has_kept_device_time = 0, False
        self._fillers = collections.deque[bytearray](maxlen=_MOST_FILLERS)

    def start_block(self, trial: Trial) -> None:
        self._await_turn()
        super().start_block(trial)

    def sample(self, seconds: float) -> None:
        """Take turns until the caller ends the round, since all sides must take equally many."""
        is_last = False
        while not is_last:
            is_last = self._await_turn()
            self._shift_heap()
            super().sample(TURN_S)
            turn = self.rounds[-1]
            self._known_calls += len(turn.wall_ms) + len(turn.warm_up_ms)
            if self._counts(turn):
                self._turn_ms = statistics.median(turn.wall_ms)
                self._has_kept_device_time |= bool(turn.device_ms)
        self._await_turn()  # the other side's last turn must follow at once

    def has_long_calls(self, seconds: float) -> bool:
        return True  # the caller ends the sampling, so there is one block

    def measure_briefly(self) -> Measurement:
        """Check and time calls on one set of inputs, with no other trial and no description.

        The case's first process has been through the whole gate, and has described the case.
        """
        self.check_first(self.gate.trial)
        self._fixture.settings.restore()
        self._least_ms = self._first_call_ms
        if is_large(self.gate.trial.inputs):
            settle()
        self.sample(0)
        return self._measurement()

    def _measurement(self) -> Measurement:
        kept = {id(turn) for turn in self._kept_rounds()}

        def median(turn: Samples, times_ms: list[float]) -> float | None:
            return statistics.median(times_ms) if times_ms and id(turn) in kept else None

        turns = {"time": [median(turn, turn.wall_ms) for turn in self.rounds]}
        if self._clock.has_device_time:
            turns[DEVICE_TURNS] = [median(turn, turn.device_ms) for turn in self.rounds]
        return super()._measurement() | {"turns": turns}

    def _shift_heap(self) -> None:
        """Move the call's temporary arrays, by taking memory of random sizes from `malloc`.

        Where those arrays lie changes a call's time by several percent. If they stayed put, each
        process would keep its luck, and a comparison would need many times as many pairs.
        """
        sizes = random.Random().sample(_FILLER_BYTES, _FILLERS_PER_TURN)
        self._fillers.extend(map(bytearray, sizes))

    def _await_turn(self) -> bool:
        turn_ms, self._turn_ms = self._turn_ms, None
        spent_s, calls = self.spent_s, self._known_calls + len(self._pending.wall_ms)
        return self._wait(Paused(event="paused", spent_s=spent_s, calls=calls, turn_ms=turn_ms))

    def _counts(self, turn: Samples) -> bool:
        """Judge a turn, which is too short to overlook even a part of a time slice."""
        return not (turn.is_slowed or is_disturbed(turn.losses.lost, self._tolerated))

    def _kept_rounds(self) -> list[Samples]:
        kept = list(filter(self._counts, self.rounds))
        lacks_device = self._clock.has_device_time and not self._has_kept_device_time
        return self.rounds if len(kept) < _LEAST_KEPT or lacks_device else kept

    def _reads_device(self) -> bool:
        """Read the device's clock in few turns where that takes a whole call more on the CPU."""
        is_due = not len(self.rounds) % self._device_stride or not self._has_kept_device_time
        return super()._reads_device() and is_due
