"""Chooses the built-in kernel and its parameters, from the shape and the device's properties."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Limits:
    is_cpu: bool
    compute_units: int
    group_size: int
    local_bytes: int
    lanes: int
    """Elements in one vector register."""
    item_bytes: int


@dataclass(frozen=True)
class Route:
    name: str
    """Also its kernel's file."""
    parameters: dict[str, int]
    groups: tuple[int, int]
    group_size: int
    swapped: bool = False
    """Whether A and B change places. Where N is 1, C is also the row B·Aᵀ."""


def choose(m: int, n: int, k: int, limits: Limits) -> Route:
    if m == 1 or n == 1:
        gemv = _cpu_gemv if limits.is_cpu else _gpu_gemv
        return gemv(max(m, n), k, limits, swapped=m > 1)
    return _cpu_tile(m, n, limits) if limits.is_cpu else _gpu_tile(m, n, k, limits)


def _parts(size: int, part: int) -> int:
    return -(-size // part)


def _cpu_tile(m: int, n: int, limits: Limits) -> Route:
    # 6×2 accumulators, two vectors of B and one of A fill the 16 registers of AVX2.
    rows, columns = 6, 2 * limits.lanes
    depth = 16384 // (columns * limits.item_bytes)  # a packed panel of B takes half of L1
    # A block of A, 384 rows deep, stays in L2 while the panels pass over it.
    down, across = _parts(m, 384), _parts(n, 16 * columns)
    # Enough blocks to share evenly, cutting columns first: a cut across rows packs B again.
    while down * across < 4 * limits.compute_units:
        if across < _parts(n, columns):
            across = min(2 * across, _parts(n, columns))
        elif m // down >= 16 * rows:
            down *= 2
        else:
            break
    block_m = _parts(_parts(m, down), rows) * rows
    block_n = _parts(_parts(n, across), columns) * columns
    parameters = {"LANES": limits.lanes, "DEPTH": depth, "BLOCK_M": block_m, "BLOCK_N": block_n}
    return Route("cpu-tile", parameters, (_parts(n, block_n), _parts(m, block_m)), 1)


def _cpu_gemv(n: int, k: int, limits: Limits, *, swapped: bool) -> Route:
    block = 4 * _parts(n, 4 * 8 * limits.compute_units)
    parameters = {"LANES": limits.lanes, "BLOCK_N": block}
    return Route("cpu-gemv", parameters, (_parts(n, block), 1), 1, swapped)


# From the most reuse to the most groups: the group's tile, then each item's, then the depth.
_GPU_TILES = [
    (128, 128, 8, 8, 8),
    (128, 64, 8, 4, 16),
    (64, 64, 4, 4, 16),
    (32, 64, 4, 4, 32),
    (32, 32, 4, 4, 32),
    (16, 16, 4, 4, 16),
]


def _gpu_tile(m: int, n: int, k: int, limits: Limits) -> Route:
    fitting = []
    for tile_m, tile_n, item_m, item_n, depth in _GPU_TILES:
        items = (tile_m // item_m) * (tile_n // item_n)
        local_bytes = 2 * depth * (tile_m + tile_n + 8) * limits.item_bytes
        spills = item_m * item_n * limits.item_bytes > 256
        if items > limits.group_size or local_bytes > limits.local_bytes or spills:
            continue
        parameters = {"TILE_M": tile_m, "TILE_N": tile_n, "ITEM_M": item_m, "ITEM_N": item_n}
        parameters |= {"DEPTH": depth, "ALIGNED": int(k % 4 == 0 and n % 4 == 0)}
        groups = _parts(n, tile_n), _parts(m, tile_m)
        fitting.append(Route("gpu-tile", parameters, groups, items))
        busy = groups[0] * groups[1] >= 0.9 * limits.compute_units
        if (busy and tile_m < 2 * m and tile_n < 2 * n) or tile_n <= 32:
            break
    if not fitting:
        raise ValueError("the device's work-groups are too small for any tile")
    return fitting[-1]


def _gpu_gemv(n: int, k: int, limits: Limits, *, swapped: bool) -> Route:
    items = 1
    while 2 * items <= min(128, limits.group_size) and 8 * items <= k:
        items *= 2
    return Route("gpu-gemv", {"ITEMS": items, "ALIGNED": int(k % 4 == 0)}, (n, 1), items, swapped)
