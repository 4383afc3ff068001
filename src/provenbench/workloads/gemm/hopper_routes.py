"""The routes of the kernel for Hopper, with their estimated times."""

from typing import NamedTuple

from provenbench.workloads.gemm.route import Limits, Route, Shape, ceil_div

_ROW_BYTES, _LOCAL_BYTES, _MOST_STAGES = 128, 224 * 1024, 8
# A lane has registers for 128 FP32 sums. FP64 needs two for each, and so does FP32 in parts.
_NARROW_TILES = [(128, 128), (128, 96), (128, 64), (64, 128), (64, 64), (64, 32)]
_WIDE_TILES = [(128, 256), (128, 192), *_NARROW_TILES]


class _Costs(NamedTuple):
    """Picoseconds, as fitted to every tile on 28 shapes on an H200."""

    launches: float
    packing: float
    """For a byte of A or B."""
    slice_: float
    column: float
    """For each of a tile's columns, in each slice."""
    sum_: float
    """For each of a tile's sums, in each slice."""
    store: float
    """For each of a tile's sums, through the copy engine. Without it, twice this."""


_COSTS = {
    "fp32": _Costs(5.9e6, 0.49, 234e3, 725, 36.1, 309),
    "fp64": _Costs(3.5e6, 0.68, 43e3, 4060, 35.3, 196),
}
_OTHER_COSTS = _Costs(3.5e6, 1.24, 119e3, 0, 12.7, 132)


def costed(shape: Shape, limits: Limits) -> list[tuple[float, Route]]:
    """List every tile's route, after its estimated time in picoseconds."""
    tiles = _NARROW_TILES if shape.precision in ("fp32", "fp64") else _WIDE_TILES
    routes = (route_of(shape, *tile) for tile in tiles)
    return [(_time_ps(shape, limits, route), route) for route in routes]


def _time_ps(shape: Shape, limits: Limits, route: Route) -> float:
    tile_m, tile_n = route.parameters["TILE_M"], route.parameters["TILE_N"]
    costs, row_bytes = _COSTS.get(shape.precision, _OTHER_COSTS), shape.k * shape.stored_bytes
    slices = ceil_div(row_bytes, _slice_bytes(shape))
    tile_ps = slices * (costs.slice_ + tile_n * (costs.column + tile_m * costs.sum_))
    tile_ps += tile_m * tile_n * costs.store * (1 if route.parameters["STAGED"] else 2)
    packing_ps = costs.packing * (shape.m + shape.n) * row_bytes if packed_pitch(shape) else 0
    return costs.launches + packing_ps + ceil_div(route.tiles, limits.compute_units) * tile_ps


def _slice_bytes(shape: Shape) -> int:
    """Return how much of a row a stage holds. FP32 has two parts."""
    return _ROW_BYTES * (2 if shape.precision == "fp32" else 1)


def packed_pitch(shape: Shape) -> int:
    """Return the bytes in a packed row of A or B, or 0 if they are read as they are."""
    row_bytes = shape.k * shape.stored_bytes
    if shape.precision != "fp32" and row_bytes % 16 == 0:
        return 0
    return ceil_div(row_bytes, _slice_bytes(shape)) * _slice_bytes(shape)


def route_of(shape: Shape, tile_m: int, tile_n: int) -> Route:
    """Return a tile's route, with as many stages as fit beside the buffers for storing C."""
    staged = int(shape.n * shape.sum_bytes % 16 == 0)
    stage_bytes = (tile_m + tile_n) * _slice_bytes(shape)
    room = _LOCAL_BYTES - staged * 2 * tile_m * _ROW_BYTES
    parameters = {"TILE_M": tile_m, "TILE_N": tile_n}
    parameters |= {"STAGES": min(_MOST_STAGES, room // stage_bytes), "STAGED": staged}
    return Route("gpu-hopper", parameters, shape.tiles(tile_m, tile_n), 2 * tile_m + 128)
