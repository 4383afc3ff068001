"""The arrays that a call made for itself and returned.

The next call may be given their memory, with the right answer in it. So they are poisoned once they
have been checked.
"""

import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from provenbench.worker.backends import Backend
from provenbench.worker.gate.layouts import Layout
from provenbench.worker.gate.operands import Operands
from provenbench.worker.gate.signatures import Outputs
from provenbench.worker.gate.values import Values


class Returned:
    """Holds a call's returned arrays until they are checked, and then poisons them."""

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
        self.arrays: dict[str, object] = {}
        """The arrays that the last call returned, by name."""
        self._poisons: dict[str, np.generic] = {}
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
        writable = {n: a for n, a in arrays.items() if backend.may_overwrite(a, self._operands)}
        del arrays
        if self._kept:
            self._kept.save(writable)
        self._poisons = {n: value_for(n, backend.layout_of(a)) for n, a in writable.items()}
        for name, array in writable.items():
            backend.fill(array, self._poisons[name])

    def poison_quickly(self, take_result: Callable[[], object]) -> None:
        """Overwrite a warm-up call's result with the values that `poison` last used."""
        arrays = self._poisonable(take_result())
        if self._kept:
            self._kept.save(arrays)
        for name, array in arrays.items():
            self._backend.fill(array, self._poisons[name])

    def restore(self) -> None:
        """Put back the values of each returned array that the user keeps."""
        if self._kept:
            self._kept.restore()

    def _poisonable(self, result: object) -> dict[str, object]:
        named = self._outputs.named(result).items() if self._poisons else ()
        return {n: a for n, a in named if n in self._poisons and self._backend.holds(a)}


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
