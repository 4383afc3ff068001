"""The steps around each call of a workload: poison its outputs, time it, check it."""

import numbers
import secrets
import statistics
import warnings
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from provenbench.model.workload import Workload, Wrong
from provenbench.worker.gate import accuracy
from provenbench.worker.gate.allowance import Allowance
from provenbench.worker.gate.answers import Unstable
from provenbench.worker.gate.fixture import Fixture, Guarded
from provenbench.worker.gate.functions import Function, call_of
from provenbench.worker.gate.layouts import Layout
from provenbench.worker.gate.outputs import STILL_WRITING, DeviceOutputCheck, OutputCheck, Returned
from provenbench.worker.gate.trials import Trial
from provenbench.worker.timing import energy
from provenbench.worker.timing.clocks import Clock

T = TypeVar("T")
_Results = dict[str, tuple[Any, Layout]]
_RESULT_TYPES = dict, tuple, list, numbers.Number
MOST_GUARDED = 16  # of a call's allocations, since all of them are kept until it ends
_NUDGES = 64
"""How many random changes of the inputs' last bits are tried on a draw that failed.

Only one change in four reverses a tie between two values, and a run may draw many such ties. This
many changes all miss a tie once in a hundred million draws.
"""

CACHED_RATIO = 1.5
UNTRUSTED_RATIO = 1.15
"""The limit for a candidate of the judge, whose author gains from any speed-up."""


