"""Measures the read bandwidth of local memory, and of global memory well beyond the cache."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pyopencl as cl
from numpy.random import Generator
from numpy.typing import NDArray

from provenbench.model.workload import Skip
from provenbench.worker.backends.opencl import runs_items_in_turn
from provenbench.worker.gate import memory
from provenbench.worker.timing import caches
from provenbench.workloads.probes.forms import Arrays, FastestForm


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

    def inputs(self, rng: Generator) -> Mapping[str, Any]:
        return {"factor": rng.integers(0, 2**31, 1, np.uint32) * 2 + 1}

    def reference(self, factor: NDArray[Any]) -> Arrays:
        return {"sums": self._sums * factor * (self._rounds or 1)}

    def run(self, factor: Any, sums: Any) -> None:
        if not self.form:  # in the first call, which is not timed
            self._choose(self._words, factor.data, sums.data)
        self._launch()
