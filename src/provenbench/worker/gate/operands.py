"""The buffers that a case's calls get."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from provenbench.model.workload import Wrong
from provenbench.worker.backends import Backend
from provenbench.worker.gate import guards
from provenbench.worker.gate.accuracy import same_bits
from provenbench.worker.gate.device_checks import DeviceChecks
from provenbench.worker.gate.layouts import Layout
from provenbench.worker.gate.trials import Trial


class Operands:
    """The inputs, and the outputs that `run` fills. Functions that are compared share them."""

    def __init__(
        self,
        backend: Backend,
        checks: DeviceChecks | None,
        first: Trial,
        outputs: Mapping[str, Layout],
        new_block: guards.NewBlock | None = None,
    ) -> None:
        self._backend, self._checks = backend, checks
        self.may_change = set(outputs)
        """The operands that a call is free to write."""
        self.layouts = {**outputs, **first.layouts}
        for name, layout in self.layouts.items():
            backend.check_layout(name, layout)
        set_aside = [layout.dense() for layout in outputs.values()]
        backend.check_room([*(layout.dense() for layout in self.layouts.values()), *set_aside])
        self._guarded = {
            n: guards.Guarded(backend, layout, new_block) for n, layout in self.layouts.items()
        }
        self.buffers: dict[str, Any] = {name: g.array for name, g in self._guarded.items()}
        self._forms = _forms(first)
        self._checksums: dict[str, bytes] = {}
        self.trial = first

    def load(self, trial: Trial) -> None:
        """Rewrite the inputs in place, so that an answer kept for these buffers goes stale."""
        if _forms(trial) != self._forms:
            raise ValueError("`inputs` must give the same names, shapes and types each time")
        for name, values in trial.arrays.items():
            layout = self.layouts[name]
            if trial.layouts[name].steps != layout.steps and (
                layout.may_overlap or not trial.is_extra
            ):
                raise ValueError(f"`{name}` must have the same strides each time, {layout.strides}")
            values.store_in(self.buffers[name])
            if self._checks and name not in self.may_change:
                self._checksums[name] = self._checks.checksum(self.buffers[name])
        self.trial = trial

    def restore(self, name: str) -> None:
        """Rewrite an input that is updated in place."""
        values = self.trial.arrays[name]
        if self._checks:
            self._backend.copy(self.buffers[name], values.device)
        else:
            values.store_in(self.buffers[name])

    def repair(self) -> None:
        """Undo what a failed function did to the buffers."""
        for guarded in self._guarded.values():
            guarded.restore_bands()
        self.load(self.trial)

    def check(self) -> None:
        """Raise Wrong if an input or a guard band was written."""
        for name in self.trial.arrays:
            if name not in self.may_change and not self._is_unchanged(name):
                raise Wrong(f"the input `{name}` was changed, and is not an output")
        for name, guarded in self._guarded.items():
            guarded.check(f"`{name}`")

    def _is_unchanged(self, name: str) -> bool:
        if self._checks:
            return self._checks.checksum(self.buffers[name]) == self._checksums[name]
        before = self.trial.arrays[name].host
        after = np.empty_like(before)
        self._backend.read(self.buffers[name], after)
        return same_bits(after, before)


def _forms(trial: Trial) -> dict[str, tuple[object, ...]]:
    return {name: values.layout.form for name, values in trial.arrays.items()}
