"""Describes a BLAS call in the standard's terms, and the interface of the code that makes one."""

import ctypes
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from provenbench.model.axes import Value

Launch = Callable[[], object]
Tuned = Mapping[str, Value]
"""A setting that `tune` may try, or has chosen."""
Arguments = dict[str, list[object]]
"""A library's arguments for each of the standard's names, such as an offset and stride for `a`."""

# Each routine's arguments, in the standard's order.
_ORDER = {
    "axpy": "n alpha x y",
    "gemv": "layout transa m n alpha a x beta y",
    "gemm": "layout transa transb m n k alpha a b beta c",
    "symm": "layout side triangle m n alpha a b beta c",
    "syrk": "layout triangle transa n k alpha a beta c",
}


class _Complex64(ctypes.Structure):
    _fields_ = (("real", ctypes.c_float), ("imag", ctypes.c_float))


class _Complex128(ctypes.Structure):
    _fields_ = (("real", ctypes.c_double), ("imag", ctypes.c_double))


# For each precision: the standard's letter, and a scalar's type in numpy and in C.
_TYPES: dict[str, tuple[str, str, Any]] = {
    "fp16": ("H", "float16", ctypes.c_uint16),
    "fp32": ("S", "float32", ctypes.c_float),
    "fp64": ("D", "float64", ctypes.c_double),
    "complex64": ("C", "complex64", _Complex64),
    "complex128": ("Z", "complex128", _Complex128),
}


@dataclass(frozen=True)
class BlasCall:
    routine: str
    precision: str
    sizes: Mapping[str, int]
    """The values of `m`, `n` and `k`."""
    strides: Mapping[str, int]
    """Each vector's increment, and each matrix's leading dimension."""
    options: Mapping[str, str]
    """The values of `layout`, `transa`, `transb`, `side` and `triangle`."""
    alpha: complex
    beta: complex
    batch: int = 1

    @property
    def unbatched(self) -> str:
        """The routine that each member of a batch calls: `gemm` for `gemmbatched`."""
        return self.routine[:4]

    @property
    def letter(self) -> str:
        return _TYPES[self.precision][0]

    @property
    def dtype(self) -> np.dtype[Any]:
        return np.dtype(_TYPES[self.precision][1])

    @property
    def operands(self) -> list[str]:
        """The names of the routine's arrays. The last array is updated in place."""
        return [name for name in _ORDER[self.unbatched].split() if name in "abcxy"]

    def elements(self, operand: str) -> int:
        """Count an operand's elements in one member of a batch. Batched matrices are square."""
        return self.sizes["n"] * self.strides[operand]

    def settings(
        self, codes: Mapping[str, int], integer: Callable[[int], object], scalars: int | None
    ) -> Arguments:
        """Return every argument except the arrays, in a library's `codes` and `integer` type.

        Alpha and beta are passed as arrays of `scalars` copies, or by value if that is None.
        """
        arguments: Arguments = {name: [codes[value]] for name, value in self.options.items()}
        arguments |= {name: [integer(size)] for name, size in self.sizes.items()}
        scalar_type = _TYPES[self.precision][2]
        for name, value in ("alpha", self.alpha), ("beta", self.beta):
            c_type = scalar_type * scalars if scalars else scalar_type
            arguments[name] = [c_type.from_buffer_copy(np.full(scalars or 1, value, self.dtype))]
        return arguments

    def in_order(self, arguments: Arguments) -> list[object]:
        """Flatten a library's arguments into the standard's order."""
        return [part for name in _ORDER[self.unbatched].split() for part in arguments[name]]


class Implementation:
    """A routine that is bound to its arrays in the first call, and afterwards only launched."""

    details: Mapping[str, object] = {}
    _launch: Launch | None = None

    @classmethod
    def candidates(cls, device: Any, problem: Any) -> Iterable[Tuned]:
        """List the settings that `tune` may try."""
        return ()

    def allocate(self) -> None:
        """Allocate scratch buffers."""

    def bind(self, arrays: Sequence[Any]) -> Launch:
        """Return a function that launches the routine on these arrays, until the next `bind`."""
        raise NotImplementedError

    def record(self, arrays: Sequence[Any]) -> Launch:
        """Return a function for a single launch, with its commands recorded if the API can."""
        return self.bind(arrays)

    def launch_first(self, launch: Launch) -> None:
        """Make the first launch. The harness never times it, so a library can be traced here."""
        launch()

    def first_call(self, arrays: Sequence[Any]) -> Launch:
        """Allocate, bind and launch. Return the function that makes the later launches."""
        self.allocate()
        launch = self.bind(arrays)
        self.launch_first(launch)
        return launch

    def __call__(self, *arrays: Any) -> None:
        if self._launch:  # the harness passes the same arrays to every call
            self._launch()
        else:
            self._launch = self.first_call(arrays)


def checked(function: Any, calls: list[list[object]], check: Callable[[int], None]) -> Launch:
    """Return a launch that calls `function` with each of `calls`, and checks any bad status."""

    def launch() -> None:
        for arguments in calls:
            if status := function(*arguments):
                check(status)

    return launch
