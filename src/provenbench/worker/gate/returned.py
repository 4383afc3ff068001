"""The arrays that a call made for itself and returned.

The next call may be given their memory, with the right answer in it. So they are poisoned once they
have been checked.
"""

from collections.abc import Callable
from typing import Any

from provenbench.worker.backends import Backend
from provenbench.worker.gate.kept_arrays import KeptArrays
from provenbench.worker.gate.layouts import Layout
from provenbench.worker.gate.operands import Operands
from provenbench.worker.gate.signatures import Outputs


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
        self._backend, self._outputs = backend, outputs
        self._operands = operands.buffers.values()
        self.arrays: dict[str, Any] = {}
        """The last call's, by name."""
        self._poisons: dict[str, Any] = {}
        self._kept = KeptArrays(backend, on_device=on_device) if restores else None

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
        del arrays
        if self._kept:
            self._kept.save(own)
        self._poisons = {name: value_for(name, backend.layout_of(a)) for name, a in own.items()}
        for name, array in own.items():
            backend.fill(array, self._poisons[name])

    def poison_quickly(self, take_result: Callable[[], object]) -> None:
        """Overwrite a warm-up call's result, as `poison` did the last one's."""
        arrays = self._poisonable(take_result())
        if self._kept:
            self._kept.save(arrays)
        for name, array in arrays.items():
            self._backend.fill(array, self._poisons[name])

    def restore(self) -> None:
        """Put back the values of each returned array that the user keeps."""
        if self._kept:
            self._kept.restore()

    def _poisonable(self, result: object) -> dict[str, Any]:
        named = self._outputs.named(result).items() if self._poisons else ()
        return {n: a for n, a in named if n in self._poisons and self._backend.holds(a)}