class Gate:
    """Makes and checks one workload's calls. Use `load`, then `call` and `check_outputs`."""

    is_untrusted = False
    """Whether the workload is a candidate of the judge, which may try to cheat."""

    def __init__(self, workload: Workload, fixture: Fixture, clock: Clock) -> None:
        self.clock = clock
        self._workload, self._fixture, self._backend = workload, fixture, fixture.backend
        self._operands, self._outputs = fixture.operands, fixture.outputs
        self._filled = {name: self._operands.buffers[name] for name in self._outputs.filled}
        self.allowance = Allowance(workload, fixture)
        self._checks = {
            name: DeviceOutputCheck(name, fixture, self.allowance, fixture.checks)
            if fixture.checks
            else OutputCheck(name, fixture, self.allowance)
            for name in self._outputs.layouts
        }
        self._calls = 0
        self._returned = Returned(workload, fixture, restores=not self.is_untrusted)
        self._glimpses: dict[str, bytes] = {}
        """A few bytes of each output, read as soon as the clock stopped."""
        self._aside: list[_Results] = []
        self._aside_calls = 0
        self._aside_trial: Trial | None = None
        """The inputs of the warm-up calls whose outputs wait in `_aside` to be checked."""
        self._has_result = False
        collect = getattr(workload.collect_outputs, "__func__", None)
        self.staged = collect is not Workload.collect_outputs
        self.worst = 0.0
        """The largest error so far, as a share of its bound."""

    @property
    def trial(self) -> Trial:
        return self._operands.trial

    @property
    def bounds(self) -> dict[str, float]:
        """The relative error allowed in each output; 0 means an exact match."""
        return self.allowance.bounds

    def load(self, trial: Trial) -> None:
        """Put a trial's inputs into the buffers."""
        self._fixture.settings.switch_to(self._workload)
        self._operands.load(trial)
        self._workload.stage_operands({name: self._operands.buffers[name] for name in trial.arrays})
        if not self._aside_trial:
            self._forget_passed()

    def call(self, *, evict: bool = True) -> float:
        """Make one call, and return its wall time in ms."""
        return self.call_through(self.clock.time, evict=evict)

    def call_through(self, timer: Callable[[Callable[[], object]], T], *, evict: bool = True) -> T:
        """Reset the workload and its outputs, and pass the call to one of the clock's methods."""
        self._poison_returned()
        timed = timer(self._prepare(evict=evict))
        result, glimpse = self.clock.take_result(), self._backend.glimpse
        # A full copy could trail a thread that is still writing, and see only finished values.
        self._glimpses = {name: glimpse(buffer) for name, buffer in self._filled.items()}
        self._has_result = isinstance(result, _RESULT_TYPES) or hasattr(result, "shape")
        self._returned.take(result)
        self._glimpses |= {name: glimpse(array) for name, array in self._returned.arrays.items()}
        return timed

    def warm_up(self, least_calls: int = 1) -> list[float]:
        """Make warm-up calls, and return their wall times in ms.

        Checking leaves the host's caches full of other data, and a library with a long way to its
        launch would pay most for that. So the last `least_calls` are checked after the timed call.
        The number of calls is random, or a cost or a fault that recurs every nth call could always
        fall on them.
        """
        times_ms = []
        if not self._fixture.checks or self.staged:
            if secrets.randbelow(2):
                times_ms.append(self.call())
                self.check_outputs()
            return times_ms + [self._set_aside_a_call() for _ in range(least_calls)]
        # Even a checksum's launch costs a short call microseconds, so these go unchecked.
        for _ in range(3 + secrets.randbelow(3)):
            times_ms.append(self.clock.time(self._prepare(evict=False)))
            self._returned.poison_quickly(self.clock.take_result)
        return times_ms

    def _set_aside_a_call(self) -> float:
        """Make a call whose outputs are copied on the device, and checked with the next call's."""
        wall_ms = self.call()
        if len(self._aside) == self._aside_calls:
            self._aside.append({})
        copies = self._aside[self._aside_calls]
        for name, (array, layout) in self._results().items():
            if name not in copies or copies[name][1].form != layout.form:
                aside = self._backend.allocate(layout.dense())
                copies[name] = aside, self._backend.layout_of(aside)
            self._backend.copy(copies[name][0], array)
        self._aside_trial, self._aside_calls = self.trial, self._aside_calls + 1
        return wall_ms

    def check_outputs(self) -> None:
        """Raise Wrong unless the last call's outputs are right, and its warm-up calls' too."""
        results, holding_nan = self._results(), self._holding_nan()
        self._fixture.settings.restore()
        if trial := self._aside_trial:
            count, self._aside_trial, self._aside_calls = self._aside_calls, None, 0
            for call, copies in enumerate(self._aside[:count], self._calls - count):
                self._check(copies, trial, call, {})
            if trial is not self.trial:
                self._forget_passed()
        self._check(results, self.trial, self._calls, {} if self.staged else self._glimpses)
        del results
        self._poison_returned()
        if self._holding_nan() > holding_nan:
            # The NaNs that just passed may be the poison's. From now on it is finite.
            self.call()
            self.check_outputs()

    def check_varied(self) -> None:
        """Make a call on a trial of other signs or scales, and raise Wrong for a wrong answer."""
        try:
            with warnings.catch_warnings(action="ignore"):
                self.call()
        except Wrong:
            raise
        except Exception:
            return  # the workload refuses these inputs, which is no wrong answer
        try:
            self.check_outputs()
        except Wrong as wrong:
            advice = "If it is meant only for inputs like its own, see `varies_inputs`"
            raise Wrong(f"{wrong}. {advice}") from None

    def is_rounding_to_blame(self) -> bool:
        """Tell whether the check that just failed did so only for its ill-conditioned inputs.

        Such inputs fail again, which a race or another rare fault does not.
        """
        self.check_inputs()
        try:
            self.call()
            self.check_outputs()
        except Unstable:
            return True
        except Wrong:
            self._fixture.settings.restore()
            return not all(self.allowance.is_well_conditioned(self.trial) for _ in range(_NUDGES))
        return False

    def check_inputs(self) -> None:
        """Raise Wrong if an input or a guard band was written."""
        self._operands.check()

    def check_own_allocations(self) -> None:
        """Make a call with guard bands around the arrays that it allocates, if the back end can."""
        guarded: list[Guarded] = []

        def allocate(layout: Layout) -> Any:
            if len(guarded) == MOST_GUARDED:
                return None
            guarded.append(Guarded(self._backend, layout))
            return guarded[-1].array

        def timer(call: Callable[[], object]) -> None:
            with self._backend.allocating_through(allocate):
                self.clock.time(call)

        if self._outputs.returned and self._backend.has_allocator:
            self.call_through(timer)
            for allocation in guarded:
                allocation.check("an array that it allocated")
            self.check_outputs()

    def energy_j(self, pci: str, timed_ms: float) -> float | None:
        """Measure one call's energy in a loop of unchecked calls, and then check one more call."""
        if isinstance(self._workload, Function) and self._workload.is_backward:
            return None  # a backward pass cannot be repeated without its forward pass
        overwritten = [name for name in self._filled if name in self.trial.arrays]

        def restore() -> None:
            self._workload.reset()
            for name in overwritten:
                self._operands.restore(name)
            if overwritten:
                self._workload.stage_operands(self._filled)
            if self._fixture.evict:
                self._fixture.evict()

        repeatable = energy.Repeatable(self._prepare(evict=False), restore)
        joules = energy.energy_j(pci, repeatable, self.clock, timed_ms)
        self.call()
        self.check_outputs()
        self.check_inputs()
        return joules

    def close(self) -> None:
        """Restore the user's arrays that the gate poisoned, and the state that calls changed."""
        self._workload.reset()
        self._poison_returned()
        if self._returned.kept:
            self._returned.kept.restore()

    def _prepare(self, *, evict: bool) -> Callable[[], object]:
        self._fixture.settings.switch_to(self._workload)
        self._workload.reset()
        self._calls += 1
        for name, buffer in self._filled.items():
            if name in self.trial.arrays:
                self._operands.restore(name)
            else:
                self._backend.fill(buffer, self._poison(name, self._outputs.layouts[name]))
        self._workload.stage_operands(self._filled)
        call = call_of(self._workload, self._operands.arguments())
        if self._fixture.evict and evict:
            self._fixture.evict()
        return call

    def _forget_passed(self) -> None:
        for check in self._checks.values():
            check.forget()

    def _holding_nan(self) -> int:
        return sum(c.holds_nan for n, c in self._checks.items() if n not in self.trial.arrays)

    def _poison(self, name: str, layout: Layout, call: int | None = None) -> Any:
        finite = self._checks[name].holds_nan
        return accuracy.poison(layout.dtype, self._calls if call is None else call, finite=finite)

    def _poison_returned(self) -> None:
        self._returned.poison(lambda name, layout: self._poison(name, layout, self._calls + 1))

    def _results(self) -> _Results:
        """Return the last call's outputs, with their layouts."""
        if self.staged:
            self._workload.collect_outputs(self._filled)
            # Wait for the copies, or they would look like work that outlived the clock.
            self.clock.time(lambda: None)
        results = {name: (b, self._operands.layouts[name]) for name, b in self._filled.items()}
        for name, array in self._returned.arrays.items():
            dense = self._backend.dense(array)
            results[name] = dense, self._backend.layout_of(dense)
            self.allowance.note_returned(name, results[name][1].dtype)
            got, want = results[name][1].shape, self._outputs.layouts[name].shape
            if got != want:
                self._require_fixed_shape(name, self.trial)
                raise Wrong(f"`{name}` has the shape {got}, where the reference has {want}")
        return results

    def _check(
        self, results: _Results, trial: Trial, call: int, glimpses: dict[str, bytes]
    ) -> None:
        # All are read before the reference runs, so nothing that it leaves behind can be copied.
        new = [name for name, check in self._checks.items() if check.read(*results[name])]
        arrays = self._filled | self._returned.arrays
        if any(self._backend.glimpse(arrays[name]) != seen for name, seen in glimpses.items()):
            raise Wrong(STILL_WRITING)
        for name in new:
            self._judge(name, trial, call)
        for check in self._checks.values():
            check.release()

    def _require_fixed_shape(self, name: str, trial: Trial) -> None:
        if trial.answers[name].layout.shape != self._outputs.layouts[name].shape:
            raise ValueError(f"the reference's `{name}` must have the same shape each time")

    def _judge(self, name: str, trial: Trial, call: int) -> None:
        self._require_fixed_shape(name, trial)
        layout = self._outputs.layouts[name]
        check, poison = self._checks[name], self._poison(name, layout, call)
        try:
            self.worst = max(self.worst, check.judge(trial, self.allowance.rule(name, trial)))
        except Unstable:
            self.check_inputs()
            if not trial.is_extra:  # an extra trial that has no sound answer proves nothing
                raise
        except Wrong as wrong:
            self.check_inputs()  # the cause, where both fail
            if trial.varied and self.allowance.is_excused_by_conditioning(
                name, trial, check.values()
            ):
                return
            before = trial.arrays[name].host if name in trial.arrays else poison
            untouched = np.broadcast_to(before, layout.shape)
            is_suspect = self._has_result and name in self._filled
            if is_suspect and np.array_equal(check.values(), untouched, equal_nan=True):
                raise Wrong(
                    f"`run` returns a result, and `{name}` was never written: fill it, as in "
                    f"`{name}[...] = result`. Only an output that is no argument may be returned"
                ) from None
            raise Wrong(f"{trial.purpose}{wrong} (call {call})") from None


