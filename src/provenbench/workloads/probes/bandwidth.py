"""Measures the bandwidth of memory and of copies to and from the host, and a launch's latency."""

from typing import Any

import numpy as np
import pyopencl as cl
from numpy.random import Generator
from numpy.typing import NDArray

from provenbench.model.workload import Skip
from provenbench.worker.backends.opencl import runs_items_in_turn
from provenbench.worker.gate import memory
from provenbench.worker.timing import caches
from provenbench.workloads.probes.forms import Arrays, FastestForm, Microbenchmark

_WORDS = 2**24
_SAMPLE = slice(2**14 - 1, None, 2**14)


def bytes_past_cache(device: Any) -> int:
    """Choose how much to read: eight times the cache, or at least four times a huge cache."""
    cache_bytes = caches.bound_bytes(device)
    wanted = max(2**27, min(8 * cache_bytes, 2**31), 4 * cache_bytes)
    size: int = min(wanted, 2**33, device.info["max_allocation_bytes"])
    if size < 4 * cache_bytes:
        raise Skip(
            f"its largest buffer, {size / 2**20:,.0f} MiB, is under four times the cache "
            f"({'' if device.cache_bytes else 'unknown; at most '}{cache_bytes / 2**20:,.0f} MiB), "
            "so the figure would not be the memory's"
        )
    return size


class ReadBandwidth(FastestForm):
    """A sum of words that are read from global or local memory."""

    def __init__(self, name: str, device: Any) -> None:
        super().__init__(device, "reading.cl")
        on_host, units = device.on_host, device.info["compute_units"]
        max_group_size = device.queue.device.max_work_group_size
        if name == "local-bandwidth":
            words, chunks, self._rounds = 4096, 1, 1024 if on_host else 256
            self._groups = units * (16 if on_host else 32)
        else:
            size = bytes_past_cache(device)
            memory.check_host_room(size // 4)
            words = 2**20 if on_host else 2**14
            chunks, self._rounds = size // (4 * words), 0
            self._groups = chunks * (1 if on_host else 8)  # long enough to dwarf the launch
        self.counts = {"bytes": 4 * words * self._groups * (self._rounds or 1)}
        # There are too many words to draw anew for each call, so `factor` is the only input.
        data = np.arange(words * chunks, dtype=np.uint32)
        data *= np.uint32(2654435761)
        data ^= np.uint32(0x5BD1E995)
        chunk_sums = data.reshape(chunks, words).sum(axis=1, dtype=np.uint32)
        self._sums = np.resize(chunk_sums, self._groups)
        self._words = cl.Buffer(device.context, cl.mem_flags.COPY_HOST_PTR, hostbuf=data)
        if runs_items_in_turn(device.queue.device):
            forms = [(8, 1, 4), (16, 1, 8), (8, 1, 1)]
        else:
            forms = [(4, 256, 4), (4, 128, 4), (2, 256, 8)]
        for width, items, streams in forms:
            items = min(items, max_group_size)
            defined = {"WIDTH": width, "ITEMS": items, "STREAMS": streams, "WORDS": words}
            defined |= {"CHUNKS": chunks, "ROUNDS": self._rounds}
            self._add(f"{width}x{items}x{streams}", defined, self._groups * items, items)

    def inputs(self, rng: Generator) -> Arrays:
        return {"factor": rng.integers(0, 2**31, 1, np.uint32) * 2 + 1}

    def reference(self, factor: NDArray[Any]) -> Arrays:
        return {"sums": self._sums * factor * (self._rounds or 1)}

    def run(self, factor: Any, sums: Any) -> None:
        if not self.form:  # in the first call, which is not timed
            self._choose(self._words, factor.data, sums.data)
        self._launch()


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

    def inputs(self, rng: Generator) -> dict[str, int]:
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

    def inputs(self, rng: Generator) -> Arrays:
        return {"sent": rng.integers(0, 2**32, _WORDS, np.uint32)}

    def reference(self, sent: NDArray[Any]) -> Arrays:
        return {"some": sent[_SAMPLE]}

    def reset(self) -> None:
        self._host[_SAMPLE] = 0

    def run(self, sent: Any, some: Any) -> None:
        cl.enqueue_copy(self._queue, self._host, sent.data)
        cl.enqueue_copy(self._queue, some.data, self._host[_SAMPLE].copy())


class LaunchLatency(Microbenchmark):
    """A kernel of one work-item, launched and waited for."""

    def __init__(self, name: str, device: Any) -> None:
        source = "kernel void next(global const uint *x, global uint *y) { *y = *x + 1; }"
        self._kernel = cl.Kernel(device.build(source), "next")
        self._launch, self._bound = device.launcher(self._kernel, 1, 1), False

    def inputs(self, rng: Generator) -> Arrays:
        return {"x": rng.integers(0, 2**31, 1, np.uint32)}

    def reference(self, x: NDArray[Any]) -> Arrays:
        return {"y": x + 1}

    def run(self, x: Any, y: Any) -> None:
        if not self._bound:
            self._kernel.set_args(x.data, y.data)
            self._bound = True
        self._launch()
