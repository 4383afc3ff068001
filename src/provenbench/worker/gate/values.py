"""An array that the gate owns, on the host, on the device, or on both."""

import functools
from typing import Any

import numpy as np
from numpy.typing import NDArray

from provenbench.worker.backends import Backend
from provenbench.worker.gate.layouts import Layout


class Values:
    """A dense array. `host` and `device` each make a copy on first use, if they need one."""

    def __init__(self, backend: Backend, array: Any) -> None:
        """Take over an array that nothing else will change."""
        self._backend = backend
        if isinstance(array, np.ndarray):
            self.host, self.layout = array, Layout.from_array(array)
        else:
            self.device, self.layout = array, backend.layout_of(array)

    @classmethod
    def copy_of(cls, backend: Backend, array: Any, *, on_device: bool) -> "Values":
        """Copy a host array, or one of the back end's, which stays there if `on_device`."""
        if isinstance(array, np.ndarray):
            return cls(backend, array.copy("K"))
        like = backend.layout_of(array).dense()
        if not on_device:
            backend.read(array, like)
            return cls(backend, like)
        values = cls(backend, backend.allocate(like))
        backend.copy(values.device, array)
        return values

    @functools.cached_property
    def host(self) -> NDArray[Any]:
        array = self.layout.dense()
        self._backend.read(self.device, array)
        return array

    @functools.cached_property
    def device(self) -> Any:
        array = self._backend.allocate(self.host)
        self._backend.write(array, self.host)
        return array

    @property
    def is_on_device(self) -> bool:
        return "device" in vars(self)

    def store_in(self, buffer: Any) -> None:
        if self.is_on_device:
            self._backend.copy(buffer, self.device)
        else:
            self._backend.write(buffer, self.host)
