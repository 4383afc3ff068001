"""The routes of the kernel for Hopper, with their estimated times."""

from provenbench.workloads.gemm.route import Limits, Route, Shape, ceil_div

_ROW_BYTES, _LOCAL_BYTES, _MOST_STAGES = 128, 224 * 1024, 8
# A lane has registers for 128 FP32 sums. FP64 needs two for each, and so does FP32 in parts.
_NARROW_TILES = [(128, 128), (128, 96), (128, 64), (64, 128), (64, 64), (64, 32)]
_WIDE_TILES = [(128, 256), (128, 192), *_NARROW_TILES]


def costed(shape: Shape, limits: Limits) -> list[tuple[float, Route]]:
    """List every tile's route, after its estimated time in picoseconds."""
    tiles = _NARROW_TILES if shape.precision in ("fp32", "fp64") else _WIDE_TILES
    routes = (route_of(shape, *tile) for tile in tiles)
    return [(_time_ps(shape, limits, route), route) for route in routes]


def _time_ps(shape: Shape, limits: Limits, route: Route) -> float:
    tile_m, tile_n = route.parameters["TILE_M"], route.parameters["TILE_N"]
    waves = ceil_div(route.tiles, limits.compute_units)
    return 5e6 + waves * shape.k * (tile_m * tile_n + 50 * (tile_m + tile_n))


def packed_pitch(shape: Shape) -> int:
    """Return the bytes in a packed row of A or B, or 0 if they are read as they are."""
    row_bytes = shape.k * shape.stored_bytes
    if shape.precision == "fp32":
        return ceil_div(row_bytes, 2 * _ROW_BYTES) * 2 * _ROW_BYTES
    return ceil_div(row_bytes, _ROW_BYTES) * _ROW_BYTES if row_bytes % 16 else 0


def route_of(shape: Shape, tile_m: int, tile_n: int) -> Route:
    """Return a tile's route, with as many stages as fit beside the buffers for storing C."""
    staged = int(shape.n * shape.sum_bytes % 16 == 0)
    stage_bytes = (tile_m + tile_n) * _ROW_BYTES * (2 if shape.precision == "fp32" else 1)
    room = _LOCAL_BYTES - staged * 2 * tile_m * _ROW_BYTES
    parameters = {"TILE_M": tile_m, "TILE_N": tile_n}
    parameters |= {"STAGES": min(_MOST_STAGES, room // stage_bytes), "STAGED": staged}
    return Route("gpu-hopper", parameters, shape.tiles(tile_m, tile_n), 2 * tile_m + 128)
