"""Calls the CPU's BLAS through its C interface: numpy's BLAS, or the config's `library`."""

from collections.abc import Sequence
from ctypes import c_int64, c_void_p
from typing import Any

from provenbench.files.digests import path_digest
from provenbench.model.workload import Skip
from provenbench.workloads.libraries import CBLAS_CODES
from provenbench.workloads.libraries.call import BlasCall, Implementation, Launch, Tuned


class Routine(Implementation):
    """A CBLAS call. A batch is a loop, as in CLBlast's benchmark clients."""

    def __init__(self, device: Any, call: BlasCall, tuned: Tuned) -> None:
        if call.precision == "fp16":
            raise Skip("the CPU's BLAS has no FP16")
        self._call, self._function = call, _find(device, call.letter.lower() + call.unbatched)
        # Integers are passed in 64 bits, since a 32-bit build reads just their low half.
        self._settings = call.settings(CBLAS_CODES, c_int64, 1 if call.dtype.kind == "c" else None)
        self._strides = {name: c_int64(call.strides[name]) for name in call.operands}
        self.details = {"calls": call.batch}

    def bind(self, arrays: Sequence[Any]) -> Launch:
        function, arguments, calls = self._function, self._settings, []
        for index in range(self._call.batch):
            for (name, stride), array in zip(self._strides.items(), arrays, strict=True):
                arguments[name] = [c_void_p(array[index].ctypes.data), stride]
            calls.append(self._call.in_order(arguments))

        def launch() -> None:
            for arguments in calls:
                function(*arguments)

        return launch


def _find(device: Any, name: str) -> Any:
    """Find a routine such as `sgemm`. If the library is the config's, name it as the driver."""
    library = device.library("blas")
    if path := device.own_library("blas"):
        device.name_device(None, f"{path.name} sha256:{str(path_digest(path))[:12]}")
    for symbol in (f"cblas_{name}", f"cblas_{name}64_", f"scipy_cblas_{name}64_"):
        if hasattr(library, symbol):
            return getattr(library, symbol)
    raise Skip(f"the CPU's BLAS has no `cblas_{name}`")
