"""Calls clBLAS, which has no FP16 and no batched routines."""

from collections.abc import Sequence
from ctypes import byref, c_size_t, c_void_p
from typing import Any

from provenbench.model.workload import Skip
from provenbench.workloads.libraries.call import BlasCall, Launch, Tuned, checked
from provenbench.workloads.libraries.tracing import TracedRoutine

_CODES = {"row": 0, "column": 1, "N": 0, "T": 1, "upper": 0, "lower": 1, "left": 0, "right": 1}


def _check(status: int) -> None:
    if status:
        raise RuntimeError(f"clBLAS returned status {status}")


class Routine(TracedRoutine):
    """A clBLAS call. A batch is a loop."""

    def __init__(self, device: Any, call: BlasCall, tuned: Tuned) -> None:
        self._device, self._call, self._library = device, call, device.library("clblas")
        if call.precision == "fp16":
            raise Skip("clBLAS has no FP16")
        _check(self._library.clblasSetup())
        self.details = {"calls": call.batch}

    def bind(self, arrays: Sequence[Any]) -> Launch:
        call, calls = self._call, []
        arguments = call.settings(_CODES, c_size_t, None)
        queues = [1, byref(c_void_p(self._device.queue.int_ptr)), 0, None, None]
        for index in range(call.batch):
            for name, array in zip(call.operands, arrays, strict=True):
                layout = map(c_size_t, (index * call.elements(name), call.strides[name]))
                arguments[name] = [c_void_p(array.data.int_ptr), *layout]
            calls.append(call.in_order(arguments) + queues)
        function = getattr(self._library, f"clblas{call.letter}{call.unbatched}")
        return checked(function, calls, _check)
