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
        if gpu_routes.has_matrix_units(shape.precision, limits):
            yield from _on_matrix_units(shape, limits)
        if shape.precision != "tf32":
            yield from gpu_routes.plain_tiles(shape, limits)


def _on_matrix_units(shape: Shape, limits: Limits) -> list[Route]:
    """List Hopper's routes first only where they should be the faster."""
    others = list(gpu_routes.matrix_tiles(shape, limits))
    if not limits.builds_hopper:
        return others
    costed = hopper_routes.costed(shape, limits)
    # The estimate leaves out memory's limit, which a thin product meets.
    is_thin = min(shape.m, shape.n) < 64
    if not is_thin and min(ps for ps, _ in costed) < gpu_routes.matrix_time_ps(shape, limits):
        return cheapest(costed) + others
    return others + cheapest(costed)
