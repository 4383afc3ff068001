"""The routes for CPUs. Each function gives the default first, then the others worth trying."""

import itertools
from collections.abc import Iterator

from provenbench.workloads.gemm.route import Limits, Route, Shape, ceil_div


def tiles(shape: Shape, limits: Limits) -> Iterator[Route]:
    m, n, k, units = shape.m, shape.n, shape.k, limits.compute_units
    lanes = limits.vector_bytes // shape.sum_bytes
    columns = 2 * lanes
    # 6×2 accumulators, two vectors of B and one of A fill 16 registers; AVX-512 has twice as many.
    heights = (12, 6, 14) if limits.vector_bytes == 64 else (6, 4)
    for rows, most_depth, block_kib, shares in itertools.product(
        heights, (256, 128, 512), (256, 128, 384), (4, 1, 12)
    ):
        depth = ceil_div(ceil_div(k, ceil_div(k, most_depth)), lanes) * lanes
        widest = max(1, block_kib * 1024 // (depth * shape.sum_bytes * columns))
        panels, down = ceil_div(n, columns), 1
        across = ceil_div(panels, widest)
        # A thread's turn costs microseconds, so a small product gets one block for each.
        wanted = units * max(1, min(shares, m * n * k // (units << 22)))
        while down * across < wanted or (down * across % units and down * across < 4 * wanted):
            # Each cut packs one operand again: cut the longer side.
            if m // down > max(2 * rows, 2 * n // across):
                down += 1
            elif across < panels:
                across += 1
            else:
                break
        block_m = ceil_div(ceil_div(m, down), rows) * rows
        block_n = ceil_div(panels, across) * columns
        parameters = {"LANES": lanes, "ROWS": rows if m > 4 else m, "DEPTH": depth}
        parameters |= {"BLOCK_M": block_m, "BLOCK_N": block_n}
        yield Route("cpu-tile", parameters, shape.tiles(block_m, block_n), 1)


def gemvs(shape: Shape, limits: Limits) -> Iterator[Route]:
    lanes = limits.vector_bytes // shape.sum_bytes
    for rows, shares in itertools.product((4, 8, 2), (4, 1, 16)):
        block = rows * ceil_div(shape.n, rows * shares * limits.compute_units)
        parameters = {"LANES": lanes, "ROWS": rows, "BLOCK_N": block}
        yield Route("cpu-gemv", parameters, ceil_div(shape.n, block), 1)
