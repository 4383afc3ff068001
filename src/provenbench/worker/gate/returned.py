"""The arrays that a call made for itself and returned.

The next call may be given their memory, with the right answer in it. So they are poisoned once they
have been checked.
"""

from collections.abc import Callable
from typing import Any

from provenbench.worker.backends import Backend
from provenbench.worker.gate.layouts import Layout
from provenbench.worker.gate.operands import Operands
from provenbench.worker.gate.signatures import Outputs
from provenbench.worker.gate.values import Values


class Returned:
    def __init__(
        self,
        backend: Backend,
        outputs: Outputs,
        operands: Operands,
        *,
        on_device: bool,
        restores: bool,
    ) -> None:
        self._backend, self._outputs, self._on_device = backend, outputs, on_device
        self._operands = operands.buffers.values()
        self.arrays: dict[str, Any] = {}
        """The last call's, by name."""
        self._poisons: dict[str, Any] = {}
        self._first: list[tuple[Any, Values]] | None = None if restores else []

    def take(self, result: object) -> None:
        if self._outputs.returned:
            named = self._outputs.named(result).items()
            self.arrays = {name: self._backend.adopt(name, value) for name, value in named}

    def poison(self, value_for: Callable[[str, Layout], Any]) -> None:
        """Overwrite the arrays, unless they are views of the operands, and let go of them."""
        backend, arrays, self.arrays = self._backend, self.arrays, {}
        if not arrays:
            return
        own = {n: a for n, a in arrays.items() if backend.may_overwrite(a, self._operands)}
        if self._first is None:
            self._first = [
                (a, Values.copy_of(backend, a, on_device=self._on_device)) for a in own.values()
            ]
        self._poisons = {name: value_for(name, backend.layout_of(a)) for name, a in own.items()}
        for name, array in own.items():
            backend.fill(array, self._poisons[name])

    def poison_quickly(self, result: object) -> None:
        """Overwrite a warm-up call's result, as `poison` did the last one's."""
        for name, array in self._outputs.named(result).items() if self._poisons else ():
            if name in self._poisons and self._backend.holds(array):
                self._backend.fill(array, self._poisons[name])

    def restore_first(self) -> None:
        """Put back what the first call returned, which may be an array that the user keeps."""
        for array, values in self._first or []:
            values.store_in(array)
