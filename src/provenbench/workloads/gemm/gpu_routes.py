"""The routes for GPUs. Each function gives the default first, then the others worth trying."""

import itertools
import math
from collections.abc import Iterator, Sequence

from provenbench.workloads.gemm.route import Limits, Route, Shape, ceil_div, cheapest

_MATRIX_NAMES = ("TILE_M", "TILE_N", "WARPS_M", "WARPS_N", "WARPS_K", "STEPS", "STAGES")
_MATRIX_TILES = [
    (128, 64, 2, 2, 1, 2, 2),
    (64, 96, 1, 2, 2, 1, 2),
    (64, 64, 1, 2, 2, 1, 3),
    (64, 32, 2, 1, 2, 1, 3),
    (32, 32, 1, 1, 4, 1, 2),
    (16, 32, 1, 1, 4, 1, 3),
    (16, 16, 1, 2, 2, 1, 2),
]
# With one product in place of three, a tile must do more for each byte that it loads.
_ONE_PRODUCT_TILES = [(128, 128, 2, 2, 1, 1, 3), *_MATRIX_TILES]
# Rows that start anywhere are copied four bytes at a time, which takes more threads.
_UNALIGNED_TILES = [
    (128, 64, 2, 2, 1, 2, 2),
    (128, 96, 2, 2, 1, 1, 3),
    (64, 64, 2, 2, 1, 1, 4),
    (64, 32, 2, 2, 2, 1, 3),
    *_MATRIX_TILES[4:],
]

_PLAIN_NAMES = ("TILE_M", "TILE_N", "ITEM_M", "ITEM_N", "DEPTH")
_PLAIN_TILES = [
    (128, 128, 8, 8, 8),
    (128, 64, 8, 4, 16),
    (64, 64, 4, 4, 16),
    (32, 64, 4, 4, 32),
    (32, 32, 4, 4, 32),
    (16, 16, 4, 4, 16),
]


def has_matrix_units(precision: str, limits: Limits) -> bool:
    """Say whether NVIDIA's matrix units are worth using at this precision.

    Only data-centre cards have fast ones for FP64. On the others TF32 is no faster than FP32, so
    emulating FP32 by three TF32 products would not pay.
    """
    if precision in ("fp32", "fp64"):
        return limits.capability in (80, 90, 100)
    return limits.capability >= 80


def matrix_tiles(shape: Shape, limits: Limits) -> Iterator[Route]:
    for tiles in (_usual_tiles(shape), _UNALIGNED_TILES + _ONE_PRODUCT_TILES):
        yield from cheapest(list(_costed_matrix_tiles(shape, limits, tiles)))


def matrix_time_ps(shape: Shape, limits: Limits) -> float:
    """Estimate the time of the first of `matrix_tiles` on an H200, with its launch and stores."""
    costs = (cost for cost, _ in _costed_matrix_tiles(shape, limits, _usual_tiles(shape)))
    narrow = 0.2 if _grain(shape) >= 4 else 0.45
    scale = {"fp32": 0.95, "fp64": 0.7, "tf32": 0.35}.get(shape.precision, narrow)
    return 3e6 + shape.m * shape.n + scale * min(costs, default=math.inf)


def _grain(shape: Shape) -> int:
    """Return the bytes in the largest copy that every row's start allows."""
    return math.gcd(16, shape.k * shape.stored_bytes)


def _usual_tiles(shape: Shape) -> Sequence[tuple[int, ...]]:
    if _grain(shape) < 16:
        return _UNALIGNED_TILES
    return _MATRIX_TILES if shape.precision in ("fp32", "fp64") else _ONE_PRODUCT_TILES


def _costed_matrix_tiles(
    shape: Shape, limits: Limits, tiles: Sequence[tuple[int, ...]]
) -> Iterator[tuple[float, Route]]:
    grain = _grain(shape)
    edge = (80 if grain == 16 else 150) * (1 if shape.precision == "fp32" else 3)
    for tile in tiles:
        tile_m, tile_n, warps_m, warps_n, warps_k, steps, stages = tile
        row_bytes, items = 64 * warps_k * steps, 32 * warps_m * warps_n * warps_k
        handover = (warps_k - 1) * tile_m * tile_n * shape.sum_bytes
        local_bytes = max(stages * (tile_m + tile_n) * row_bytes, handover)
        if items > limits.group_size or local_bytes > limits.local_bytes:
            continue
        depth = row_bytes // shape.stored_bytes
        for split in shape.splits(depth):
            parameters = dict(zip(_MATRIX_NAMES, tile, strict=True))
            parameters |= {"SPLIT": split, "GRAIN": grain, "CAPABILITY": limits.capability}
            route = Route("gpu-matrix", parameters, shape.tiles(tile_m, tile_n), items)
            yield _cost(shape, limits, route, depth, edge), route


def plain_tiles(shape: Shape, limits: Limits) -> Iterator[Route]:
    costed = []
    for tile in _PLAIN_TILES:
        tile_m, tile_n, item_m, item_n, depth = tile
        items = (tile_m // item_m) * (tile_n // item_n)
        local_bytes = 2 * depth * (tile_m + tile_n + 8) * shape.sum_bytes
        spills = item_m * item_n * shape.sum_bytes > 256
        if items > limits.group_size or local_bytes > limits.local_bytes or spills:
            continue
        for split in shape.splits(depth):
            parameters = dict(zip(_PLAIN_NAMES, tile, strict=True))
            parameters |= {"SPLIT": split, "ALIGNED": int(shape.k % 4 == shape.n % 4 == 0)}
            route = Route("gpu-tile", parameters, shape.tiles(tile_m, tile_n), items)
            costed.append((_cost(shape, limits, route, depth, 150), route))
    yield from cheapest(costed)


def _cost(shape: Shape, limits: Limits, route: Route, depth: int, edge: int) -> float:
    """Estimate a route's time in picoseconds, as fitted to 36 tiles on 27 shapes on an H200.

    The busiest compute unit does `waves` tiles. Each step along K costs a tile's area in
    arithmetic and its edges in loads, and too few warps cannot hide the waits.
    """
    tile_m, tile_n = route.parameters["TILE_M"], route.parameters["TILE_N"]
    waves = ceil_div(route.tiles * route.split, limits.compute_units)
    steps = (ceil_div(shape.k, depth * route.split) + 0.5) * depth
    starved = 1 + 1.4 / (waves * route.group_size / 32)
    adding_up = 3e6 + 4 * route.split * shape.m * shape.n if route.split > 1 else 0
    return waves * steps * (3 * tile_m * tile_n + edge * (tile_m + tile_n)) * starved + adding_up


def gemvs(shape: Shape, limits: Limits) -> Iterator[Route]:
    n, k = shape.n, shape.k
    # Enough threads in flight to fill the memory's pipeline, each with a few loads to make.
    wanted = 1024 * limits.compute_units
    for rows, widest in itertools.product((2, 1, 4), (64, 128, 256, 32)):
        items, count = 1, ceil_div(n, rows)
        while 2 * items <= min(widest, limits.group_size) and 8 * items <= k:
            items *= 2
        splits = shape.splits(16 * items)
        split = next((s for s in splits if 2 * count * items * s >= wanted), splits[-1])
        parameters = {"ITEMS": items, "ROWS": rows, "SPLIT": split, "ALIGNED": int(k % 4 == 0)}
        yield Route("gpu-gemv", parameters, count, items)
