"""The types that describe a product, a device's limits, and a route (a kernel's settings)."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

from provenbench.workloads.libraries.call import BlasCall, Tuned


@dataclass(frozen=True)
class Shape:
    m: int
    n: int
    k: int
    precision: str

    @property
    def stored_bytes(self) -> int:
        """The size of an element of A or B."""
        return {"fp64": 8, "fp16": 2, "bf16": 2}.get(self.precision, 4)

    @property
    def row_bytes(self) -> int:
        return self.k * self.stored_bytes

    @property
    def sum_bytes(self) -> int:
        """The size of an element of C, and of an accumulator."""
        return max(4, self.stored_bytes)

    @property
    def matrix_bytes(self) -> list[int]:
        """The sizes of A, B and C."""
        return [self.m * self.row_bytes, self.n * self.row_bytes, self.m * self.n * self.sum_bytes]

    @property
    def call(self) -> BlasCall:
        """The product as a call of a BLAS library, in FP32 or FP64."""
        sizes = {"m": self.m, "n": self.n, "k": self.k}
        strides = {"a": self.k, "b": self.k, "c": self.n}
        options = {"layout": "row", "transa": "N", "transb": "T"}
        return BlasCall("gemm", self.precision, sizes, strides, options, alpha=1, beta=0)

    @property
    def precision_macro(self) -> dict[str, int]:
        return {f"PRECISION_{self.precision.upper()}": 1}

    @property
    def as_row(self) -> "Shape":
        """The product with A and B swapped if N is 1, since a column C is also the row B·Aᵀ."""
        return replace(self, m=1, n=self.m) if self.n == 1 else self

    def tiles(self, rows: int, columns: int) -> int:
        return ceil_div(self.m, rows) * ceil_div(self.n, columns)

    def splits(self, depth: int) -> list[int]:
        """List the split-K factors whose partial sums take less memory than A and B."""
        room = (self.m + self.n) * self.row_bytes // (self.m * self.n * self.sum_bytes)
        return [2**e for e in range(11) if e == 0 or 2**e <= min(room - 1, self.k // (4 * depth))]


@dataclass(frozen=True)
class Limits:
    """The properties of an OpenCL device that decide the route."""

    is_cpu: bool
    compute_units: int
    group_size: int
    local_bytes: int
    vector_bytes: int
    capability: int = 0
    """NVIDIA's compute capability, such as 90. It is 0 for other vendors."""
    builds_hopper: bool = False
    """Whether the card is a Hopper whose driver has not refused the kernel `gpu-hopper`."""


@dataclass(frozen=True)
class Route:
    """A kernel with its parameters and launch sizes."""

    kernel: str
    """The kernel's name, which also names its file."""
    parameters: dict[str, int]
    tiles: int
    group_size: int

    @property
    def settings(self) -> Tuned:
        """The route in the form that `tune` stores."""
        return {"kernel": self.kernel, **self.parameters}

    @property
    def split(self) -> int:
        return self.parameters.get("SPLIT", 1)

    def details(self, name: str, precision: str, fp32_parts: str = "") -> dict[str, object]:
        """Return the row's details, with a route name such as `gpu-matrix-3xtf32-split-k`.

        `fp32_parts` is the narrower format into which the kernel splits FP32 for the tensor cores.
        The detail `arithmetic` names the probe that measures the ceiling, where the precision alone
        does not tell.
        """
        units: dict[str, object] = {}
        if self.kernel.endswith(("matrix", "hopper")):
            units = {"units": "matrix", "arithmetic": f"matrix-{precision}"}
            if precision == "fp32":
                name += f"-3x{fp32_parts}"
                units |= {"arithmetic": f"matrix-{fp32_parts}", "products": 3}
        elif precision in ("fp16", "bf16"):
            units = {"arithmetic": "fp32"}
        if self.split > 1:
            name += "-split-k"
        return {"route": name} | units


def select(routes: Iterable[Route], tuned: Tuned) -> Route | None:
    """Return the tuned route, or the first route if nothing is tuned."""
    return next((route for route in routes if not tuned or route.settings == tuned), None)


def cheapest(costed: list[tuple[float, Route]]) -> list[Route]:
    """Sort routes by their estimated cost, and keep those that cost under twice the lowest."""
    costed = sorted(costed, key=lambda pair: pair[0])
    return [route for cost, route in costed if cost < 2 * costed[0][0]]


def ceil_div(size: int, part: int) -> int:
    return -(-size // part)
