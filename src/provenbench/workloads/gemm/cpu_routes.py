"""The routes for CPUs. Each function gives the default first, then the others worth trying."""

import itertools
from collections.abc import Iterator

from provenbench.workloads.gemm.route import Limits, Route, Shape, parts


def tiles(shape: Shape, limits: Limits) -> Iterator[Route]:
    m, n, k = shape.m, shape.n, shape.k
    lanes = limits.vector_bytes // shape.sum_bytes
    columns = 2 * lanes
    # 6×2 accumulators, two vectors of B and one of A fill 16 registers; AVX-512 has twice as many.
    heights = (12, 6, 14) if limits.vector_bytes == 64 else (6, 4)
    for rows, most_depth, block_kib, shares in itertools.product(
        heights, (256, 128, 512), (256, 128, 384), (4, 1, 12)
    ):
        depth = parts(parts(k, parts(k, most_depth)), lanes) * lanes
        widest = max(1, block_kib * 1024 // (depth * shape.sum_bytes * columns))
        panels, down = parts(n, columns), 1
        across = parts(panels, widest)
        # A thread's turn costs microseconds, so a small product gets one block for each.
        wanted = limits.compute_units * max(
            1, min(shares, m * n * k // (limits.compute_units << 22))
        )
        while down * across < wanted or (
            down * across % limits.compute_units and down * across < 4 * wanted
        ):
            # Each cut packs one operand again: cut the longer side.
            if m // down > max(2 * rows, 2 * n // across):
                down += 1
            elif across < panels:
                across += 1
            else:
                break
        block_m, block_n = parts(parts(m, down), rows) * rows, parts(panels, across) * columns
        parameters = {"LANES": lanes, "ROWS": rows if m > 4 else m, "DEPTH": depth}
        parameters |= {"BLOCK_M": block_m, "BLOCK_N": block_n}
        yield Route("cpu-tile", parameters, parts(m, block_m) * parts(n, block_n), 1)


def gemvs(shape: Shape, limits: Limits) -> Iterator[Route]:
    for rows, shares in itertools.product((4, 8, 2), (4, 1, 16)):
        block = rows * parts(shape.n, rows * shares * limits.compute_units)
        parameters = {
            "LANES": limits.vector_bytes // shape.sum_bytes,
            "ROWS": rows,
            "BLOCK_N": block,
        }
        yield Route("cpu-gemv", parameters, parts(shape.n, block), 1)
