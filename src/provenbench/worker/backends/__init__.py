"""A back end holds a workload's arrays on a device, and times one call of it."""

from __future__ import annotations

import importlib
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Protocol

from numpy.typing import NDArray

from provenbench.errors import suggest
from provenbench.worker.tracking import Tracker

BACKENDS = {"numpy": "host", "opencl": "opencl"}


class DeviceChanged(Exception):
    """This process sees another device than the probe did, so the key would be false."""


class Backend(Protocol):
    has_clock: bool
    """Whether the device has a clock of its own."""

    def check_room(self, arrays: Sequence[NDArray[Any]]) -> None:
        """Raises Skip where the device cannot hold these arrays or compute in their types."""

    def allocate(self, like: NDArray[Any], *, output: bool) -> Any: ...

    def write(self, array: Any, values: NDArray[Any]) -> None: ...

    def fill(self, array: Any, value: Any) -> None: ...

    def read(self, array: Any, into: NDArray[Any]) -> None: ...

    def time(self, call: Callable[[], object]) -> float:
        """Synchronised wall time in ms. Raises Wrong where work outlives the clock."""

    def time_on_device(self, call: Callable[[], object], *, hold: bool) -> tuple[float, float]:
        """Wall and device time in ms. `hold` keeps the device waiting until all is enqueued."""

    def facts(self) -> dict[str, Any]:
        """For the record."""

    def close(self) -> None:
        """Raises Wrong for what only shows over many calls."""


def open_backend(name: str, job: Mapping[str, Any], tracker: Tracker) -> Backend:
    if name not in BACKENDS:
        raise ValueError(f"no such back end `{name}`; {suggest(name, BACKENDS)}")
    module = importlib.import_module(f"{__name__}.{BACKENDS[name]}")
    return module.Device(job, tracker)  # type: ignore[no-any-return]
