"""GEMM through CLBlast's C library."""

from collections.abc import Callable, Mapping
from ctypes import byref, c_double, c_float, c_size_t, c_void_p
from typing import Any

import pyopencl as cl

from provenbench.model.workload import Skip
from provenbench.workloads.gemm.launching import Launching
from provenbench.workloads.gemm.route import Shape
from provenbench.workloads.libraries import clblast
from provenbench.workloads.libraries.tracing import tracing

# Row-major, A as it is, B transposed.
_LAYOUT = 101, 111, 112


class Product(Launching):
    """CLBlast's GEMM. Its scratch buffer is allocated once, as a careful user would do."""

    def __init__(self, device: Any, shape: Shape, tuned: Mapping[str, Any]) -> None:
        if shape.precision not in ("fp32", "fp64"):
            raise Skip(f"CLBlast has no {shape.precision.upper()} product that sums in FP32")
        m, n, k = shape.m, shape.n, shape.k
        library, self.details = clblast.opened(device, shape.precision, tuned)
        self._device, self._library = device, library
        letter = "S" if shape.precision == "fp32" else "D"
        self._real: Any = c_float if letter == "S" else c_double
        self._gemm = getattr(library, f"CLBlast{letter}gemmWithTempBuffer")
        self._queue = c_void_p(device.queue.int_ptr)
        self._sizes = c_size_t(m), c_size_t(n), c_size_t(k)
        # Each matrix's offset and leading dimension.
        self._places = [(c_size_t(0), c_size_t(stride)) for stride in (k, k, n)]

        scratch_bytes = c_size_t()
        query = getattr(library, f"CLBlast{letter}GemmTempBufferSize")
        places = [word for place in self._places for word in place]
        clblast.check(
            query(*_LAYOUT, *self._sizes, *places, byref(self._queue), byref(scratch_bytes))
        )
        operands_bytes = [count * shape.stored_bytes for count in (m * k, n * k, m * n)]
        device.check_buffers([*operands_bytes, scratch_bytes.value])
        self.details["scratch_bytes"] = self._scratch_bytes = scratch_bytes.value
        self._traced = False

    def allocate(self) -> None:
        context = self._device.context
        self._scratch = cl.Buffer(context, cl.mem_flags.READ_WRITE, self._scratch_bytes or 1)

    def bound(self, a: Any, b: Any, c: Any) -> Callable[[], object]:
        at_a, at_b, at_c = (
            (c_void_p(matrix.data.int_ptr), *place)
            for matrix, place in zip((a, b, c), self._places, strict=True)
        )
        product = *self._sizes, self._real(1), *at_a, *at_b, self._real(0), *at_c
        arguments = *_LAYOUT, *product, byref(self._queue), None, c_void_p(self._scratch.int_ptr)
        if not self._traced:  # in the first call, which is not timed
            self._traced = True
            with tracing(self._device, self._library, self.details):
                clblast.check(self._gemm(*arguments))
        return lambda: (status := self._gemm(*arguments)) and clblast.check(status)  # type: ignore[func-returns-value]
