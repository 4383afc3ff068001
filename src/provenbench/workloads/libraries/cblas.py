"""The CPU's BLAS through its C interface: numpy's own, or the config's `library`."""

from typing import Any

from provenbench.files.digests import path_digest
from provenbench.model.workload import Skip


def routine(device: Any, name: str) -> Any:
    """Find a routine such as `sgemm`. Pass 64-bit integers: a 32-bit build reads the low half."""
    library = device.library("blas")
    if own := device.own_library("blas"):
        device.name_device(None, f"{own.name} sha256:{str(path_digest(own))[:12]}")
    for symbol in (f"cblas_{name}", f"cblas_{name}64_", f"scipy_cblas_{name}64_"):
        if hasattr(library, symbol):
            return getattr(library, symbol)
    raise Skip(f"the CPU's BLAS has no `cblas_{name}`")
