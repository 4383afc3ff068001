"""A ceiling is the best that any form of a kernel reaches, and the best form differs by driver."""

import time
from collections.abc import Callable, Mapping
from typing import Any

from numpy.random import Generator
from numpy.typing import NDArray

Arrays = dict[str, NDArray[Any]]


class Probe:
    """Every form of a probe does the same work, and gives the same answer."""

    counts: Mapping[str, int] = {}
    """Of `flops`, `operations` or `bytes`, in one call."""
    tolerance: float | None = None
    form = ""

    def inputs(self, rng: Generator) -> Mapping[str, Any]:
        raise NotImplementedError

    reference: Callable[..., Arrays]
    run: Callable[..., None]

    def reset(self) -> None:
        """Before each call, outside the clock."""


def fastest(device: Any, launches: Mapping[str, Callable[[], None]]) -> str:
    best = dict.fromkeys(launches, float("inf"))
    for _ in range(4):  # the first round may still compile
        for name, launch in launches.items():
            start = time.perf_counter()
            launch()
            device.queue.finish()
            best[name] = min(best[name], time.perf_counter() - start)
    return min(best, key=best.__getitem__)
