"""Measures copies between pinned host memory and the device, and the latency of a launch."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pyopencl as cl
from numpy.random import Generator
from numpy.typing import NDArray

from provenbench.workloads.probes.forms import Arrays, Microbenchmark

_WORDS = 2**24
_SAMPLE_STRIDE = 2**14


class _Transfer(Microbenchmark):
    def __init__(self, name: str, device: Any) -> None:
        self._queue, self.counts = device.queue, {"bytes": 4 * _WORDS}
        self._pinned = cl.Buffer(device.context, cl.mem_flags.ALLOC_HOST_PTR, 4 * _WORDS)
        access: Any = cl.map_flags.READ | cl.map_flags.WRITE
        word = np.dtype("u4")
        mapped: Any = cl.enqueue_map_buffer(device.queue, self._pinned, access, 0, (_WORDS,), word)
        self._host = mapped[0]
        self._host[:] = np.arange(_WORDS, dtype=np.uint32)


class ToDevice(_Transfer):
    """A copy of 64 MiB to the device."""

    def inputs(self, rng: Generator) -> Mapping[str, Any]:
        return {"stamp": int(rng.integers(2**32))}

    def reference(self, stamp: int) -> Arrays:
        arrived = np.arange(_WORDS, dtype=np.uint32)
        arrived[0] = stamp
        return {"arrived": arrived}

    def run(self, stamp: int, arrived: Any) -> None:
        self._host[0] = stamp
        cl.enqueue_copy(self._queue, arrived.data, self._host)


class ToHost(_Transfer):
    """A copy of 64 MiB to the host.

    The gate reads only the device's memory, so one word in 16,384 is copied back. That is 4 KiB,
    and is included in the time.
    """

    def inputs(self, rng: Generator) -> Mapping[str, Any]:
        return {"sent": rng.integers(0, 2**32, _WORDS, np.uint32)}

    def reference(self, sent: NDArray[Any]) -> Arrays:
        return {"some": sent[_SAMPLE_STRIDE - 1 :: _SAMPLE_STRIDE]}

    def reset(self) -> None:
        self._host[_SAMPLE_STRIDE - 1 :: _SAMPLE_STRIDE] = 0

    def run(self, sent: Any, some: Any) -> None:
        cl.enqueue_copy(self._queue, self._host, sent.data)
        cl.enqueue_copy(
            self._queue, some.data, self._host[_SAMPLE_STRIDE - 1 :: _SAMPLE_STRIDE].copy()
        )


class LaunchLatency(Microbenchmark):
    """A kernel of one work-item, launched and waited for."""

    def __init__(self, name: str, device: Any) -> None:
        source = "kernel void next(global const uint *x, global uint *y) { *y = *x + 1; }"
        self._kernel = cl.Kernel(device.build(source), "next")
        self._launch, self._bound = device.launcher(self._kernel, 1, 1), False

    def inputs(self, rng: Generator) -> Mapping[str, Any]:
        return {"x": rng.integers(0, 2**31, 1, np.uint32)}

    def reference(self, x: NDArray[Any]) -> Arrays:
        return {"y": x + 1}

    def run(self, x: Any, y: Any) -> None:
        if not self._bound:
            self._kernel.set_args(x.data, y.data)
            self._bound = True
        self._launch()
