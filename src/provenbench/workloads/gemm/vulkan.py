"""The built-in GEMM in WGSL, and its routes. The timed call includes packing and all launches."""

import functools
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from provenbench.model.workload import Skip
from provenbench.worker.backends.wgsl import folded
from provenbench.workloads.gemm.route import Route, Shape, ceil_div, cheapest, select
from provenbench.workloads.libraries.call import Implementation, Launch, Tuned

_FORMATS = {"fp32": 0, "fp16": 1, "bf16": 2}
_FOLDER = Path(__file__).parent

_TILE_NAMES = ("TILE_M", "TILE_N", "ITEM_M", "ITEM_N", "DEPTH")
# Each tile's cost of one multiplication in one compute unit, in picoseconds on an H200.
_TILES = {
    (128, 128, 8, 8, 16): 7.1,
    (128, 64, 8, 8, 8): 7.4,
    (64, 64, 8, 4, 16): 8.7,
    (32, 64, 4, 4, 32): 12,
    (32, 32, 4, 4, 32): 14,
}
_MATRIX_NAMES = ("FRAGMENTS_M", "FRAGMENTS_N", "WARPS_M", "WARPS_N")
_MATRIX_TILES = [(4, 2, 2, 2), (2, 2, 2, 2), (2, 1, 2, 2), (1, 1, 2, 2), (4, 4, 2, 2)]
_UNITS = 132  # an H200's compute units: Vulkan does not report the number


