"""The axes of `blas`, and the points that a suite stands for."""

from provenbench.model.axes import Axis, counting, one_of
from provenbench.model.errors import suggest
from provenbench.workloads import Declaration, Point
from provenbench.workloads.blas.suites import SUITES

PRECISIONS = {
    "fp16": "float16",
    "fp32": "float32",
    "fp64": "float64",
    "complex64": "complex64",
    "complex128": "complex128",
}
# The axes that each routine reads, beside `n`.
ROUTINES = {
    "axpy": ("incx", "incy"),
    "axpybatched": ("incx", "incy", "batch"),
    "gemv": ("layout", "transa", "incx", "incy"),
    "gemm": ("layout", "transa", "transb"),
    "gemmbatched": ("layout", "transa", "transb", "batch"),
    "gemmstridedbatched": ("layout", "transa", "transb", "batch"),
    "symm": ("layout", "side", "triangle"),
    "syrk": ("layout", "triangle", "transa"),
}
_OPTIONS = {
    "batch": Axis(counting, 1),
    "layout": Axis(one_of("column", "row"), "column"),
    "transa": Axis(one_of("N", "T"), "N"),
    "transb": Axis(one_of("N", "T"), "N"),
    "side": Axis(one_of("left", "right"), "left"),
    "triangle": Axis(one_of("upper", "lower"), "upper"),
    "incx": Axis(counting, 1),
    "incy": Axis(counting, 1),
}
AXES = {
    "suite": Axis(one_of(*SUITES)),
    "panel": Axis(one_of(*dict.fromkeys(name for s in SUITES.values() for name in s.panels))),
    "points": Axis(counting),
    "max_n": Axis(counting),
    "routine": Axis(one_of(*ROUTINES), "gemm"),
    "n": Axis(counting, 512),
    **_OPTIONS,
    "precision": Axis(one_of(*PRECISIONS), "fp32"),
    "implementation": Axis(
        one_of("clblast", "clblast-tuned", "numpy", "cublas", "clblas"), "clblast"
    ),
}
DEFAULTS = {name: axis.default for name, axis in AXES.items()}


def points(stated: Point) -> list[Point]:
    """Expand a suite into its points, or drop the options that a single routine does not read.

    Beside `suite`, an axis that its points have selects among them. `points` keeps that many of
    each panel, and `max_n` leaves out larger sizes.
    """
    if "suite" not in stated:
        for axis in stated.keys() & {"panel", "points", "max_n"}:
            raise ValueError(f"`{axis}` needs a `suite`")
        routine = str(stated.get("routine", DEFAULTS["routine"]))
        unread = _OPTIONS.keys() - ROUTINES[routine]
        return [{axis: value for axis, value in stated.items() if axis not in unread}]
    wanted = dict(stated)
    name, count, most = wanted.pop("suite"), wanted.pop("points", None), wanted.pop("max_n", 2**63)
    panels, found = SUITES[str(name)].panels, []
    selecting = {a: wanted.pop(a) for a in ("panel", "routine", "n", *_OPTIONS) if a in wanted}
    if (panel := selecting.get("panel")) and panel not in panels:
        raise ValueError(f"`{name}` has no panel `{panel}`; {suggest(str(panel), panels)}")
    for panel, own in panels.items():
        every = ({"suite": name, "panel": panel} | point | wanted for point in own)
        kept = [p for p in every if selecting.items() <= (DEFAULTS | p).items()]
        found += [point for point in kept if int(point["n"]) <= int(most)][: int(count or 2**31)]
    return found


DECLARATION = Declaration(
    AXES,
    points,
    shared_folders=("libraries",),
    library_implementations=("clblast", "numpy", "clblast-tuned", "clblas"),
)
