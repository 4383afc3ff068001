"""The figure of a `blas` suite, with the panels that CLBlast's own script draws."""

from collections.abc import Mapping

from provenbench.model.axes import Value
from provenbench.model.placement import Placement
from provenbench.workloads.blas.axes import AXES, ROUTINES
from provenbench.workloads.blas.suites import SUITES


def placement(axes: Mapping[str, Value]) -> Placement | None:
    """Return a case's panel, if it is a point of a suite."""
    suite, panel, routine = (str(axes.get(name)) for name in ("suite", "panel", "routine"))
    if suite not in SUITES or panel not in SUITES[suite].panels or routine not in ROUTINES:
        return None
    return Placement(
        figure=(suite, str(axes.get("precision"))),
        across=SUITES[suite].across,
        panel=panel.replace("-", " "),
        unit="GB/s" if routine.startswith(("axpy", "gemv")) else "GFLOP/s",
        variables=("n", *ROUTINES[routine]),
        sizes=("n", "batch"),
        own_axes=AXES,
    )
