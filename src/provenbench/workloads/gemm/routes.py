"""Chooses the built-in kernel and its parameters, from the shape and the device's properties."""

from collections.abc import Iterator

from provenbench.workloads.gemm import cpu_routes, gpu_routes, hopper_routes
from provenbench.workloads.gemm.route import Limits, Route, Shape, cheapest


def routes(shape: Shape, limits: Limits) -> Iterator[Route]:
    """Yield the default route, then the others that `tune` may try."""
    if limits.is_cpu:
        yield from (cpu_routes.gemvs if shape.m == 1 else cpu_routes.tiles)(shape, limits)
    elif shape.m == 1:
        yield from gpu_routes.gemvs(shape, limits)
    else:
        if limits.builds_hopper and shape.m * shape.n * shape.k > 2**28:
            yield from cheapest(hopper_routes.costed(shape, limits))
        if gpu_routes.has_matrix_units(shape.precision, limits):
            yield from gpu_routes.matrix_tiles(shape, limits)
        if shape.precision != "tf32":
            yield from gpu_routes.plain_tiles(shape, limits)
