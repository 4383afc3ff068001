"""Checks each output after a call, and poisons the arrays that the call returned.

An output with the same bits as one that has passed on these inputs passes at once. Any other is
compared with the reference.
"""

import functools
import sys
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from provenbench.model.workload import Workload, Wrong
from provenbench.worker.backends import Backend
from provenbench.worker.gate import accuracy
from provenbench.worker.gate.accuracy import Rule, same_bits
from provenbench.worker.gate.allowance import Allowance
from provenbench.worker.gate.device_checks import DeviceChecks
from provenbench.worker.gate.fixture import Fixture
from provenbench.worker.gate.functions import named_result
from provenbench.worker.gate.layouts import Layout
from provenbench.worker.gate.references import Values
from provenbench.worker.gate.trials import Trial

STILL_WRITING = "an output was still being written when the clock stopped"


class OutputCheck:
    """Reads the output back, and checks it on the host. Call `read`, then `judge` if it is new."""

    def __init__(self, name: str, fixture: Fixture, allowance: Allowance) -> None:
        self._name, self._backend, self._trials = name, fixture.backend, fixture.trials
        self._allowance = allowance
        self._form: object = None
        self._passed: Any = None
        self.holds_nan = False
        """Whether the reference has had NaN in it."""

    def forget(self) -> None:
        """Forget the output that passed, since the inputs have changed."""
        self._passed = None

    def read(self, array: Any, layout: Layout) -> bool:
        """Take in a call's output. Tell whether it differs from the last that passed."""
        if layout.form != self._form:
            self._form, self._passed, self._seen = layout.form, None, layout.dense()
        self._array, self._layout = array, layout
        return self._is_new()

    def release(self) -> None:
        self._array = None

    def values(self) -> NDArray[Any]:
        """Return the output that was read."""
        return self._seen

    def judge(self, trial: Trial, rule: Rule) -> float:
        """Return the largest error as a share of the bound, or raise Wrong or Unstable."""
        share = self._on_host(trial, rule, self.values(), trial.answers[self._name].host)
        self.note_passed()
        return share

    def note_passed(self) -> None:
        """Let the output that was read pass at once when it comes again."""
        self._passed = self._seen.copy("K")

    def _is_new(self) -> bool:
        self._backend.read(self._array, self._seen)
        return self._passed is None or not same_bits(self._seen, self._passed)

    def _workable(self) -> Any:
        """Return the output that was read, in the library that the gate computes with."""
        if self._backend.does_arithmetic:
            return self._array.detach()
        return self.values()

    def _on_host(
        self, trial: Trial, rule: Rule, got: NDArray[Any], want: NDArray[Any], on_cpu: bool = False
    ) -> float:
        """`on_cpu` says that `want` is the CPU's answer, where the trial may have the device's."""
        if np.isnan(want).any():
            self._require_numbers(trial)
            self.holds_nan = True
        name, allowance = self._name, self._allowance
        other_draws = functools.partial(self._trials.other_draws, name, want)
        try:
            return accuracy.judge(name, got, want, **vars(rule), other_draws=other_draws)
        except Wrong as fault:
            if not allowance.can_widen(name, rule):
                raise
            if on_cpu and trial.reference.runs_on_device:
                allowance.confirm_device(name, trial, fault)
            return allowance.excuse(name, trial, self._workable(), fault)

    def _require_numbers(self, trial: Trial) -> None:
        """Refuse a reference that is all NaN. One number beside other outputs may be NaN."""
        answer = trial.answers[self._name]
        judged = [answer] if answer.layout.size > 1 else trial.answers.values()
        if not trial.is_extra and all(np.isnan(want.host).all() for want in judged):
            raise Wrong(
                f"`{self._name}` cannot be checked, since the reference is NaN in every element: "
                "give `inputs` values whose answer has numbers"
            )


class DeviceOutputCheck(OutputCheck):
    """Checks outputs on the device, after the CPU has checked the first output and the checks.

    A repeat costs one pass over the output, so the device's cache stays as the call left it.
    """

    def __init__(
        self, name: str, fixture: Fixture, allowance: Allowance, checks: DeviceChecks
    ) -> None:
        super().__init__(name, fixture, allowance)
        self._checks, self._is_proved = checks, not fixture.trials.needs_cpu_answer

    def values(self) -> NDArray[Any]:
        self._backend.read(self._array, self._seen)
        return self._seen

    def judge(self, trial: Trial, rule: Rule) -> float:
        checks, want = self._checks, trial.answers[self._name]
        share = None if self._is_proved else self._confirm(trial, rule)
        if share is None and checks.can_compare(self._layout, want.layout):
            share = checks.compare(self._array, want, rule)
            if share is None and self._allowance.can_widen(self._name, rule):
                share = self._allowance.share(self._name, trial, self._workable())
        if share is None:
            share = self._on_host(trial, rule, self.values(), want.host)
        self.note_passed()
        return share

    def note_passed(self) -> None:
        if self._checks.checksum(self._array) != self._checksum:
            raise Wrong(STILL_WRITING)
        self._passed = self._checksum

    def _is_new(self) -> bool:
        self._checksum = self._checks.checksum(self._array)
        return bool(self._checksum != self._passed)

    def _confirm(self, trial: Trial, rule: Rule) -> float | None:
        """Judge the output by the CPU's answer. Return the error if that answer was whole."""
        share = None
        if sample := trial.cpu_sample.get(self._name):
            index, want = sample
            error = self._on_host(trial, rule, self.values()[index], want, on_cpu=True)
            share = error if index is ... else None
        self._checks.prove(self._array, trial.answers[self._name], rule)
        self._is_proved = True
        return share


