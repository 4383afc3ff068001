"""The axes of `blas`, and the ten suites of CLBlast's `benchmark.py` with their points."""

import itertools
from dataclasses import dataclass

from provenbench.model.axes import Axis, Value, counting, one_of
from provenbench.model.errors import suggest
from provenbench.workloads import Declaration, Point

_K, _M = 2**10, 2**20
_CHOICES = {
    "layout": ("column", "row"),
    "transa": ("N", "T"),
    "transb": ("N", "T"),
    "side": ("left", "right"),
    "triangle": ("upper", "lower"),
}
"""The values of each of the standard's options. The first is the default."""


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


def _suite(routine: str, panels: dict[str, list[Point]], across: int = 3) -> Suite:
    named = {name: [{"routine": routine} | p for p in points] for name, points in panels.items()}
    return Suite(across, named)


def _level_3(routine: str, variants: str, *options: str) -> Suite:
    panels = {f"multiples-of-{step}": _linear(step, step, 20) for step in (128, 129)}
    panels |= {f"around-{n}": _linear(n, 1, 16) for n in (512, 2048)}
    panels[variants] = _grid(1024, layout=("row", "column"), **{o: _CHOICES[o] for o in options})
    return _suite(routine, panels | {"powers-of-2": _powers("n", 3, 12)})


def _batched_gemm(routine: str) -> Suite:
    panels = {f"batches-of-{batch}": _linear(32, 32, 20, batch=batch) for batch in (8, 64)}
    return _suite(routine, panels | {"batch-counts": _powers("batch", 0, 12, n=128)})


_STRIDES = 1, 2, 4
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
    "multiples-of-256": _linear(256, 256, 20),
    "multiples-of-257": _linear(257, 257, 20),
    "around-4K": _linear(4 * _K, 1, 16),
    "multiples-of-256-rotated": _linear(256, 256, 20, layout="row"),
    "multiples-of-257-rotated": _linear(257, 257, 20, layout="row"),
    "strides": _grid(4 * _K, incx=_STRIDES, incy=_STRIDES),
}
_SMALL = {"steps-of-16": _linear(128, 16, 57), "steps-of-1": _linear(128, 1, 385)}

SUITES = {
    "axpy": _suite("axpy", _AXPY),
    "axpybatched": _suite("axpybatched", _AXPY_BATCHED),
    "gemv": _suite("gemv", _GEMV),
    "gemm": _level_3("gemm", "layouts-and-transposes", "transa", "transb"),
    "gemm_small": _suite("gemm", _SMALL, across=1),
    "gemmbatched": _batched_gemm("gemmbatched"),
    "gemmstridedbatched": _batched_gemm("gemmstridedbatched"),
    "symm": _level_3("symm", "layouts-sides-triangles", "side", "triangle"),
    "syrk": _level_3("syrk", "layouts-triangles-transposes", "triangle", "transa"),
}
_SUMMARY = {
    f"{routine}-{name}": points
    for routine in ("axpy", "gemv", "gemm")
    for name, points in list(SUITES[routine].panels.items())[:2]
}
SUITES["summary"] = Suite(2, _SUMMARY)

PRECISIONS = ("fp16", "fp32", "fp64", "complex64", "complex128")
_IMPLEMENTATIONS = ("clblast", "clblast-tuned", "numpy", "cublas", "clblas")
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
_OPTIONS = {"batch": Axis(counting, 1)}
_OPTIONS |= {name: Axis(one_of(*values), values[0]) for name, values in _CHOICES.items()}
_OPTIONS |= {"incx": Axis(counting, 1), "incy": Axis(counting, 1)}
AXES = {
    "suite": Axis(one_of(*SUITES)),
    "panel": Axis(one_of(*dict.fromkeys(name for s in SUITES.values() for name in s.panels))),
    "points": Axis(counting),
    "max_n": Axis(counting),
    "routine": Axis(one_of(*ROUTINES), "gemm"),
    "n": Axis(counting, 512),
    **_OPTIONS,
    "precision": Axis(one_of(*PRECISIONS), "fp32"),
    "implementation": Axis(one_of(*_IMPLEMENTATIONS), "clblast"),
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
    rest = dict(stated)
    name, count, max_n = rest.pop("suite"), rest.pop("points", None), rest.pop("max_n", 2**63)
    panels, selected = SUITES[str(name)].panels, []
    filters = {a: rest.pop(a) for a in ("panel", "routine", "n", *_OPTIONS) if a in rest}
    if (panel := filters.get("panel")) and panel not in panels:
        raise ValueError(f"`{name}` has no panel `{panel}`; {suggest(str(panel), panels)}")
    for panel, panel_points in panels.items():
        complete = ({"suite": name, "panel": panel} | point | rest for point in panel_points)
        matching = [p for p in complete if filters.items() <= (DEFAULTS | p).items()]
        selected += [p for p in matching if int(p["n"]) <= int(max_n)][: int(count or 2**31)]
    return selected


DECLARATION = Declaration(
    AXES,
    points,
    shared=("arrays.py", "libraries"),
    library_implementations=("clblast", "numpy", "clblast-tuned", "clblas"),
)
