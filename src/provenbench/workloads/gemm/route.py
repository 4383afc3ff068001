"""A product, the limits of a device, and one way to compute the first on the second."""

from dataclasses import dataclass, replace


@dataclass(frozen=True)
class Shape:
    m: int
    n: int
    k: int
    precision: str

    @property
    def stored_bytes(self) -> int:
        """Of an element of A or B."""
        return {"fp64": 8, "fp16": 2, "bf16": 2}.get(self.precision, 4)

    @property
    def sum_bytes(self) -> int:
        return max(4, self.stored_bytes)

    @property
    def upright(self) -> "Shape":
        """Where N is 1, C is also the one row B·Aᵀ."""
        return replace(self, m=1, n=self.m) if self.n == 1 else self

    def splits(self, depth: int) -> list[int]:
        """The ways to divide K between groups whose scratch stays under the size of A and B."""
        room = (self.m + self.n) * self.k * self.stored_bytes // (self.m * self.n * self.sum_bytes)
        return [2**e for e in range(11) if e == 0 or 2**e <= min(room - 1, self.k // (4 * depth))]


@dataclass(frozen=True)
class Limits:
    is_cpu: bool
    compute_units: int
    group_size: int
    local_bytes: int
    vector_bytes: int
    capability: int = 0
    """NVIDIA's compute capability, such as 90; 0 for other makers."""


@dataclass(frozen=True)
class Route:
    kernel: str
    """Also its file's name."""
    parameters: dict[str, int]
    tiles: int
    group_size: int

    @property
    def settings(self) -> dict[str, object]:
        """As `tune` keeps them."""
        return {"kernel": self.kernel, **self.parameters}

    @property
    def split(self) -> int:
        return self.parameters.get("SPLIT", 1)


def parts(size: int, part: int) -> int:
    return -(-size // part)
