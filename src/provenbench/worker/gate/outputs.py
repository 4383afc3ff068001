"""Checks one output after each call.

An output with the same bits as one that has passed on these inputs passes at once. Any other is
compared with the reference.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from provenbench.model.workload import Wrong
from provenbench.worker.backends import Backend
from provenbench.worker.gate import accuracy
from provenbench.worker.gate.accuracy import Rule, same_bits
from provenbench.worker.gate.device_checks import DeviceChecks
from provenbench.worker.gate.layouts import Layout
from provenbench.worker.gate.trials import Trial, Trials

STILL_WRITING = "an output was still being written when the clock stopped"


class OutputCheck:
    """Reads the output back, and checks it on the host. Call `read`, then `judge` if it is new."""

    def __init__(self, name: str, backend: Backend, trials: Trials) -> None:
        self._name, self._backend, self._trials = name, backend, trials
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
        """Return the largest error as a share of the bound, or raise Wrong."""
        share = self._on_host(trial, rule, self.values(), trial.answers[self._name].host)
        self.note_passed()
        return share

    def note_passed(self) -> None:
        """Let the output that was read pass at once when it comes again."""
        self._passed = self._seen.copy("K")

    def _is_new(self) -> bool:
        self._backend.read(self._array, self._seen)
        return self._passed is None or not same_bits(self._seen, self._passed)

    def _on_host(self, trial: Trial, rule: Rule, got: NDArray[Any], want: NDArray[Any]) -> float:
        def other_draws() -> Iterator[NDArray[Any]]:
            for _ in range(min(16, accuracy.FEW_ELEMENTS // int(np.isfinite(want).sum()))):
                yield self._trials.draw().answers[self._name].host

        if np.isnan(want).any():
            self._require_numbers(trial)
            self.holds_nan = True
        return accuracy.judge(self._name, got, want, **vars(rule), other_draws=other_draws)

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

    def __init__(self, name: str, backend: Backend, trials: Trials, checks: DeviceChecks) -> None:
        super().__init__(name, backend, trials)
        self._checks, self._is_proved = checks, False

    def values(self) -> NDArray[Any]:
        self._backend.read(self._array, self._seen)
        return self._seen

    def judge(self, trial: Trial, rule: Rule) -> float:
        checks, want = self._checks, trial.answers[self._name]
        share = None if self._is_proved else self._confirm(trial, rule)
        if share is None and checks.can_compare(self._layout, want.layout):
            share = checks.compare(self._array, want, rule)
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
            error = self._on_host(trial, rule, self.values()[index], want)
            share = error if index is ... else None
        self._checks.prove(self._array, trial.answers[self._name], rule)
        self._is_proved = True
        return share
