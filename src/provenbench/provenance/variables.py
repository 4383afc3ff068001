"""Which environment variables a record may show, and which enter the key."""

import re
from collections.abc import Mapping
from pathlib import Path

from provenbench.files.digests import digest
from provenbench.workloads.external import VARIABLE_PREFIXES

_ALLOWED = re.compile(
    r"(OMP|KMP|GOMP|OPENBLAS|GOTO|MKL|BLIS|VECLIB|NUMEXPR|NUMBA|NPY|POCL|RUSTICL|LP|MESA"
    r"|PYOPENCL|OCL_ICD|CL_CONFIG|AMD_OCL|GPU|HSA|HIP|ROCR|CUDA|MALLOC|WGPU"
    rf"|{'|'.join(VARIABLE_PREFIXES)})_\w+|NVIDIA_TF32_OVERRIDE|GLIBC_TUNABLES|LD_PRELOAD"
)
_SECRET = re.compile(r"KEY|TOKEN|SECRET|PASS|CRED|AUTH|USER|HOST|SERIAL|UUID")
# These locate things, or choose the visible devices. The device's identity covers their effect.
_LOCATING = re.compile(
    r"(?!WGPU_LIB_)(OCL_ICD_\w+|\w+_(VISIBLE_DEVICES|DEVICE_ORDER|DEVICE_ORDINAL|HOME|PATH|DIR|ROOT))"
)


def inherited(variables: Mapping[str, str]) -> dict[str, str]:
    """Pick the thread and driver settings out of the user's environment variables."""
    return {
        name: _shown(value)
        for name, value in sorted(variables.items())
        if _ALLOWED.fullmatch(name) and not _SECRET.search(name) and not _LOCATING.fullmatch(name)
    }


def stated(variables: Mapping[str, str]) -> dict[str, str]:
    """Give all of a target's `env`, with a digest for each value that could be a secret."""
    return {
        name: _shown(value)
        if _ALLOWED.fullmatch(name) and not _SECRET.search(name) and not value.startswith("GPU-")
        else f"sha256:{digest(value)[:12]}"
        for name, value in sorted(variables.items())
    }


def secrets_in(variables: Mapping[str, str]) -> dict[str, str]:
    """Pick the variables whose names mark them secret, except short ones, which are switches."""
    return {n: v for n, v in variables.items() if is_secret(n) and len(v) > 5}


def is_secret(name: str) -> bool:
    return bool(
        re.search(r"(?i)(?<![a-z])(api)?key|token(?!i)|secret|passw|_pass$|credential", name)
    )


def _shown(value: str) -> str:
    return re.sub(rf"{re.escape(str(Path.home()))}(?=/|$)", "~", value)
