"""CLBlast's parameters, named `KERNEL.PARAMETER`: those worth trying, and how to set them."""

import itertools
from collections.abc import Iterator, Mapping
from ctypes import CDLL, c_char_p, c_size_t, c_void_p
from typing import Any

from provenbench.workloads.gemm.route import Shape

_THRESHOLD = "GemmRoutine.XGEMM_MIN_INDIRECT_SIZE"
_NEVER = 2**20


def candidates(device: Any, shape: Shape) -> Iterator[Mapping[str, Any]]:
    """CLBlast's own choice, then its two kernels in turn, likeliest first."""
    yield {"defaults": 1}
    is_cpu = device.info["type"] == "cpu"
    for pair in itertools.zip_longest(_indirect(is_cpu), _direct()):
        yield from filter(None, pair)


def _indirect(is_cpu: bool) -> Iterator[dict[str, int]]:
    tiles = (128, 128), (128, 64), (64, 64), (64, 32), (32, 32)
    groups = ((8, 8), (4, 4)) if is_cpu else ((16, 16), (16, 8), (8, 8))
    for cached, vector, depth, (across, down), (mwg, nwg) in itertools.product(
        (0, 1) if is_cpu else (1, 0), (4, 8, 2), (16, 32), groups, tiles
    ):
        if (
            mwg >= across * vector
            and nwg >= down * min(4, vector)
            and mwg * nwg <= 128 * across * down
        ):
            values = {"GEMMK": 0, "KREG": 1, "KWG": depth, "KWI": 2, "MWG": mwg, "NWG": nwg}
            values |= {"MDIMA": across, "MDIMC": across, "NDIMB": down, "NDIMC": down}
            values |= dict.fromkeys(("SA", "SB", "STRM", "STRN"), cached)
            values |= {"VWM": vector, "VWN": min(4, vector)}
            yield {f"Xgemm.{name}": value for name, value in values.items()} | {_THRESHOLD: 0}


def _direct() -> Iterator[dict[str, int]]:
    for unroll, vector, side, tile in itertools.product((8, 2), (1, 2, 4), (16, 8), (64, 32, 16)):
        if tile >= side * vector:
            values = dict.fromkeys(("MDIMAD", "MDIMCD", "NDIMBD", "NDIMCD"), side)
            values |= {
                "KWID": unroll,
                "PADA": 1,
                "PADB": 1,
                "VWMD": vector,
                "VWND": vector,
                "WGD": tile,
            }
            yield {f"XgemmDirect.{name}": value for name, value in values.items()} | {
                _THRESHOLD: _NEVER
            }


def override(library: CDLL, device: Any, bits: int, tuned: Mapping[str, Any]) -> None:
    """It lasts as long as the process and cannot be read back, so no other case may follow."""
    kernels: dict[str, dict[str, int]] = {}
    for name, value in tuned.items():
        kernel, _, parameter = name.partition(".")
        if parameter:
            kernels.setdefault(kernel, {})[parameter] = value
    if kernels:
        device.end_process()
        library.CLBlastClearCache()  # versions before 1.6 would reuse an untuned program
    for kernel, values in kernels.items():
        names = (c_char_p * len(values))(*(name.encode() for name in values))
        numbers = (c_size_t * len(values))(*values.values())
        handle = c_void_p(device.queue.device.int_ptr)
        if status := library.CLBlastOverrideParameters(
            handle, kernel.encode(), bits, c_size_t(len(values)), names, numbers
        ):
            raise RuntimeError(f"CLBlast refused the parameters of {kernel}, with status {status}")
