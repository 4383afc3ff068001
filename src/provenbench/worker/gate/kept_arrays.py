"""Saves the user's arrays that a call returns, to restore them after they were poisoned."""

import sys
from typing import Any

from provenbench.worker.backends import Backend
from provenbench.worker.gate.values import Values


class KeptArrays:
    """Copies of returned arrays that the user may keep, such as a table or a cached answer.

    Copying every result would disturb the timing. So after the first call, an array is copied only
    if something besides the gate refers to it or to the array that it is a view of.
    """

    def __init__(self, backend: Backend, *, on_device: bool) -> None:
        self._backend, self._on_device = backend, on_device
        self._arrays: dict[object, Any] = {}
        self._values: dict[object, Values] = {}
        self._is_first_call = True
        self._latest: list[object] = []

    def save(self, arrays: dict[str, Any]) -> None:
        """Save a call's results. The gate must refer to them only through this dictionary."""
        # A function may keep only its last result, whose copy can go once that is replaced.
        for place in self._latest:
            if not self._is_shared(self._arrays, place):
                del self._arrays[place], self._values[place]
        self._latest = []
        for name in [n for n in arrays if self._is_first_call or self._is_shared(arrays, n)]:
            array, backend = arrays[name], self._backend
            place = backend.position_of(array), array.shape, backend.layout_of(array).strides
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