class Product(Implementation):
    """The WGSL kernel, on the tuned route or else on the default route."""

    @classmethod
    def candidates(cls, device: Any, problem: Shape) -> Iterator[Tuned]:
        return (route.settings for route in _routes(device, problem))

    def __init__(self, device: Any, shape: Shape, tuned: Tuned) -> None:
        if shape.precision not in _FORMATS:
            raise Skip(f"the Vulkan product has no {shape.precision.upper()} form")
        if not (route := select(_routes(device, shape), tuned)):
            raise Skip("the tuned route does not fit this adapter; tune again")
        self._device, self._route, self._swapped = device, route, shape.as_row != shape
        shape = self._shape = shape.as_row
        constants = {"M": shape.m, "N": shape.n, "K": shape.k, "FORM": _FORMATS[shape.precision]}
        constants |= route.parameters | {"GROUPS": route.tiles * route.split}
        self._scratch_bytes = [4 * route.split * shape.m * shape.n] if route.split > 1 else []
        name = f"vulkan-{route.kernel}"
        text = (_FOLDER / f"{name}.wgsl").read_text("utf-8")
        if route.kernel == "matrix":
            constants |= self._packing()
            self._pack = self._build((_FOLDER / "vulkan-pack.wgsl").read_text("utf-8"), constants)
        device.check_buffers([*self._scratch_bytes, 0])
        self._program = self._build(_unrolled(text, route.parameters), constants)
        self.details = route.details(name, shape.precision)

    def _build(self, text: str, constants: Mapping[str, int]) -> Any:
        # Rows that start at a multiple of four elements are read as vectors.
        aligned = self._shape.k % 4 == 0
        form = "aligned" if aligned and self._shape.precision == "fp32" else "any"
        loads = (_FOLDER / f"vulkan-loads-{form}.wgsl").read_text("utf-8")
        unsigned = {name: f"{value}u" for name, value in constants.items()}
        return self._device.build(text.replace("// LOADS", loads), unsigned, checked=False)

    def _packing(self) -> dict[str, int]:
        """Size the scratch buffer for the packed operands, and return the packer's constants."""
        shape, parameters = self._shape, self._route.parameters
        tile_m = parameters["SIDE"] * parameters["FRAGMENTS_M"] * parameters["WARPS_M"]
        tile_n = parameters["SIDE"] * parameters["FRAGMENTS_N"] * parameters["WARPS_N"]
        rows = ceil_div(shape.m, tile_m) * tile_m, ceil_div(shape.n, tile_n) * tile_n
        steps, self._rows = ceil_div(shape.k, parameters["SIDE"]), sum(rows)
        self._scratch_bytes = [2 * self._rows * steps * parameters["SIDE"]]
        return {"ROWS_A": rows[0], "ROWS_B": rows[1], "STEPS": steps}

    def allocate(self) -> None:
        self._scratch = list(map(self._device.empty, self._scratch_bytes))

    def bind(self, arrays: Sequence[Any]) -> Launch:
        return functools.partial(self._device.launch, *self._kernels(*arrays))

    def record(self, arrays: Sequence[Any]) -> Any:
        return self._device.recorded(*self._kernels(*arrays))

    def _kernels(self, a: Any, b: Any, c: Any) -> list[Any]:
        route, program, scratch = self._route, self._program, self._scratch
        a, b, groups = *((b, a) if self._swapped else (a, b)), folded(route.tiles * route.split)
        if route.kernel == "matrix":
            pack = self._pack.kernel("pack", folded(self._rows // 8), a, b, *scratch)
            return [pack, program.kernel("gemm", groups, *scratch, c)]
        if route.split == 1:
            return [program.kernel("gemm", groups, a, b, c)]
        add_up = program.kernel("add_up", folded(ceil_div(c.size, 64)), None, None, *scratch, c)
        return [program.kernel("gemm", groups, a, b, *scratch), add_up]


def _unrolled(text: str, parameters: Mapping[str, int]) -> str:
    """Expand a kernel's templates, since WGSL cannot unroll or index cooperative matrices.

    A line with $i, $j or $e is repeated for each fragment or element. A run of lines with $k is
    repeated for each step along K.
    """
    counts = {"$e": 4, "$k": parameters.get("DEPTH", 0)}
    for name, side in ("$i", "M"), ("$j", "N"):
        counts[name] = parameters.get(f"FRAGMENTS_{side}") or parameters.get(f"ITEM_{side}", 0) // 4

    def repeated(match: re.Match[str], name: str) -> str:
        return "".join(match[0].replace(name, str(index)) for index in range(counts[name]))

    text = re.sub(r"(?m)(^.*\$k.*\n)+", functools.partial(repeated, name="$k"), text)
    for name in ("$j", "$e", "$i"):
        text = re.sub(rf"(?m)^.*\{name}.*\n", functools.partial(repeated, name=name), text)
    return text.replace("$SIDE", str(parameters.get("SIDE")))


def _routes(device: Any, shape: Shape) -> Iterator[Route]:
    """Yield the default route, then the others that `tune` may try."""
    shape, is_cpu = shape.as_row, device.info["type"] == "cpu"
    if shape.m == 1:
        for items in (8, 64) if is_cpu else (128, 64, 256):
            yield Route("gemv", {"ITEMS": items}, shape.n, items)
        return
    matrix, plain = _matrix_tiles(shape, device), _plain_tiles(shape, device)
    # Packing costs an extra launch, and a CPU only emulates cooperative matrices.
    prefers_matrix = not is_cpu and min(shape.m, shape.n, shape.k) >= 96
    yield from matrix + plain if prefers_matrix else plain + matrix


def _splits(shape: Shape, depth: int) -> list[int]:
    """List the split-K factors that leave each part a few slabs, within 64 MiB of partial sums."""
    max_split = min(shape.k // (4 * depth), 2**24 // (shape.m * shape.n))
    return [2**power for power in range(11) if 2**power <= max(1, max_split)]


def _plain_tiles(shape: Shape, device: Any) -> list[Route]:
    costed, units = [], _UNITS if device.info["type"] != "cpu" else 4
    local_bytes = device.gpu.limits["max-compute-workgroup-storage-size"]
    for tile, cost_ps in _TILES.items():
        tile_m, tile_n, item_m, item_n, depth = tile
        count = shape.tiles(tile_m, tile_n)
        items = tile_m // item_m * tile_n // item_n
        fits = 8 * depth * (tile_m + tile_n + 8) <= local_bytes
        for split in _splits(shape, depth) if fits else ():
            waves = ceil_div(count * split, units)
            cost = max(waves, 1.25) * tile_m * tile_n * (shape.k / split + 40) * cost_ps
            cost += 3e6 + 2 * split * shape.m * shape.n if split > 1 else 0
            parameters = dict(zip(_TILE_NAMES, tile, strict=True)) | {"SPLIT": split}
            costed.append((cost, Route("tile", parameters, count, items)))
    small = Route("small", {}, shape.tiles(8, 32), 128)
    is_small = shape.k <= 64 and small.tiles <= 4 * _UNITS
    return [small, *cheapest(costed)] if is_small else cheapest(costed)


def _matrix_tiles(shape: Shape, device: Any) -> list[Route]:
    is_enabled = {"cooperative-matrix", "shader-f16"} <= device.features
    sides = {8, 16} & set(device.info["matrix_sides"] if is_enabled else ())
    if not sides or shape.precision != "fp16":
        return []
    routes, side, lanes = [], max(sides), device.info["subgroup_size"]
    for tile in _MATRIX_TILES:
        count = shape.tiles(side * tile[0] * tile[2], side * tile[1] * tile[3])
        parameters = dict(zip(_MATRIX_NAMES, tile, strict=True)) | {"SIDE": side, "LANES": lanes}
        routes.append(Route("matrix", parameters, count, lanes * tile[2] * tile[3]))
    return sorted(routes, key=lambda route: -min(route.tiles, 500))  # largest that fills the GPU
