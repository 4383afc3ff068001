"""The base classes of the microbenchmarks."""

import time
from collections.abc import Callable, Mapping
from typing import Any

import pyopencl as cl
from numpy.typing import NDArray

from provenbench.worker.backends.sources import macro_options

Arrays = dict[str, NDArray[Any]]


class Microbenchmark:
    """A microbenchmark. `Probes` forwards the harness's calls to it."""

    counts: Mapping[str, int] = {}
    """The `flops`, `operations` or `bytes` of one call."""
    tolerance: float | None = None
    form = ""
    inputs: Callable[..., Mapping[str, NDArray[Any] | int]]
    reference: Callable[..., Arrays]
    run: Callable[..., None]

    def reset(self) -> None:
        """Prepare for the next call. This is not timed."""


class FastestForm(Microbenchmark):
    """Several forms of a kernel that do the same work. Which is fastest depends on the driver."""

    def __init__(self, device: Any, file: str) -> None:
        self._device, self._file = device, file
        self._forms: dict[str, tuple[Any, int, int]] = {}

    def _add(self, form: str, macros: Mapping[str, object], items: int, group_size: int) -> None:
        program = self._device.build(self._file, macro_options(macros))
        self._add_built(form, program, items, group_size)

    def _add_built(self, form: str, program: cl.Program, items: int, group_size: int) -> None:
        self._forms[form] = cl.Kernel(program, "probe"), items, group_size

    def _choose(self, *buffers: Any) -> None:
        """Time each form on these buffers, and keep the fastest as `_launch`."""
        launches = {}
        for form, (kernel, items, group_size) in self._forms.items():
            kernel.set_args(*buffers)
            launches[form] = self._device.launcher(kernel, items, group_size)
        best = dict.fromkeys(launches, float("inf"))
        for _ in range(4):  # the first launch of a form may still compile
            for form, launch in launches.items():
                start = time.perf_counter()
                launch()
                self._device.queue.finish()
                best[form] = min(best[form], time.perf_counter() - start)
        self.form = min(best, key=best.__getitem__)
        self._launch = launches[self.form]
