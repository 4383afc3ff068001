"""The routines through clBLAS, which has no FP16 and no batched forms."""

from collections.abc import Mapping
from ctypes import byref, c_size_t, c_void_p
from typing import Any

from provenbench.model.workload import Skip
from provenbench.workloads.blas.call import Call, Launch, checked
from provenbench.workloads.libraries.tracing import Trace

_SECOND = ("column", "T", "lower", "right")  # of its enums, which count from 0


def _check(status: int) -> None:
    if status:
        raise RuntimeError(f"clBLAS returned status {status}")


class Routine:
    def __init__(self, device: Any, call: Call, tuned: Mapping[str, Any]) -> None:
        self._device, self._call, self._library = device, call, device.library("clblas")
        if call.precision == "fp16":
            raise Skip("clBLAS has no FP16")
        _check(self._library.clblasSetup())
        self.details: dict[str, object] = {"calls": call.batch}

    def first_call(self, buffers: Mapping[str, Any]) -> Launch:
        call, calls = self._call, []
        spelled: dict[str, list[Any]] = {n: [int(v in _SECOND)] for n, v in call.options.items()}
        spelled |= {"alpha": [call.by_value], "beta": [call.by_value], "n": [c_size_t(call.n)]}
        queues = [1, byref(c_void_p(self._device.queue.int_ptr)), 0, None, None]
        for index in range(call.batch):
            for name, array in buffers.items():
                place = map(c_size_t, (index * call.size(name), call.stride(name)))
                spelled[name] = [c_void_p(array.data.int_ptr), *place]
            calls.append(call.arguments(spelled) + queues)
        launch = checked(getattr(self._library, f"clblas{call.letter}{call.single}"), calls, _check)
        with Trace(self._device, self._library).watching(self.details):
            launch()
        return launch
