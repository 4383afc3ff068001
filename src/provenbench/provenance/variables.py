"""Which environment variables a record may show, and which enter the key."""

import re
from collections.abc import Mapping
from pathlib import Path

from provenbench.files.digests import digest

_ALLOWED = re.compile(
    r"(OMP|KMP|GOMP|OPENBLAS|GOTO|MKL|BLIS|VECLIB|NUMEXPR|NUMBA|NPY|DNNL|ONEDNN|POCL|RUSTICL|LP"
    r"|MESA|CLBLAST|PYOPENCL|OCL_ICD|CL_CONFIG|AMD_OCL|GPU|HSA|HIP|ROCR|CUDA|CUBLAS|MALLOC|WGPU)_\w+"
    r"|NVIDIA_TF32_OVERRIDE|GLIBC_TUNABLES|LD_PRELOAD"
)
_SECRET = re.compile(r"KEY|TOKEN|SECRET|PASS|CRED|AUTH|USER|HOST|SERIAL|UUID")
# These say where things are, or which devices show. The device's identity covers their effect.
_LOCATING = re.compile(
    r"(?!WGPU_LIB_)(OCL_ICD_\w+|\w+_(VISIBLE_DEVICES|DEVICE_ORDER|DEVICE_ORDINAL|HOME|PATH|DIR|ROOT))"
)


def inherited(variables: Mapping[str, str]) -> dict[str, str]:
    """Of the user's shell, the thread and driver settings."""
    return {
        name: _shown(value)
        for name, value in sorted(variables.items())
        if _ALLOWED.fullmatch(name) and not _SECRET.search(name) and not _LOCATING.fullmatch(name)
    }


def stated(variables: Mapping[str, str]) -> dict[str, str]:
    """All of a target's `env` counts. A value that could be a secret is shown as its digest."""
    return {
        name: _shown(value)
        if _ALLOWED.fullmatch(name) and not _SECRET.search(name) and not value.startswith("GPU-")
        else f"sha256:{digest(value)[:12]}"
        for name, value in sorted(variables.items())
    }


def secrets_in(variables: Mapping[str, str]) -> dict[str, str]:
    """Those whose names say that they are secret. A very short value is a switch."""
    return {n: v for n, v in variables.items() if is_secret(n) and len(v) > 5}


def is_secret(name: str) -> bool:
    return bool(
        re.search(r"(?i)(?<![a-z])(api)?key|token(?!i)|secret|passw|_pass$|credential", name)
    )


def _shown(value: str) -> str:
    return re.sub(rf"{re.escape(str(Path.home()))}(?=/|$)", "~", value)
