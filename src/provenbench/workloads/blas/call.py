"""One call of a routine, in the terms that every BLAS shares."""

import ctypes
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

Launch = Callable[[], object]

# Each routine's arguments, in the standard's order.
_ARGUMENTS = {
    "axpy": "n alpha x y",
    "gemv": "layout transa n n alpha a x beta y",
    "gemm": "layout transa transb n n n alpha a b beta c",
    "symm": "layout side triangle n n alpha a b beta c",
    "syrk": "layout triangle transa n n alpha a beta c",
}
CBLAS_CODES = {"row": 101, "column": 102, "N": 111, "T": 112, "upper": 121, "lower": 122}
CBLAS_CODES |= {"left": 141, "right": 142}


class _Complex64(ctypes.Structure):
    _fields_ = (("real", ctypes.c_float), ("imag", ctypes.c_float))


class _Complex128(ctypes.Structure):
    _fields_ = (("real", ctypes.c_double), ("imag", ctypes.c_double))


# The standard's letter, and the type of a scalar.
_TYPES: dict[str, tuple[str, Any]] = {
    "fp16": ("H", ctypes.c_uint16),
    "fp32": ("S", ctypes.c_float),
    "fp64": ("D", ctypes.c_double),
    "complex64": ("C", _Complex64),
    "complex128": ("Z", _Complex128),
}


@dataclass(frozen=True)
class Call:
    """A routine with its sizes and options."""

    routine: str
    precision: str
    dtype: np.dtype[Any]
    n: int
    batch: int
    incx: int
    incy: int
    options: dict[str, str]
    """The values of `layout`, `transa`, `transb`, `side` and `triangle`."""

    @property
    def single(self) -> str:
        """The routine that each member of a batch calls: `gemm` for `gemmbatched`."""
        return self.routine[:4]

    @property
    def letter(self) -> str:
        return _TYPES[self.precision][0]

    @property
    def scalar(self) -> complex:
        """The value of both alpha and beta, as in CLBlast's clients."""
        return 2 + 0.5j if self.dtype.kind == "c" else 2

    def scalars(self, count: int = 1) -> Any:
        values = np.full(count, self.scalar, self.dtype)
        return (_TYPES[self.precision][1] * count).from_buffer_copy(values)

    @property
    def by_value(self) -> Any:
        return _TYPES[self.precision][1].from_buffer_copy(self.scalars())

    @property
    def operands(self) -> list[str]:
        """The names of its arrays. The last is updated in place."""
        return [word for word in _ARGUMENTS[self.single].split() if word in "abcxy"]

    def stride(self, operand: str) -> int:
        """Return a vector's increment, or a matrix's leading dimension."""
        return {"x": self.incx, "y": self.incy}.get(operand, self.n)

    def size(self, operand: str) -> int:
        """Count an operand's elements in one member of a batch."""
        return self.n * self.stride(operand)

    def shared_arguments(
        self, codes: Mapping[str, int], scalar: Any, n: Any
    ) -> dict[str, list[Any]]:
        """Return all but the arrays for `arguments`, given a library's forms of the values."""
        options = {name: [codes[value]] for name, value in self.options.items()}
        return options | {"alpha": [scalar], "beta": [scalar], "n": [n]}

    def arguments(self, by_name: Mapping[str, Sequence[Any]]) -> list[Any]:
        """Order a library's arguments. `by_name` has those for each of the standard's names."""
        return [part for word in _ARGUMENTS[self.single].split() for part in by_name[word]]


def checked(function: Any, calls: Sequence[Sequence[Any]], check: Callable[[int], None]) -> Launch:
    """Make a launch that calls `function` with each of `calls`, and checks any bad status."""

    def launch() -> None:
        for arguments in calls:
            if status := function(*arguments):
                check(status)

    return launch
