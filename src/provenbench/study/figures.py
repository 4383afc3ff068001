"""The pydantic model of a workload's `figures`, and the check of the names in it."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Annotated

from pydantic import BeforeValidator, Field

from provenbench.model.errors import suggest
from provenbench.study.document import Name, Section, choice

SPEED_UP = "speed-up"
WITHOUT_INTERVAL = "p95", "peak_memory_bytes"
MEASURES = ("median", "throughput", "device_median", *WITHOUT_INTERVAL, SPEED_UP)
_ScaleName = Annotated[str, choice("linear", "log")]
_Inches = Annotated[float, Field(ge=1.5, le=40)]


class FigureEntry(Section):
    """One figure of a workload. Anything left unset is chosen from the axes."""

    x: Name | None = None
    """The axis that lines run over, or whose values name the bars. `target` counts as an axis."""
    hue: Name | None = None
    """The axis that is compared. Each of its values has a colour."""
    col: Name | None = None
    """The axis whose values each have a panel."""
    measure: Name | None = None
    """A metric's name, or: median, throughput, device_median, p95, peak_memory_bytes, speed-up."""
    xscale: _ScaleName | None = None
    yscale: _ScaleName | None = None
    """The scale of the measure."""
    baseline: Name | None = None
    """A value of `hue`, or else of `x`. The figure then shows the speed-ups over it."""
    title: Annotated[str, Field(max_length=200)] | None = None
    size: Annotated[list[_Inches], Field(min_length=2, max_length=2)] | None = None
    """Width and height in inches."""


_AS_LIST = BeforeValidator(lambda given: [given] if isinstance(given, dict) else given)
Figures = Annotated[list[FigureEntry], _AS_LIST, Field(max_length=20)]


def figure_faults(
    figure: FigureEntry, values: Mapping[str, Sequence[str]], metrics: Sequence[str]
) -> Iterator[tuple[str, str]]:
    """Yield each key that does not fit the workload's axes' `values` or metrics, with a reason."""
    roles: dict[str, str] = {}
    for role, axis in (("x", figure.x), ("hue", figure.hue), ("col", figure.col)):
        if axis and axis not in values:
            yield role, f"no such axis `{axis}`; {suggest(axis, values)}"
        if axis and roles.setdefault(axis, role) != role:
            yield role, f"`{axis}` is already the figure's `{roles[axis]}`"
    measures = [*MEASURES, *metrics]
    if figure.measure and figure.measure not in measures:
        yield "measure", f"no such measure `{figure.measure}`; {suggest(figure.measure, measures)}"
    if figure.baseline and figure.measure in WITHOUT_INTERVAL:
        yield "baseline", f"`{figure.measure}` has no interval, so it gives no speed-up"
    # Merged targets are not in the config, so any name may be one of them.
    if figure.baseline and figure.hue != "target":
        axes = baseline_axes(figure, list(values))
        known = [value for axis in axes for value in values.get(axis, ())]
        if not matching(figure.baseline, known):
            hint = suggest(figure.baseline, known)
            yield "baseline", f"no such value `{figure.baseline}`; {hint}"


def baseline_axes(figure: FigureEntry, axes: Sequence[str]) -> list[str]:
    """Return the axes of which a figure's `baseline` may be a value, in order of preference."""
    free = [axis for axis in axes if axis not in (figure.x, figure.col)]
    return [*([figure.hue] if figure.hue else free), *filter(None, [figure.x])]


def matching(typed: str, values: Iterable[str]) -> str | None:
    """Find the value that a baseline names, either exactly or as an abbreviated commit hash."""
    is_long = len(typed) > 6
    matches = (
        v for v in values if v == typed or (is_long and len(v) == 40 and v.startswith(typed))
    )
    return next(matches, None)