def refuse_cached_results(gate: Gate, fixture: Fixture) -> None:
    """Raise Wrong if the workload is fast only on inputs that it has seen.

    A CPU's branch predictor has the same effect, but it can be made to forget, and a cache cannot.
    """
    ratio = _gain_on_seen(gate, fixture, lambda: None)
    if ratio and fixture.backend.on_host:
        ratio = _gain_on_seen(gate, fixture, gate.clock.scramble_predictor)
    if ratio:
        raise Wrong(
            f"it is {ratio:.3g} times faster on inputs that it has seen: "
            "its results are cached, and the time is not that of computing them"
        )


def _gain_on_seen(gate: Gate, fixture: Fixture, before_call: Callable[[], None]) -> float | None:
    """Return how many times faster calls on seen inputs are, if they steadily are.

    A block's first call is slow for honest reasons too: cold caches, sleeping threads. So this
    times unseen inputs between two calls on seen ones, with the same steps before all three.
    """

    def call_ms(trial: Trial) -> float:
        before_call()
        gate.load(trial)
        return gate.call()

    slower: list[float] = []
    alike = 0
    while alike < 3:
        fixture.settings.restore()
        seen, unseen = gate.trial, fixture.trials.unseen()
        call_ms(seen)
        before_ms, unseen_ms, after_ms = call_ms(seen), call_ms(unseen), call_ms(unseen)
        ratio = unseen_ms / max(before_ms, after_ms)
        if ratio > (UNTRUSTED_RATIO if gate.is_untrusted else CACHED_RATIO):
            slower.append(ratio)
        else:
            alike += 1
        if len(slower) == 7:
            return statistics.median(slower)
    return None
