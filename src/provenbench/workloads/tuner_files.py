"""Reads the JSON files that CLBlast's tuner programs write, for `provenbench tune FILE...`."""

import json
import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from provenbench.model.axes import Value
from provenbench.model.errors import Problem
from provenbench.model.job import Parameters
from provenbench.workloads.libraries import CLBLAST_CODES

_FAMILIES = ["xgemm", "xgemm_direct", "gemm_routine", "copy", "pad", "transpose", "padtranspose"]
_FAMILIES += ["xaxpy", "xgemv", "xgemv_fast", "xgemv_fast_rot"]
_KERNELS = {family: family.title().replace("_", "") for family in _FAMILIES}
_PRECISIONS = {str(code): name for name, code in CLBLAST_CODES.items()}


class TunerFiles:
    """The parameters in the tuners' files. If several files tune a kernel, the fastest wins."""

    origin = "CLBlast's tuners"

    def __init__(self, paths: Sequence[Path]) -> None:
        fastest: dict[tuple[str, str, str], list[tuple[str, str]]] = {}
        for _, device, code, family, pairs in sorted(map(_read, paths), key=lambda file: file[0]):
            if family in _KERNELS and code in _PRECISIONS:
                fastest.setdefault((device, _PRECISIONS[code], _KERNELS[family]), pairs)
        if not fastest:
            raise Problem("none of these files tunes a kernel that `gemm` or `blas` uses")
        self._parameters: dict[tuple[str, str], Parameters] = {}
        for (device, precision, kernel), pairs in fastest.items():
            settings = self._parameters.setdefault((device, precision), {})
            settings |= {f"{kernel}.{name}": int(v) for name, v in pairs if name != "PRECISION"}

    def parameters(self, device: str, axes: Mapping[str, Value]) -> Parameters | None:
        """Return the parameters for a case on a device, if the files have any."""
        if axes.get("implementation") != "clblast-tuned":
            return None
        return self._parameters.get((device, str(axes.get("precision"))))

    def unused(self) -> Problem:
        """Return the error for a study in which no case takes these parameters."""
        listed = "; ".join(f"{precision} on {device}" for device, precision in self._parameters)
        why = f"these files tune {listed}, and no `clblast-tuned` case here is one of those"
        return Problem(why)


def _read(path: Path) -> tuple[float, str, str, str, list[tuple[str, str]]]:
    """Return a file's best time, device, precision code, kernel family and best parameters."""
    try:
        file = json.loads(path.read_bytes())
        family = re.sub(r"_\d+$", "", file["kernel_family"])
        pairs = re.findall(r"(\w+)=(\d+)", file["best_parameters"])
        device, code = file["device"].strip(), file["precision"].strip()
        return float(file["best_time"]), device, code, family, pairs
    except (KeyError, ValueError, TypeError, AttributeError, RecursionError) as error:
        why = f"it has no {error}" if isinstance(error, KeyError) else error
        raise Problem(f"{path}: not the JSON of a CLBlast tuner: {why}") from None
