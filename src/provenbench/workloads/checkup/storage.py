"""The loads of a device's memory, and of the link between the device and the host."""

from typing import Any, NamedTuple

import numpy as np
import pyopencl as cl
from numpy.random import Generator
from numpy.typing import NDArray

from provenbench.model.workload import Unavailable
from provenbench.worker.discovery import cards
from provenbench.worker.gate.memory import host_memory
from provenbench.workloads.checkup.load import Load
from provenbench.workloads.probes.microbenchmarks import TRANSFER_WORDS, pinned_words

_GPU_SHARE, _GPU_SHARE_OF_ALL = 0.95, 0.75
"""The share of a GPU's free memory that is checked, or of all its memory if the rest is unknown."""
_HOST_SHARE, _HOST_BYTES_PER_S, _MAX_HOST_BYTES = 0.25, 2**29, 2**35
_SPAN = 2**12
"""How many vectors of 16 bytes a work-group takes."""


class Pattern(NamedTuple):
    seed: int
    mask: int = 0

    def inverted(self) -> "Pattern":
        return Pattern(self.seed, self.mask ^ 0xFFFFFFFF)


def pattern_words(pattern: Pattern, count: int) -> NDArray[np.uint32]:
    mixed = (np.arange(count, dtype=np.uint32) + np.uint32(pattern.seed)) * np.uint32(2654435761)
    return np.asarray(mixed ^ mixed >> 15 ^ np.uint32(pattern.mask))


class _Storage(Load):
    is_storage = True

    def __init__(self, name: str, device: Any, seconds: float) -> None:
        super().__init__(name, device, seconds)
        self._kernel = cl.Kernel(self.program("storage.cl", {}), "turn_over")
        self._rng = np.random.default_rng()

    def _new_pattern(self) -> Pattern:
        return Pattern(int(self._rng.integers(2**32)))

    def _turn_over(
        self, buffer: cl.Buffer, old: Pattern | None, new: Pattern, offset: int = 0
    ) -> None:
        """Check a buffer against its `old` pattern, if it has one, and write the `new`."""
        patterns = (np.array(pattern, np.uint32) for pattern in (old or new, new))
        arguments = np.uint32(_SPAN), np.int32(bool(old)), *patterns, np.uint64(offset)
        self.enqueue(self._kernel, buffer.size // (16 * _SPAN), buffer, *arguments, self.log.buffer)
        self.log.checked += buffer.size // 4 if old else 0


class Memory(_Storage):
    """Goes round many buffers, each of which holds a pattern, then its inverse, then a new one."""

    can_repeat = True

    def __init__(self, name: str, device: Any, seconds: float) -> None:
        super().__init__(name, device, seconds)
        is_hosts = device.on_host or device.queue.device.host_unified_memory
        wanted = _host_share_bytes(seconds) if is_hosts else _gpu_share_bytes(device)
        size = 2**26 if is_hosts else min(2**31, max(2**26, wanted // 64))
        size = min(size, device.info["max_allocation_bytes"]) >> 20 << 20
        self._buffers: list[cl.Buffer] = []
        self._patterns: list[Pattern] = []
        for _ in range(wanted // size):
            try:  # a driver may allocate only when the buffer is first used
                self._turn_over(buffer := self.buffer(size), None, pattern := self._new_pattern())
            except cl.MemoryError:
                del self._buffers[-2:], self._patterns[-2:]  # the driver needs some room too
                break
            self._buffers.append(buffer)
            self._patterns.append(pattern)
        if not self._buffers:
            raise Unavailable("too little of the device's memory is free")
        self.memory_bytes, self.counts = len(self._buffers) * size, {"bytes": 2 * size}
        self._turns = 0

    def launch(self) -> None:
        for _ in range(self.repeats):
            index = self._turns % len(self._buffers)
            buffer, old = self._buffers[index], self._patterns[index]
            self._patterns[index] = self._new_pattern() if old.mask else old.inverted()
            self._turn_over(buffer, old, self._patterns[index], index * buffer.size)
            self._turns += 1

    def finish(self, rng: Generator) -> None:
        """Go on until every bit has been read back as a 0 and as a 1."""
        self.repeats = max(0, 2 * len(self._buffers) - self._turns)
        self.launch()


def _host_share_bytes(seconds: float) -> int:
    by_time = max(2**28, seconds * _HOST_BYTES_PER_S)
    return int(min(_HOST_SHARE * host_memory().free_bytes, by_time, _MAX_HOST_BYTES))


def _gpu_share_bytes(device: Any) -> int:
    free_bytes, all_bytes = cards.free_bytes(device.info["pci"]), device.info["memory_bytes"]
    if free_bytes is None:
        return int(_GPU_SHARE_OF_ALL * all_bytes)
    return int(_GPU_SHARE * min(free_bytes, all_bytes))


class _Transfer(_Storage):
    """Copies 64 MiB of a pattern and of its inverse in turn, so that every bit must change."""

    def __init__(self, name: str, device: Any, seconds: float) -> None:
        super().__init__(name, device, seconds)
        self.counts = {"bytes": 4 * TRANSFER_WORDS}
        self._buffer, self._pattern = self.buffer(4 * TRANSFER_WORDS), self._new_pattern()
        self._words = {}
        for pattern in self._pattern, self._pattern.inverted():
            self._words[pattern] = pinned_words(device)
            self._words[pattern][:] = pattern_words(pattern, TRANSFER_WORDS)


class ToDevice(_Transfer):
    def launch(self) -> None:
        cl.enqueue_copy(self.device.queue, self._buffer, self._words[self._pattern])

    def check(self) -> None:
        self._turn_over(self._buffer, self._pattern, self._pattern)
        self._pattern = self._pattern.inverted()


class ToHost(_Transfer):
    def __init__(self, name: str, device: Any, seconds: float) -> None:
        super().__init__(name, device, seconds)
        self._arrived = pinned_words(device)
        self._turn_over(self._buffer, None, self._pattern)

    def launch(self) -> None:
        cl.enqueue_copy(self.device.queue, self._arrived, self._buffer)

    def check(self) -> None:
        self.log.compare_on_host(self._arrived, self._words[self._pattern])
        self._pattern = self._pattern.inverted()
        self._turn_over(self._buffer, None, self._pattern)
