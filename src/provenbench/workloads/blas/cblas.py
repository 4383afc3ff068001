"""The routines through the CPU's BLAS. A batch is a loop, as in CLBlast's own clients."""

from collections.abc import Mapping
from ctypes import c_int64, c_void_p
from typing import Any

from provenbench.model.workload import Skip
from provenbench.workloads.blas.call import CBLAS_CODES, Call, Launch
from provenbench.workloads.libraries.cblas import routine


class Routine:
    """A call of the CBLAS."""

    def __init__(self, device: Any, call: Call, tuned: Mapping[str, Any]) -> None:
        if call.precision == "fp16":
            raise Skip("the CPU's BLAS has no FP16")
        self._call, self._function = call, routine(device, call.letter.lower() + call.single)
        self.details = {"calls": call.batch}

    def first_call(self, buffers: Mapping[str, Any]) -> Launch:
        call, function, calls = self._call, self._function, []
        scalar = call.scalars() if call.dtype.kind == "c" else call.by_value
        by_name = call.shared_arguments(CBLAS_CODES, scalar, c_int64(call.n))
        for index in range(call.batch):
            for name, array in buffers.items():
                by_name[name] = [c_void_p(array[index].ctypes.data), c_int64(call.stride(name))]
            calls.append(call.arguments(by_name))

        def launch() -> None:
            for arguments in calls:
                function(*arguments)

        launch()
        return launch
