"""The JSON files that CLBlast's own tuners write."""

import re
from collections.abc import Sequence
from pathlib import Path

from pydantic import BaseModel, ValidationError

from provenbench.model.errors import Problem
from provenbench.workloads.libraries import CLBLAST_CODES

_KERNELS = {"xgemm": "Xgemm", "xgemm_direct": "XgemmDirect", "gemm_routine": "GemmRoutine"}
_KERNELS |= {name.lower(): name for name in ("Copy", "Pad", "Transpose", "Padtranspose")}
_KERNELS |= {"xaxpy": "Xaxpy", "xgemv": "Xgemv", "xgemv_fast": "XgemvFast"}
_KERNELS |= {"xgemv_fast_rot": "XgemvFastRot"}
_PRECISIONS = {str(code): name for name, code in CLBLAST_CODES.items()}


class _File(BaseModel):
    kernel_family: str
    precision: str
    best_time: float
    best_parameters: str
    device: str


def read_tuners(paths: Sequence[Path]) -> dict[tuple[str, str], dict[str, int]]:
    """By device and precision. Of several files for one kernel, the fastest counts."""
    best: dict[tuple[str, str, str], _File] = {}
    for path in paths:
        try:
            file = _File.model_validate_json(path.read_bytes())
        except ValidationError as error:
            first = error.errors()[0]
            why = " ".join([*map(str, first["loc"]), first["msg"].lower()])
            raise Problem(f"{path}: not the JSON of a CLBlast tuner: {why}") from None
        kernel = _KERNELS.get(re.sub(r"_\d+$", "", file.kernel_family))
        if kernel and file.precision in _PRECISIONS:
            place = file.device.strip(), _PRECISIONS[file.precision], kernel
            best[place] = min(best.get(place, file), file, key=lambda file: file.best_time)
    found: dict[tuple[str, str], dict[str, int]] = {}
    for (device, precision, kernel), file in best.items():
        pairs = re.findall(r"(\w+)=(\d+)", file.best_parameters)
        own = {f"{kernel}.{name}": int(value) for name, value in pairs if name != "PRECISION"}
        found.setdefault((device, precision), {}).update(own)
    if not found:
        raise Problem("none of these files tunes a kernel that `gemm` or `blas` uses")
    return found