class Returned:
    """Holds a call's returned arrays until they are checked, and then poisons them.

    The next call may be given their memory, with the right answer in it.
    """

    def __init__(self, workload: Workload, fixture: Fixture, *, restores: bool) -> None:
        self._backend, self._names = fixture.backend, fixture.outputs.returned
        self._workload = workload
        self._operands = fixture.operands.buffers.values()
        self.arrays: dict[str, object] = {}
        """The arrays that the last call returned, by name."""
        self._poisons: dict[str, np.generic] = {}
        self.kept: KeptArrays | None = None
        if restores and not self._backend.wraps_arrays:  # an array that is wrapped is never written
            self.kept = KeptArrays(self._backend, on_device=bool(fixture.checks))

    def take(self, result: object) -> None:
        if self._names:
            named = named_result(self._workload, result, self._names).items()
            self.arrays = {name: self._backend.adopt(name, value) for name, value in named}

    def poison(self, value_for: Callable[[str, Layout], Any]) -> None:
        """Overwrite the arrays, unless they are views of the operands, and let go of them."""
        backend, arrays, self.arrays = self._backend, self.arrays, {}
        if not arrays:
            return
        writable = {n: a for n, a in arrays.items() if backend.may_overwrite(a, self._operands)}
        del arrays
        if self.kept:
            self.kept.save(writable)
        self._poisons = {n: value_for(n, backend.layout_of(a)) for n, a in writable.items()}
        for name, array in writable.items():
            backend.fill(array, self._poisons[name])

    def poison_quickly(self, take_result: Callable[[], object]) -> None:
        """Overwrite a warm-up call's result with the values that `poison` last used."""
        arrays = self._poisonable(take_result())
        if self.kept:
            self.kept.save(arrays)
        for name, array in arrays.items():
            self._backend.fill(array, self._poisons[name])

    def _poisonable(self, result: object) -> dict[str, object]:
        backend, poisons = self._backend, self._poisons
        named = named_result(self._workload, result, self._names).items() if poisons else ()
        return {n: backend.adopt(n, a) for n, a in named if n in poisons and backend.holds(a)}


class KeptArrays:
    """Copies of returned arrays that the user may keep, such as a table or a cached answer.

    Copying every result would disturb the timing. So after the first call, an array is copied only
    if something besides the gate refers to it or to the array that it is a view of.
    """

    def __init__(self, backend: Backend, *, on_device: bool) -> None:
        self._backend, self._on_device = backend, on_device
        self._arrays: dict[object, object] = {}
        self._values: dict[object, Values] = {}
        self._is_first_call = True
        self._latest: list[object] = []

    def save(self, arrays: dict[str, object]) -> None:
        """Save a call's results. The gate must refer to them only through this dictionary."""
        # A function may keep only its last result, whose copy can go once that is replaced.
        for place in self._latest:
            if not self._is_shared(self._arrays, place):
                del self._arrays[place], self._values[place]
        self._latest = []
        for name in [n for n in arrays if self._is_first_call or self._is_shared(arrays, n)]:
            array, backend = arrays[name], self._backend
            layout = backend.layout_of(array)
            place = backend.position_of(array), layout.shape, layout.strides
            if place not in self._arrays:
                self._arrays[place] = array
                self._values[place] = Values.copy_of(backend, array, on_device=self._on_device)
                self._latest += [] if self._is_first_call else [place]
        self._is_first_call = False

    def restore(self) -> None:
        """Give each array the values that it had when it was first returned."""
        for place in reversed(self._arrays):  # where two overlap, the earlier copy has no poison
            self._values[place].store_in(self._arrays[place])

    def _is_shared(self, holder: dict[Any, Any], key: object) -> bool:
        """Tell whether anything but `holder` refers to an array in it, or to the array's memory."""
        alone = {key: object()}
        least = sys.getrefcount(alone[key])
        if sys.getrefcount(holder[key]) > least or self._backend.shares_storage(holder[key]):
            return True
        # numpy and CuPy call it `base`, and PyTorch `_base`. The view is one reference to it.
        bases = {key: getattr(holder[key], "base", getattr(holder[key], "_base", None))}
        return bases[key] is not None and sys.getrefcount(bases[key]) > least + 1
