"""GEMM through CLBlast, and the settings that `tune` tries, each named `KERNEL.PARAMETER`."""

import itertools
from collections.abc import Iterator
from typing import Any

from provenbench.model.workload import Skip
from provenbench.workloads.gemm.route import Shape
from provenbench.workloads.libraries import clblast
from provenbench.workloads.libraries.call import Tuned

_THRESHOLD = "GemmRoutine.XGEMM_MIN_INDIRECT_SIZE"
_NEVER = 2**20


class Product(clblast.Routine):
    def __init__(self, device: Any, shape: Shape, tuned: Tuned) -> None:
        if shape.precision not in ("fp32", "fp64"):
            raise Skip(f"CLBlast has no {shape.precision.upper()} product that sums in FP32")
        super().__init__(device, shape.call, tuned)
        device.check_buffers([*shape.matrix_bytes, self.scratch_bytes])
        self.details["scratch_bytes"] = self.scratch_bytes


class TunedProduct(Product):
    """CLBlast's GEMM with the parameters that `tune` found."""

    @classmethod
    def candidates(cls, device: Any, problem: Shape) -> Iterator[Tuned]:
        """Yield CLBlast's defaults, then settings of its two kernels in turn, likeliest first."""
        yield {"defaults": 1}
        for pair in itertools.zip_longest(_indirect(device.info["type"] == "cpu"), _direct()):
            yield from filter(None, pair)


def _indirect(is_cpu: bool) -> Iterator[dict[str, int]]:
    tiles = (128, 128), (128, 64), (64, 64), (64, 32), (32, 32)
    groups = ((8, 8), (4, 4)) if is_cpu else ((16, 16), (16, 8), (8, 8))
    grid = itertools.product((0, 1) if is_cpu else (1, 0), (4, 8, 2), (16, 32), groups, tiles)
    for cached, vector, depth, (across, down), (mwg, nwg) in grid:
        divides = mwg >= across * vector and nwg >= down * min(4, vector)
        if divides and mwg * nwg <= 128 * across * down:
            values = {"GEMMK": 0, "KREG": 1, "KWG": depth, "KWI": 2, "MWG": mwg, "NWG": nwg}
            values |= {"MDIMA": across, "MDIMC": across, "NDIMB": down, "NDIMC": down}
            values |= dict.fromkeys(("SA", "SB", "STRM", "STRN"), cached)
            values |= {"VWM": vector, "VWN": min(4, vector)}
            yield _settings("Xgemm", values, 0)


def _direct() -> Iterator[dict[str, int]]:
    for unroll, vector, side, tile in itertools.product((8, 2), (1, 2, 4), (16, 8), (64, 32, 16)):
        if tile >= side * vector:
            values = dict.fromkeys(("MDIMAD", "MDIMCD", "NDIMBD", "NDIMCD"), side)
            values |= {"KWID": unroll, "PADA": 1, "PADB": 1}
            values |= {"VWMD": vector, "VWND": vector, "WGD": tile}
            yield _settings("XgemmDirect", values, _NEVER)


def _settings(kernel: str, values: dict[str, int], indirect_from: int) -> dict[str, int]:
    return {f"{kernel}.{name}": v for name, v in values.items()} | {_THRESHOLD: indirect_from}
