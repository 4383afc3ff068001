"""The axes of `blas`, and the ten suites of CLBlast's `benchmark.py` with their points."""

import itertools
from dataclasses import dataclass

from provenbench.model.axes import Axis, Value, counting, one_of
from provenbench.model.errors import suggest
from provenbench.workloads import Declaration, Point

_K, _M = 2**10, 2**20


@dataclass(frozen=True)
class Suite:
    """A suite's series of points. Each series is one panel of the suite's figure."""

    across: int
    """The number of panels in a row of the figure."""
    panels: dict[str, list[Point]]


def _linear(start: int, step: int, count: int, **fixed: Value) -> list[Point]:
    return [{"n": start + index * step, **fixed} for index in range(count)]


def _powers(axis: str, first: int, last: int, **fixed: Value) -> list[Point]:
    return [fixed | {axis: 2**power} for power in range(first, last + 1)]


def _grid(n: int, **axes: tuple[Value, ...]) -> list[Point]:
    return [{"n": n, **dict(zip(axes, v, strict=True))} for v in itertools.product(*axes.values())]


def _with_routine(routine: str, panels: dict[str, list[Point]]) -> dict[str, list[Point]]:
    return {name: [{"routine": routine} | p for p in points] for name, points in panels.items()}


def _level_3(routine: str, variants: str, **axes: tuple[Value, ...]) -> Suite:
    panels = {f"multiples-of-{step}": _linear(step, step, 20) for step in (128, 129)}
    panels |= {f"around-{n}": _linear(n, 1, 16) for n in (512, 2048)}
    panels[variants] = _grid(1024, layout=("row", "column"), **axes)
    return Suite(3, _with_routine(routine, panels | {"powers-of-2": _powers("n", 3, 12)}))


def _batched_gemm(routine: str) -> Suite:
    panels = {f"batches-of-{batch}": _linear(32, 32, 20, batch=batch) for batch in (8, 64)}
    return Suite(
        3, _with_routine(routine, panels | {"batch-counts": _powers("batch", 0, 12, n=128)})
    )


_STRIDES, _TRANSPOSES, _TRIANGLES = (1, 2, 4), ("N", "T"), ("upper", "lower")
_AXPY = {
    "multiples-of-256K": _linear(256 * _K, 256 * _K, 16),
    "multiples-of-256K+1": _linear(256 * _K + 1, 256 * _K + 1, 16),
    "around-1M": _linear(_M, 1, 16),
    "around-16M": _linear(16 * _M, 1, 16),
    "strides": _grid(8 * _M, incx=_STRIDES, incy=_STRIDES),
    "powers-of-2": _powers("n", 15, 26),
}
_AXPY_BATCHED = {f"batches-of-{batch}": _powers("n", 13, 22, batch=batch) for batch in (8, 64)}
_AXPY_BATCHED["batch-counts"] = _powers("batch", 0, 8, n=512 * _K)
_GEMV = {
    **{f"multiples-of-{step}": _linear(step, step, 20) for step in (256, 257)},
    "around-4K": _linear(4 * _K, 1, 16),
    **{
        f"multiples-of-{step}-rotated": _linear(step, step, 20, layout="row") for step in (256, 257)
    },
    "strides": _grid(4 * _K, incx=_STRIDES, incy=_STRIDES),
}
_SMALL = {"steps-of-16": _linear(128, 16, 57), "steps-of-1": _linear(128, 1, 385)}

SUITES = {
    "axpy": Suite(3, _with_routine("axpy", _AXPY)),
    "axpybatched": Suite(3, _with_routine("axpybatched", _AXPY_BATCHED)),
    "gemv": Suite(3, _with_routine("gemv", _GEMV)),
    "gemm": _level_3("gemm", "layouts-and-transposes", transa=_TRANSPOSES, transb=_TRANSPOSES),
    "gemm_small": Suite(1, _with_routine("gemm", _SMALL)),
    "gemmbatched": _batched_gemm("gemmbatched"),
    "gemmstridedbatched": _batched_gemm("gemmstridedbatched"),
    "symm": _level_3(
        "symm", "layouts-sides-triangles", side=("left", "right"), triangle=_TRIANGLES
    ),
    "syrk": _level_3(
        "syrk", "layouts-triangles-transposes", triangle=_TRIANGLES, transa=_TRANSPOSES
    ),
}
SUITES["summary"] = Suite(
    2,
    {
        f"{routine}-{name}": points
        for routine in ("axpy", "gemv", "gemm")
        for name, points in list(SUITES[routine].panels.items())[:2]
    },
)

PRECISIONS = ("fp16", "fp32", "fp64", "complex64", "complex128")
# The axes that each routine reads, apart from `n`.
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

    With `suite`, any other axis that the suite's points have selects among them. The axis `points`
    limits the number of points in each panel, and `max_n` leaves out larger sizes.
    """
    if "suite" not in stated:
        for axis in stated.keys() & {"panel", "points", "max_n"}:
            raise ValueError(f"`{axis}` needs a `suite`")
        routine = str(stated.get("routine", DEFAULTS["routine"]))
        unread = _OPTIONS.keys() - ROUTINES[routine]
        return [{axis: value for axis, value in stated.items() if axis not in unread}]
    other_axes = dict(stated)
    name, count, max_n = (
        other_axes.pop("suite"),
        other_axes.pop("points", None),
        other_axes.pop("max_n", 2**63),
    )
    panels, selected = SUITES[str(name)].panels, []
    filters = {
        a: other_axes.pop(a) for a in ("panel", "routine", "n", *_OPTIONS) if a in other_axes
    }
    if (panel := filters.get("panel")) and panel not in panels:
        raise ValueError(f"`{name}` has no panel `{panel}`; {suggest(str(panel), panels)}")
    for panel, panel_points in panels.items():
        complete = ({"suite": name, "panel": panel} | point | other_axes for point in panel_points)
        matching = [p for p in complete if filters.items() <= (DEFAULTS | p).items()]
        selected += [point for point in matching if int(point["n"]) <= int(max_n)][
            : int(count or 2**31)
        ]
    return selected


DECLARATION = Declaration(
    AXES,
    points,
    shared=("arrays.py", "libraries"),
    library_implementations=("clblast", "numpy", "clblast-tuned", "clblas"),
)
