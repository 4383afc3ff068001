"""The clock of the `vulkan` back end: timestamps around each compute pass and copy of a call."""

import contextlib
import functools
import statistics
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from provenbench.worker.backends import wgsl
from provenbench.worker.timing.clocks import CallTimes, Clock

_MOST_SPANS = 2048
_COPIES = ("copy_buffer_to_buffer", "clear_buffer")
_SPIN = """
@group(0) @binding(0) var<storage, read_write> x: u32;
@compute @workgroup_size(1)
fn spin() {
  var y = x;
  for (var turn = 0; turn < 8192; turn++) { y = (y ^ (y >> 7)) * 2654435761u + 1; }
  x = y;
}
"""


class VulkanClock(Clock):
    """Sums timestamped spans, which hold no host time. With one queue, no work can escape."""

    def __init__(self, gpu: Any, tick_ns: float, *, is_gpu: bool) -> None:
        super().__init__(wgsl.waiter(gpu))
        self._gpu, self._tick_ns, self._spans = gpu, tick_ns, 0
        self._is_gpu = is_gpu
        self.has_device_time = "timestamp-query" in gpu.features

    def read(self, call: Callable[[], object], hold_ms: float = 0) -> CallTimes:
        if not self.has_device_time:
            return super().read(call)
        span_ms = self._empty_span_ms
        wall_ms, device_ms = self._stamped(call)
        return CallTimes(wall_ms, max(0, device_ms - self._spans * span_ms))

    def _stamped(self, call: Callable[[], object]) -> tuple[float, float]:
        with self._stamping():
            wall_ms = self.time(call)
        return wall_ms, self._stamped_ms() if 0 < self._spans <= _MOST_SPANS else 0.0

    @functools.cached_property
    def _empty_span_ms(self) -> float:
        """What a GPU's timestamps give for a pass with nothing in it."""
        empty = (self._stamped(lambda: wgsl.recorded(self._gpu, [])())[1] for _ in range(9))
        return statistics.median(empty) if self._is_gpu else 0.0

    def speed(self) -> float | None:
        device_ms = self.read(lambda: wgsl.recorded(self._gpu, [self._spinner])()).device_ms
        return 1 / device_ms if device_ms else None

    @functools.cached_property
    def _spinner(self) -> wgsl.Kernel:
        word = self._gpu.create_buffer(size=4, usage="STORAGE")
        return wgsl.Program(self._gpu, _SPIN, checked=True).kernel("spin", 1, word)

    @functools.cached_property
    def _stamps(self) -> Any:
        return self._gpu.create_query_set(type="timestamp", count=2 * _MOST_SPANS)

    @contextlib.contextmanager
    def _stamping(self) -> Iterator[None]:
        encoders, stamps, self._spans = wgsl.ENCODER, self._stamps, 0
        plain = {name: getattr(encoders, name) for name in ("begin_compute_pass", *_COPIES)}

        def begin(encoder: Any, *ends: str, **options: Any) -> Any:
            if self._spans <= _MOST_SPANS:
                places = {"beginning": 2 * self._spans - 2, "end": 2 * self._spans - 1}
                indices = {f"{end}_of_pass_write_index": places[end] for end in ends}
                options["timestamp_writes"] = {"query_set": stamps, **indices}
            return plain["begin_compute_pass"](encoder, **options)

        def stamped_pass(encoder: Any, **options: Any) -> Any:
            self._spans += 1
            return begin(encoder, "beginning", "end", **options)

        def stamped_copy(encoder: Any, name: str, *arguments: Any, **options: Any) -> None:
            self._spans += 1  # only a pass can write a timestamp, so empty ones stand around it
            begin(encoder, "beginning").end()
            plain[name](encoder, *arguments, **options)
            begin(encoder, "end").end()

        encoders.begin_compute_pass = stamped_pass
        for name in _COPIES:
            setattr(encoders, name, functools.partialmethod(stamped_copy, name))
        try:
            yield
        finally:
            for name, method in plain.items():
                setattr(encoders, name, method)

    def _stamped_ms(self) -> float:
        buffer = self._gpu.create_buffer(size=16 * self._spans, usage="QUERY_RESOLVE|COPY_SRC")
        encoder = self._gpu.create_command_encoder()
        encoder.resolve_query_set(self._stamps, 0, 2 * self._spans, buffer, 0)
        self._gpu.queue.submit([encoder.finish()])
        ticks = np.frombuffer(self._gpu.queue.read_buffer(buffer), np.int64)
        return float((ticks[1::2] - ticks[::2]).sum() * self._tick_ns / 1e6)
