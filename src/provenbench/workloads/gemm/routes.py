"""Chooses the built-in OpenCL kernel and its parameters from the shape and the device's limits.

Each function that lists routes gives the default first, then the others that `tune` may try.
"""

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from provenbench.workloads.gemm.route import Limits, Route, Shape, ceil_div, cheapest

# A CPU block's overheads, counted in multiply-adds: for each element of B that it packs, for each
# element of A that it copies, and for starting.
_PACK_COST, _COPY_COST, _START_COST = 24, 12, 100_000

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
# Precisions that need one tensor-core product instead of FP32's three are limited by loads sooner,
# so they also try a larger tile.
_ONE_PRODUCT_TILES = [(128, 128, 2, 2, 1, 1, 3), *_MATRIX_TILES]
# Unaligned rows are copied four bytes at a time, which takes more threads.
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

_ROW_BYTES, _LOCAL_BYTES, _MAX_STAGES = 128, 224 * 1024, 8
# On Hopper, a thread has registers for 128 FP32 accumulators. FP64 and split FP32 need two
# registers for each.
_HOPPER_NARROW_TILES = [(128, 128), (128, 96), (128, 64), (64, 128), (64, 64), (64, 32)]
_HOPPER_WIDE_TILES = [(128, 256), (128, 192), *_HOPPER_NARROW_TILES]


def routes(shape: Shape, limits: Limits) -> Iterator[Route]:
    if limits.is_cpu:
        yield from (_cpu_gemvs if shape.m == 1 else _cpu_tiles)(shape, limits)
    elif shape.m == 1:
        yield from _gpu_gemvs(shape, limits)
    else:
        if has_matrix_units(shape.precision, limits):
            yield from _on_matrix_units(shape, limits)
        if shape.precision != "tf32":
            yield from _plain_tiles(shape, limits)


def _on_matrix_units(shape: Shape, limits: Limits) -> list[Route]:
    """List the tensor-core routes, with Hopper's first if they are estimated to be faster."""
    mma_routes = list(_matrix_tiles(shape, limits))
    if not limits.builds_hopper:
        return mma_routes
    costed = hopper_routes(shape, limits)
    # The estimate ignores memory bandwidth, which limits a thin product.
    is_thin = min(shape.m, shape.n) < 64
    if not is_thin and min(ps for ps, _ in costed) < _matrix_time_ps(shape, limits):
        return cheapest(costed) + mma_routes
    return mma_routes + cheapest(costed)


