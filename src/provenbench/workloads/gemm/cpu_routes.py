"""The routes for CPUs. Each function gives the default first, then the others worth trying."""

import itertools
import math
from collections.abc import Iterator

from provenbench.workloads.gemm.route import Limits, Route, Shape, ceil_div

# What a block costs beside its multiply-adds, in multiply-adds: for each element of B that it
# packs, for each of A that it copies, and to start.
_PACK_COST, _COPY_COST, _START_COST = 24, 12, 100_000


def tiles(shape: Shape, limits: Limits) -> Iterator[Route]:
    m, n, k = shape.m, shape.n, shape.k
    lanes = limits.vector_bytes // shape.sum_bytes
    # 6×2 sums, two vectors of B and one of A fill 16 registers. AVX-512 has twice as many, and its
    # CPUs have a larger L2.
    if limits.vector_bytes == 64:
        choices = itertools.product(((6, 4), (8, 3), (12, 2)), (768, 384, 256), (512, 256, 768))
    else:
        choices = itertools.product(((6, 2), (4, 3)), (256, 128, 512), (256, 128, 384))
    for (most_rows, most_vectors), most_depth, block_kib in choices:
        vectors = min(most_vectors, ceil_div(n, lanes))
        rows = _even_part(m, min(12, most_rows * most_vectors // vectors))
        columns = vectors * lanes
        depth = ceil_div(_even_part(k, most_depth), lanes) * lanes
        widest = max(1, block_kib * 1024 // (depth * shape.sum_bytes * columns))
        block_m, block_n = _block(shape, limits.compute_units, rows, columns, widest)
        parameters = {"LANES": lanes, "ROWS": rows, "VECTORS": vectors, "DEPTH": depth}
        parameters |= {"LAST_VECTORS": (n - 1) % columns // lanes + 1}
        parameters |= {"BLOCK_M": block_m, "BLOCK_N": block_n}
        yield Route("cpu-tile", parameters, shape.tiles(block_m, block_n), 1)


def _even_part(size: int, most: int) -> int:
    """Return the size of the fewest equal parts of at most `most`."""
    return ceil_div(size, ceil_div(size, most))


def _block(shape: Shape, units: int, rows: int, columns: int, widest: int) -> tuple[int, int]:
    """Return the block of whole tiles, at most `widest` across, that should finish first."""

    def cost(block: tuple[int, int]) -> float:
        height, width = min(block[0], shape.m), min(block[1], shape.n)
        each = (height * width + _PACK_COST * width + _COPY_COST * height) * shape.k + _START_COST
        # Threads differ in speed, so the last one ends a part of a block late.
        return each * (ceil_div(shape.tiles(*block), units) + 0.25)

    blocks = []
    all_across = ceil_div(shape.n, columns)
    for width in sorted({_even_part(all_across, most) for most in range(1, widest + 1)}):
        # The fewest cuts of M that give every thread the same number of blocks.
        down = units // math.gcd(units, ceil_div(all_across, width))
        heights = (ceil_div(shape.m, rows * cuts) for cuts in (1, down, 2 * down, 4 * down))
        blocks += [(height * rows, width * columns) for height in heights]
    return min(blocks, key=cost)


def gemvs(shape: Shape, limits: Limits) -> Iterator[Route]:
    lanes = limits.vector_bytes // shape.sum_bytes
    for rows, shares in itertools.product((4, 8, 2), (4, 1, 16)):
        block = rows * ceil_div(shape.n, rows * shares * limits.compute_units)
        parameters = {"LANES": lanes, "ROWS": rows, "BLOCK_N": block}
        yield Route("cpu-gemv", parameters, ceil_div(shape.n, block), 1)
