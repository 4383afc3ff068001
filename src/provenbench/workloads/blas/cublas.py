"""The routines through cuBLAS."""

from collections.abc import Mapping
from ctypes import byref, c_float, c_int64, c_void_p
from typing import Any

import numpy as np

from provenbench.model.workload import Skip
from provenbench.workloads.blas.call import Call, Launch, checked
from provenbench.workloads.libraries.cublas import check, opened

_CODED_AS_ONE = ("T", "upper", "right")  # the other value of each option is 0
_BATCHED = {"gemmbatched": "gemmBatched", "gemmstridedbatched": "gemmStridedBatched"}
_FLOAT, _HALF = 0, 2


class Routine:
    """A call of cuBLAS. A batch of `axpy` is a loop."""

    def __init__(self, device: Any, call: Call, tuned: Mapping[str, Any]) -> None:
        self._device, self._call = device, call
        self._library, self._handle, self.details = opened(device)
        if call.precision == "fp16" and call.single not in ("axpy", "gemm"):
            raise Skip(f"cuBLAS has no FP16 {call.single}")
        if call.single in ("gemm", "symm", "syrk") and call.letter in "HDZ":
            self.details["units"] = "matrix"
        self._pointers: list[Any] = []

    def first_call(self, buffers: Mapping[str, Any]) -> Launch:
        call = self._call
        single = call.single if call.letter == "H" else f"{call.single}_v2"
        name = _BATCHED.get(call.routine, single)
        if name == "axpy":
            function, calls = self._library.cublasAxpyEx, self._half_axpys(buffers)
        else:
            function = getattr(self._library, f"cublas{call.letter}{name}")
            count = 1 if call.routine in _BATCHED else call.batch
            calls = [self._arguments(buffers, index) for index in range(count)]
        launch = checked(function, calls, check)
        launch()
        return launch

    def _arguments(self, buffers: Mapping[str, Any], index: int) -> list[Any]:
        call = self._call
        by_name: dict[str, list[Any]] = {
            n: [int(v in _CODED_AS_ONE)] for n, v in call.options.items()
        }
        by_name |= {
            "layout": [],
            "alpha": [call.scalars()],
            "beta": [call.scalars()],
            "n": [call.n],
        }
        for name, array in buffers.items():
            by_name[name] = [self._address(array, name, index), call.stride(name)]
            if call.routine == "gemmstridedbatched":
                by_name[name].append(c_int64(call.size(name)))
            elif call.routine == "gemmbatched":
                by_name[name][0] = self._pointer_array(array, name)
        # cuBLAS is column-major. A row-major problem is the same one with every matrix transposed.
        if call.options["layout"] == "row" and call.single == "gemm":
            pairs = {"a": "b", "b": "a", "transa": "transb", "transb": "transa"}
            by_name |= {name: by_name[other] for name, other in pairs.items()}
        elif call.options["layout"] == "row":
            by_name |= {name: [1 - by_name[name][0]] for name in ("transa", "side", "triangle")}
        return [self._handle, *call.arguments(by_name), *[call.batch] * (call.routine in _BATCHED)]

    def _half_axpys(self, buffers: Mapping[str, Any]) -> list[list[Any]]:
        call, calls = self._call, []
        for index in range(call.batch):
            x, y = ([self._address(buffers[v], v, index), _HALF, call.stride(v)] for v in "xy")
            calls.append(
                [self._handle, call.n, byref(c_float(call.scalar.real)), _FLOAT, *x, *y, _FLOAT]
            )
        return calls

    def _address(self, array: Any, name: str, index: int) -> c_void_p:
        return c_void_p(array.pointer.value + index * self._call.size(name) * array.dtype.itemsize)

    def _pointer_array(self, array: Any, name: str) -> Any:
        each = [self._address(array, name, index).value for index in range(self._call.batch)]
        addresses = np.array(each, np.uint64)
        self._pointers.append(self._device.allocate(addresses, output=False))
        self._device.write(self._pointers[-1], addresses)
        return self._pointers[-1].pointer
