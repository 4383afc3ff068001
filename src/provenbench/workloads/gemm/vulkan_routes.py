"""The routes for Vulkan adapters: the default first, then the others worth trying."""

from collections.abc import Iterator, Mapping
from typing import Any

from provenbench.workloads.gemm.route import Route, Shape, parts

_TILE_NAMES = ("TILE_M", "TILE_N", "ITEM_M", "ITEM_N", "DEPTH")
_TILES = [(128, 128, 8, 8, 8), (64, 64, 4, 4, 16), (32, 32, 4, 4, 32), (16, 32, 1, 4, 32)]
_MATRIX_NAMES = ("FRAGMENTS_M", "FRAGMENTS_N", "WARPS_M", "WARPS_N")
_MATRIX_TILES = [(4, 4, 2, 2), (4, 2, 2, 2), (2, 2, 2, 2), (2, 1, 2, 2), (1, 1, 2, 2)]
_ENOUGH_GROUPS = 120  # Vulkan does not say how many compute units there are


def routes(shape: Shape, adapter: Mapping[str, Any]) -> Iterator[Route]:
    """`adapter` has `matrix_sides` only where the device was opened with that feature."""
    if shape.m == 1:
        for items in (8, 64) if adapter["type"] == "cpu" else (128, 64, 256):
            yield Route("gemv", {"ITEMS": items}, shape.n, items)
        return
    matrix, plain = _matrix_tiles(shape, adapter), _plain_tiles(shape, adapter)
    # Packing costs a launch, and a CPU's matrices are emulated.
    pays = adapter["type"] != "cpu" and min(shape.m, shape.n, shape.k) >= 96
    yield from matrix + plain if pays else plain + matrix


def _filling(found: list[Route]) -> list[Route]:
    """From the largest tile that fills the device."""
    return sorted(found, key=lambda route: -min(route.tiles * route.split, _ENOUGH_GROUPS))


def _plain_tiles(shape: Shape, adapter: Mapping[str, Any]) -> list[Route]:
    found = []
    for tile in _TILES:
        tile_m, tile_n, item_m, item_n, depth = tile
        count, splits = parts(shape.m, tile_m) * parts(shape.n, tile_n), shape.splits(4 * depth)
        split = next((s for s in splits if count * s >= _ENOUGH_GROUPS), splits[-1])
        parameters = dict(zip(_TILE_NAMES, tile, strict=True)) | {"SPLIT": split}
        found.append(Route("tile", parameters, count, tile_m // item_m * tile_n // item_n))
    return _filling(found)


def _matrix_tiles(shape: Shape, adapter: Mapping[str, Any]) -> list[Route]:
    sides = {8, 16} & set(adapter["matrix_sides"])
    if not sides or shape.precision not in ("fp32", "fp16"):
        return []
    found, side, lanes = [], max(sides), adapter["subgroup_size"]
    for tile in _MATRIX_TILES:
        count = parts(shape.m, side * tile[0] * tile[2]) * parts(shape.n, side * tile[1] * tile[3])
        parameters = dict(zip(_MATRIX_NAMES, tile, strict=True)) | {"SIDE": side, "LANES": lanes}
        found.append(Route("matrix", parameters, count, lanes * tile[2] * tile[3]))
    return _filling(found)
