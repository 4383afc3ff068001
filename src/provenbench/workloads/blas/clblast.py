"""The routines through CLBlast's C library."""

from collections.abc import Mapping
from ctypes import byref, c_size_t, c_void_p
from typing import Any

import pyopencl as cl

from provenbench.workloads.blas.call import CBLAS_CODES, Call, Launch, checked
from provenbench.workloads.libraries import clblast
from provenbench.workloads.libraries.tracing import Trace

_NAMES = {"axpybatched": "axpyBatched", "gemmbatched": "gemmBatched"}
_NAMES |= {"gemmstridedbatched": "gemmStridedBatched", "gemm": "gemmWithTempBuffer"}


class Routine:
    def __init__(self, device: Any, call: Call, tuned: Mapping[str, Any]) -> None:
        self._device, self._call = device, call
        self._library, self.details = clblast.opened(device, call.precision, tuned)
        self._queue = byref(c_void_p(device.queue.int_ptr))

    def first_call(self, buffers: Mapping[str, Any]) -> Launch:
        call, listed = self._call, self._call.routine in ("axpybatched", "gemmbatched")
        spelled: dict[str, list[Any]] = {n: [CBLAS_CODES[v]] for n, v in call.options.items()}
        spelled["alpha"] = spelled["beta"] = [call.scalars(call.batch) if listed else call.by_value]
        spelled["n"] = [c_size_t(call.n)]
        for name, array in buffers.items():
            size = call.size(name)
            offsets = (c_size_t * call.batch)(*range(0, call.batch * size, size))
            spelled[name] = [c_void_p(array.data.int_ptr), offsets if listed else c_size_t(0)]
            spelled[name] += [c_size_t(call.stride(name))]
            spelled[name] += [c_size_t(size)] * (call.routine == "gemmstridedbatched")
        arguments = call.arguments(spelled) + [c_size_t(call.batch)] * ("batched" in call.routine)
        arguments += [
            self._queue,
            None,
            *([self._scratch(spelled)] if call.routine == "gemm" else []),
        ]
        name = f"CLBlast{call.letter}{_NAMES.get(call.routine, call.routine)}"
        launch = checked(getattr(self._library, name), [arguments], clblast.check)
        with Trace(self._device, self._library).watching(self.details):
            launch()
        return launch

    def _scratch(self, spelled: dict[str, list[Any]]) -> c_void_p:
        """Allocated once, as in CLBlast's own client."""
        size = c_size_t()
        places = {name: spelled[name][1:] for name in "abc"}
        arguments = self._call.arguments(spelled | places | {"alpha": [], "beta": []})
        query = getattr(self._library, f"CLBlast{self._call.letter}GemmTempBufferSize")
        clblast.check(query(*arguments, self._queue, byref(size)))
        self._device.check_buffers([size.value])
        self._buffer = cl.Buffer(self._device.context, cl.mem_flags.READ_WRITE, size.value or 1)
        return c_void_p(self._buffer.int_ptr)
