"""The shipped workloads, what each declares to the study's loader, and the software that they use.

A workload is a folder with a `workload` module, which holds its class, and an `axes` module, which
holds its `DECLARATION`. The `axes` module needs only the standard library, so that a config can be
checked outside the environment.
"""

import importlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass

from provenbench.model.axes import Axis, Value

JUDGING = "torch-model"
SHIPPED = {"gemm": "Gemm", "blas": "Blas", "probes": "Probes", "onednn": "OneDnn"}
SHIPPED |= {"darktable": "Darktable", "mlp": "Mlp", JUDGING: "TorchModel", "checkup": "Checkup"}
"""Maps each value of `uses` to the name of its workload's class."""

# What the workloads pass to `device.library` and `device.program`. A probe finds their versions.
SONAMES = {"clblast": "libclblast.so.1", "cublas": "libcublas.so", "clblas": "libclBLAS.so.2"}
SONAMES |= {"onednn": "libdnnl.so.3", "nvrtc": "libnvrtc.so"}
FROM_CUDA = ("cublas", "nvrtc")
PROGRAMS = ("darktable-cli",)

SYMBOLS = {"clblast": rb"\0CLBlast[A-Z]", "clblas": rb"\0clblas[A-Z]", "blas": rb"cblas_[sdcz]"}
"""For each library that a config's `library` can replace, a pattern that matches its symbols."""
REPLACEABLE = "CLBlast, clBLAS or a CBLAS"

VARIABLE_PREFIXES = ("CLBLAST", "CUBLAS", "DNNL", "ONEDNN")
"""Environment variables with these prefixes configure the libraries, so they enter the key."""

Point = dict[str, Value]
"""Values for some or all of a workload's axes."""


@dataclass(frozen=True)
class Declaration:
    """What the loader needs to know of a shipped workload without importing its class."""

    axes: Mapping[str, Axis]
    points: Callable[[Point], list[Point]] = lambda stated: [stated]
    """Expands a point of the config, such as a suite, into its cases. It may raise ValueError."""
    files: Callable[[Point], list[str]] = lambda axes: []
    """Lists the study's files that a case's axes name."""
    metric: str = "time"
    datasets: tuple[str, ...] = ()
    shared: tuple[str, ...] = ()
    """The files and folders beside the workload's folder that it uses. They enter its key."""
    library_implementations: tuple[str, ...] = ()
    """The implementations that load the config's `library`. Errors suggest the first two."""
    load_seconds: float | None = None
    """If given, each case is one long process in rounds, and this is the default `seconds`."""


def folder_of(name: str) -> str:
    return name.replace("-", "_")


def declaration_of(name: str) -> Declaration:
    axes = importlib.import_module(f"{__name__}.{folder_of(name)}.axes")
    declaration: Declaration = axes.DECLARATION
    return declaration
