"""GEMM through cuBLAS, called directly. TF32 is off unless it is the precision asked for."""

import functools
from collections.abc import Callable, Mapping
from ctypes import byref, c_double, c_float, c_void_p
from typing import Any

from provenbench.workloads.gemm.launching import Launching
from provenbench.workloads.gemm.route import Shape
from provenbench.workloads.libraries.cublas import check, opened
from provenbench.workloads.libraries.nvidia import require_tf32

# cudaDataType of A and B, that of C, and cublasComputeType_t.
_TYPES = {"fp16": (2, 0, 68), "bf16": (14, 0, 68), "tf32": (0, 0, 77)}
_TRANSPOSED, _AS_IT_IS, _DEFAULT_ALGORITHM = 1, 0, -1


class Product(Launching):
    """cuBLAS's GEMM."""

    def __init__(self, device: Any, shape: Shape, tuned: Mapping[str, Any]) -> None:
        if shape.precision == "tf32":
            require_tf32(int(device.capability))
        self._library, self._handle, self.details = opened(device)
        self._shape = shape
        real = c_double if shape.precision == "fp64" else c_float
        self._scalars = real(1), real(0)
        if shape.precision != "fp32":
            self.details |= {"units": "matrix", "arithmetic": f"matrix-{shape.precision}"}

    def bound(self, a: Any, b: Any, c: Any) -> Callable[[], object]:
        call = self._bound(a.pointer, b.pointer, c.pointer)
        return lambda: (status := call()) and check(status)  # type: ignore[func-returns-value]

    def _bound(self, a: c_void_p, b: c_void_p, c: c_void_p) -> Any:
        """Bind the call. cuBLAS is column-major, so it computes Cᵀ = B·Aᵀ."""
        m, n, k, precision = self._shape.m, self._shape.n, self._shape.k, self._shape.precision
        one, zero = map(byref, self._scalars)
        start = self._handle, _TRANSPOSED, _AS_IT_IS, n, m, k, one
        if precision in ("fp32", "fp64"):
            plain = (
                self._library.cublasSgemm_v2
                if precision == "fp32"
                else self._library.cublasDgemm_v2
            )
            return functools.partial(plain, *start, b, k, a, k, zero, c, n)
        stored, summed, compute = _TYPES[precision]
        operands = b, stored, k, a, stored, k, zero, c, summed, n
        return functools.partial(
            self._library.cublasGemmEx, *start, *operands, compute, _DEFAULT_ALGORITHM
        )
