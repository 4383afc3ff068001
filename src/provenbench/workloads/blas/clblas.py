"""The routines through clBLAS, which has no FP16 and no batched forms."""

from collections.abc import Mapping
from ctypes import byref, c_size_t, c_void_p
from typing import Any

from provenbench.model.workload import Skip
from provenbench.workloads.blas.call import Call, Launch, checked
from provenbench.workloads.libraries.tracing import tracing

_CODES = {"row": 0, "column": 1, "N": 0, "T": 1, "upper": 0, "lower": 1, "left": 0, "right": 1}


def _check(status: int) -> None:
    if status:
        raise RuntimeError(f"clBLAS returned status {status}")


class Routine:
    """A call of clBLAS, in a loop for a batch."""

    def __init__(self, device: Any, call: Call, tuned: Mapping[str, Any]) -> None:
        self._device, self._call, self._library = device, call, device.library("clblas")
        if call.precision == "fp16":
            raise Skip("clBLAS has no FP16")
        _check(self._library.clblasSetup())
        self.details: dict[str, object] = {"calls": call.batch}

    def first_call(self, buffers: Mapping[str, Any]) -> Launch:
        call, calls = self._call, []
        by_name = call.shared_arguments(_CODES, call.by_value, c_size_t(call.n))
        queues = [1, byref(c_void_p(self._device.queue.int_ptr)), 0, None, None]
        for index in range(call.batch):
            for name, array in buffers.items():
                place = map(c_size_t, (index * call.size(name), call.stride(name)))
                by_name[name] = [c_void_p(array.data.int_ptr), *place]
            calls.append(call.arguments(by_name) + queues)
        launch = checked(getattr(self._library, f"clblas{call.letter}{call.single}"), calls, _check)
        with tracing(self._device, self._library, self.details):
            launch()
        return launch
