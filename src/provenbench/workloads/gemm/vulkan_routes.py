"""The routes for Vulkan adapters: the default first, then the others worth trying."""

from collections.abc import Iterator, Mapping
from typing import Any

from provenbench.workloads.gemm.route import Route, Shape, ceil_div, cheapest

_TILE_NAMES = ("TILE_M", "TILE_N", "ITEM_M", "ITEM_N", "DEPTH")
# Each with its cost for one multiplication in one compute unit, in picoseconds on an H200.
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


def routes(shape: Shape, adapter: Mapping[str, Any]) -> Iterator[Route]:
    """Yield the routes. `adapter` has `matrix_sides` only if that feature was enabled."""
    if shape.m == 1:
        for items in (8, 64) if adapter["type"] == "cpu" else (128, 64, 256):
            yield Route("gemv", {"ITEMS": items}, shape.n, items)
        return
    matrix, plain = _matrix_tiles(shape, adapter), _plain_tiles(shape, adapter)
    # Packing costs a launch, and a CPU's matrices are emulated.
    pays = adapter["type"] != "cpu" and min(shape.m, shape.n, shape.k) >= 96
    yield from matrix + plain if pays else plain + matrix


def _splits(shape: Shape, depth: int) -> list[int]:
    """List the ways to divide K into parts a few slabs deep, within 64 MiB of partial sums."""
    most = min(shape.k // (4 * depth), 2**24 // (shape.m * shape.n))
    return [2**power for power in range(11) if 2**power <= max(1, most)]


def _plain_tiles(shape: Shape, adapter: Mapping[str, Any]) -> list[Route]:
    costed, units = [], _UNITS if adapter["type"] != "cpu" else 4
    for tile, cost_ps in _TILES.items():
        tile_m, tile_n, item_m, item_n, depth = tile
        count = shape.tiles(tile_m, tile_n)
        items = tile_m // item_m * tile_n // item_n
        fits = 8 * depth * (tile_m + tile_n + 8) <= adapter["local_bytes"]
        for split in _splits(shape, depth) if fits else ():
            waves = ceil_div(count * split, units)
            cost = max(waves, 1.25) * tile_m * tile_n * (shape.k / split + 40) * cost_ps
            cost += 3e6 + 2 * split * shape.m * shape.n if split > 1 else 0
            parameters = dict(zip(_TILE_NAMES, tile, strict=True)) | {"SPLIT": split}
            costed.append((cost, Route("tile", parameters, count, items)))
    small = Route("small", {}, shape.tiles(8, 32), 128)
    is_small = shape.k <= 64 and small.tiles <= 4 * _UNITS
    return [small, *cheapest(costed)] if is_small else cheapest(costed)


def _matrix_tiles(shape: Shape, adapter: Mapping[str, Any]) -> list[Route]:
    sides = {8, 16} & set(adapter["matrix_sides"])
    if not sides or shape.precision != "fp16":
        return []
    found, side, lanes = [], max(sides), adapter["subgroup_size"]
    for tile in _MATRIX_TILES:
        count = shape.tiles(side * tile[0] * tile[2], side * tile[1] * tile[3])
        parameters = dict(zip(_MATRIX_NAMES, tile, strict=True)) | {"SIDE": side, "LANES": lanes}
        found.append(Route("matrix", parameters, count, lanes * tile[2] * tile[3]))
    return sorted(found, key=lambda route: -min(route.tiles, 500))  # largest that fills the GPU
