"""The routines through CLBlast's C library."""

from collections.abc import Mapping
from ctypes import byref, c_size_t, c_void_p
from typing import Any

import pyopencl as cl

from provenbench.workloads.blas.call import CBLAS_CODES, Call, Launch, checked
from provenbench.workloads.libraries import clblast
from provenbench.workloads.libraries.tracing import tracing

_NAMES = {"axpybatched": "axpyBatched", "gemmbatched": "gemmBatched"}
_NAMES |= {"gemmstridedbatched": "gemmStridedBatched", "gemm": "gemmWithTempBuffer"}


class Routine:
    """A call of CLBlast."""

    def __init__(self, device: Any, call: Call, tuned: Mapping[str, Any]) -> None:
        self._device, self._call = device, call
        self._library, self.details = clblast.opened(device, call.precision, tuned)
        self._queue = byref(c_void_p(device.queue.int_ptr))

    def first_call(self, buffers: Mapping[str, Any]) -> Launch:
        call, listed = self._call, self._call.routine in ("axpybatched", "gemmbatched")
        scalar = call.scalars(call.batch) if listed else call.by_value
        by_name = call.shared_arguments(CBLAS_CODES, scalar, c_size_t(call.n))
        for name, array in buffers.items():
            size = call.size(name)
            offsets = (c_size_t * call.batch)(*range(0, call.batch * size, size))
            offset = offsets if listed else c_size_t(0)
            by_name[name] = [c_void_p(array.data.int_ptr), offset, c_size_t(call.stride(name))]
            if call.routine == "gemmstridedbatched":
                by_name[name].append(c_size_t(size))
        count = [c_size_t(call.batch)] if "batched" in call.routine else []
        scratch = [self._scratch(by_name)] if call.routine == "gemm" else []
        arguments = [*call.arguments(by_name), *count, self._queue, None, *scratch]
        name = f"CLBlast{call.letter}{_NAMES.get(call.routine, call.routine)}"
        launch = checked(getattr(self._library, name), [arguments], clblast.check)
        with tracing(self._device, self._library, self.details):
            launch()
        return launch

    def _scratch(self, by_name: dict[str, list[Any]]) -> c_void_p:
        """Allocate GEMM's temporary buffer once, as CLBlast's own client does."""
        size = c_size_t()
        places = {name: by_name[name][1:] for name in "abc"}
        arguments = self._call.arguments(by_name | places | {"alpha": [], "beta": []})
        query = getattr(self._library, f"CLBlast{self._call.letter}GemmTempBufferSize")
        clblast.check(query(*arguments, self._queue, byref(size)))
        self._device.check_buffers([size.value])
        self._buffer = cl.Buffer(self._device.context, cl.mem_flags.READ_WRITE, size.value or 1)
        return c_void_p(self._buffer.int_ptr)