def _cpu_tiles(shape: Shape, limits: Limits) -> Iterator[Route]:
    m, n, k = shape.m, shape.n, shape.k
    lanes = limits.vector_bytes // shape.sum_bytes
    # 6×2 accumulators, two vectors of B and one vector of A fill 16 registers. AVX-512 has twice as
    # many registers, and its CPUs have a larger L2.
    if limits.vector_bytes == 64:
        choices = itertools.product(((6, 4), (8, 3), (12, 2)), (768, 384, 256), (512, 256, 768))
    else:
        choices = itertools.product(((6, 2), (4, 3)), (256, 128, 512), (256, 128, 384))
    for (max_rows, max_vectors), max_depth, block_kib in choices:
        vectors = min(max_vectors, ceil_div(n, lanes))
        rows = _even_part(m, min(12, max_rows * max_vectors // vectors))
        columns = vectors * lanes
        depth = ceil_div(_even_part(k, max_depth), lanes) * lanes
        widest = max(1, block_kib * 1024 // (depth * shape.sum_bytes * columns))
        block_m, block_n = _cpu_block(shape, limits.compute_units, rows, columns, widest)
        parameters = {"LANES": lanes, "ROWS": rows, "VECTORS": vectors, "DEPTH": depth}
        parameters |= {"LAST_VECTORS": (n - 1) % columns // lanes + 1}
        parameters |= {"BLOCK_M": block_m, "BLOCK_N": block_n}
        yield Route("cpu-tile", parameters, shape.tiles(block_m, block_n), 1)


def _even_part(size: int, limit: int) -> int:
    """Divide `size` into the fewest equal parts of at most `limit`, and return a part's size."""
    return ceil_div(size, ceil_div(size, limit))


def _cpu_block(shape: Shape, units: int, rows: int, columns: int, widest: int) -> tuple[int, int]:
    """Choose the block size estimated to finish first, at most `widest` tiles across."""

    def cost(block: tuple[int, int]) -> float:
        height, width = min(block[0], shape.m), min(block[1], shape.n)
        step_cost = height * width + _PACK_COST * width + _COPY_COST * height
        block_cost = step_cost * shape.k + _START_COST
        # Threads differ in speed, so the slowest finishes a fraction of a block later.
        return block_cost * (ceil_div(shape.tiles(*block), units) + 0.25)

    blocks = []
    all_across = ceil_div(shape.n, columns)
    for width in sorted({_even_part(all_across, limit) for limit in range(1, widest + 1)}):
        # The fewest cuts of M that give every thread the same number of blocks.
        down = units // math.gcd(units, ceil_div(all_across, width))
        heights = (ceil_div(shape.m, rows * cuts) for cuts in (1, down, 2 * down, 4 * down))
        blocks += [(height * rows, width * columns) for height in heights]
    return min(blocks, key=cost)


def _cpu_gemvs(shape: Shape, limits: Limits) -> Iterator[Route]:
    lanes = limits.vector_bytes // shape.sum_bytes
    for rows, shares in itertools.product((4, 8, 2), (4, 1, 16)):
        block = rows * ceil_div(shape.n, rows * shares * limits.compute_units)
        parameters = {"LANES": lanes, "ROWS": rows, "BLOCK_N": block}
        yield Route("cpu-gemv", parameters, ceil_div(shape.n, block), 1)


def has_matrix_units(precision: str, limits: Limits) -> bool:
    """Tell whether NVIDIA's tensor cores are worth using at this precision.

    Only data-centre cards have fast FP64 tensor cores. On the other cards TF32 is no faster than
    FP32, so emulating FP32 with three TF32 products would not pay.
    """
    if precision in ("fp32", "fp64"):
        return limits.capability in (80, 90, 100)
    return limits.capability >= 80


def _matrix_tiles(shape: Shape, limits: Limits) -> Iterator[Route]:
    for tiles in (_usual_tiles(shape), _UNALIGNED_TILES + _ONE_PRODUCT_TILES):
        yield from cheapest(list(_costed_matrix_tiles(shape, limits, tiles)))


def _matrix_time_ps(shape: Shape, limits: Limits) -> float:
    """Estimate the best `gpu-matrix` route's time on an H200, with its launch and stores."""
    costs = (cost for cost, _ in _costed_matrix_tiles(shape, limits, _usual_tiles(shape)))
    narrow = 0.2 if _copy_bytes(shape) >= 4 else 0.45
    scale = {"fp32": 0.95, "fp64": 0.7, "tf32": 0.35}.get(shape.precision, narrow)
    return 3e6 + shape.m * shape.n + scale * min(costs, default=math.inf)


def _copy_bytes(shape: Shape) -> int:
    """Return the size of the largest asynchronous copy that the rows' alignment allows."""
    return math.gcd(16, shape.row_bytes)


def _usual_tiles(shape: Shape) -> Sequence[tuple[int, ...]]:
    if _copy_bytes(shape) < 16:
        return _UNALIGNED_TILES
    return _MATRIX_TILES if shape.precision in ("fp32", "fp64") else _ONE_PRODUCT_TILES


def _costed_matrix_tiles(
    shape: Shape, limits: Limits, tiles: Sequence[tuple[int, ...]]
) -> Iterator[tuple[float, Route]]:
    copy_bytes = _copy_bytes(shape)
    load_cost = (80 if copy_bytes == 16 else 150) * (1 if shape.precision == "fp32" else 3)
    for tile in tiles:
        tile_m, tile_n, warps_m, warps_n, warps_k, steps, stages = tile
        row_bytes, items = 64 * warps_k * steps, 32 * warps_m * warps_n * warps_k
        reduction_bytes = (warps_k - 1) * tile_m * tile_n * shape.sum_bytes
        local_bytes = max(stages * (tile_m + tile_n) * row_bytes, reduction_bytes)
        if items > limits.group_size or local_bytes > limits.local_bytes:
            continue
        depth = row_bytes // shape.stored_bytes
        for split in shape.splits(depth):
            parameters = dict(zip(_MATRIX_NAMES, tile, strict=True))
            parameters |= {"SPLIT": split, "GRAIN": copy_bytes, "CAPABILITY": limits.capability}
            route = Route("gpu-matrix", parameters, shape.tiles(tile_m, tile_n), items)
            yield _gpu_cost_ps(shape, limits, route, depth, load_cost), route


def _plain_tiles(shape: Shape, limits: Limits) -> Iterator[Route]:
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
            costed.append((_gpu_cost_ps(shape, limits, route, depth, 150), route))
    yield from cheapest(costed)


def _gpu_cost_ps(shape: Shape, limits: Limits, route: Route, depth: int, load_cost: int) -> float:
    """Estimate a route's time in picoseconds, as fitted to 36 tiles on 27 shapes on an H200.

    The busiest compute unit computes `waves` tiles. Each step along K costs a tile's area in
    arithmetic and its edges in loads. With too few warps, the loads' latency is not hidden.
    """
    tile_m, tile_n = route.parameters["TILE_M"], route.parameters["TILE_N"]
    waves = ceil_div(route.tiles * route.split, limits.compute_units)
    steps = (ceil_div(shape.k, depth * route.split) + 0.5) * depth
    low_occupancy = 1 + 1.4 / (waves * route.group_size / 32)
    reduction = 3e6 + 4 * route.split * shape.m * shape.n if route.split > 1 else 0
    step_cost = 3 * tile_m * tile_n + load_cost * (tile_m + tile_n)
    return waves * steps * step_cost * low_occupancy + reduction


def _gpu_gemvs(shape: Shape, limits: Limits) -> Iterator[Route]:
    n, k = shape.n, shape.k
    # Aim for enough threads to saturate the memory, each with a few loads to make.
    wanted = 1024 * limits.compute_units
    for rows, widest in itertools.product((2, 1, 4), (64, 128, 256, 32)):
        items, count = 1, ceil_div(n, rows)
        while 2 * items <= min(widest, limits.group_size) and 8 * items <= k:
            items *= 2
        splits = shape.splits(16 * items)
        split = next((s for s in splits if 2 * count * items * s >= wanted), splits[-1])
        parameters = {"ITEMS": items, "ROWS": rows, "SPLIT": split, "ALIGNED": int(k % 4 == 0)}
        yield Route("gpu-gemv", parameters, count, items)


class _HopperCosts(NamedTuple):
    """The costs of `gpu-hopper` in picoseconds, fitted to every tile on 28 shapes on an H200."""

    launches: float
    packing: float
    """Per byte of A and B that is packed."""
    slice_: float
    column: float
    """Per column of a tile, in each slice of K."""
    sum_: float
    """Per accumulator of a tile, in each slice of K."""
    store: float
    """Per accumulator stored through TMA. A direct store costs twice as much."""


_HOPPER_COSTS = {
    "fp32": _HopperCosts(5.9e6, 0.49, 234e3, 725, 36.1, 309),
    "fp64": _HopperCosts(3.5e6, 0.68, 43e3, 4060, 35.3, 196),
}
_OTHER_HOPPER_COSTS = _HopperCosts(3.5e6, 1.24, 119e3, 0, 12.7, 132)


def hopper_routes(shape: Shape, limits: Limits) -> list[tuple[float, Route]]:
    """List the route of each `gpu-hopper` tile, as pairs of estimated picoseconds and route."""
    tiles = _HOPPER_NARROW_TILES if shape.precision in ("fp32", "fp64") else _HOPPER_WIDE_TILES
    routes = (_hopper_route(shape, *tile) for tile in tiles)
    return [(_hopper_time_ps(shape, limits, route), route) for route in routes]


def _hopper_time_ps(shape: Shape, limits: Limits, route: Route) -> float:
    tile_m, tile_n = route.parameters["TILE_M"], route.parameters["TILE_N"]
    costs = _HOPPER_COSTS.get(shape.precision, _OTHER_HOPPER_COSTS)
    slices = ceil_div(shape.row_bytes, _slice_bytes(shape))
    tile_ps = slices * (costs.slice_ + tile_n * (costs.column + tile_m * costs.sum_))
    tile_ps += tile_m * tile_n * costs.store * (1 if route.parameters["STAGED"] else 2)
    packing_ps = costs.packing * (shape.m + shape.n) * shape.row_bytes if packed_pitch(shape) else 0
    return costs.launches + packing_ps + ceil_div(route.tiles, limits.compute_units) * tile_ps


def _slice_bytes(shape: Shape) -> int:
    """Return how many bytes of a row one pipeline stage holds. FP32 is stored as two parts."""
    return _ROW_BYTES * (2 if shape.precision == "fp32" else 1)


def packed_pitch(shape: Shape) -> int:
    """Return the bytes in a packed row of A or B, or 0 if the rows need no packing."""
    if shape.precision != "fp32" and shape.row_bytes % 16 == 0:
        return 0
    return ceil_div(shape.row_bytes, _slice_bytes(shape)) * _slice_bytes(shape)


def _hopper_route(shape: Shape, tile_m: int, tile_n: int) -> Route:
    """Return a tile's route, with as many stages as fit beside the buffers for storing C."""
    staged = int(shape.n * shape.sum_bytes % 16 == 0)
    stage_bytes = (tile_m + tile_n) * _slice_bytes(shape)
    room = _LOCAL_BYTES - staged * 2 * tile_m * _ROW_BYTES
    parameters = {"TILE_M": tile_m, "TILE_N": tile_n}
    parameters |= {"STAGES": min(_MAX_STAGES, room // stage_bytes), "STAGED": staged}
    return Route("gpu-hopper", parameters, shape.tiles(tile_m, tile_n), 2 * tile_m + 128)
