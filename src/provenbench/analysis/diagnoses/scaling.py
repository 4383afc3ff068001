"""The finding of a scaling study: the count at which more threads or ranks stop paying."""

from collections.abc import Iterator, Sequence

from provenbench.analysis.diagnoses.finding import Finding, listed
from provenbench.analysis.points import Point, grouped, stated_axes
from provenbench.analysis.scaling import GAIN_PER_DOUBLING, Curve, Limit, curves_of, fixed_axes
from provenbench.model.numerals import interval_text, rounded
from provenbench.study.cases import case_name


def scaling_limits(points: Sequence[Point]) -> Iterator[Finding]:
    """Find the series that stop paying. Those that stop at the same count share a finding."""
    limited = ((curve, curve.limit) for curve in curves_of(points) if curve.limit)
    for group in grouped(limited, lambda pair: limit_name(*pair)).values():
        curve, limit = group[0]
        others = [series_name(other) for other, _ in group[1:]]
        also = f" It stops paying there for {listed(others)} too." if others else ""
        if limit.at == curve.rule.baseline and curve.rule.kind == "strong":
            advice = (
                f"Check in the program's own log that each `{curve.rule.axis}` reaches it. Then"
            )
        else:
            advice = "Measure the counts in between. Then"
        yield Finding(
            "scaling",
            [each.points[n] for each, stop in group for n in (stop.at, *stop.gains)],
            limit_sentence(curve, limit) + also,
            f"{advice} try a larger problem: if the limit moves up, a serial part or "
            "communication may be the cause; if it stays, something shared, such as memory "
            "bandwidth.",
        )


def limit_sentence(curve: Curve, limit: Limit) -> str:
    """Say where a series stops paying, and what the best of the larger counts gains."""
    best = max(limit.gains, key=lambda count: limit.gains[count].ratio or 0)
    gain = limit.gains[best]
    which = ", the best of the larger counts," if len(limit.gains) > 1 else ""
    amount = f"is {rounded(gain.ratio)}× as fast"
    if curve.rule.kind == "weak":
        amount = f"gets {rounded(gain.ratio)}× as much work done in a given time"
    return (
        f"Scaling of {series_name(curve)} stops paying at {limit_name(curve, limit)}: "
        f"{curve.at(best)}{which} {amount} as {curve.at(limit.at)} "
        f"({interval_text(gain.ci_low, gain.ci_high)}), where {best / limit.at:.3g}× is ideal. "
        f"That is a gain of under {GAIN_PER_DOUBLING - 1:.0%} for each doubling."
    )


def limit_name(curve: Curve, limit: Limit) -> str:
    return curve.at(limit.at) + (" or earlier" if limit.may_be_earlier else "")


def series_name(curve: Curve) -> str:
    """Name a series: `solver compiler=gcc on cpu`."""
    point = curve.example
    row, fixed = point.row, fixed_axes(point)
    case = case_name({axis: value for axis, value in stated_axes(row).items() if axis in fixed})
    metric = "" if row.metric in ("time", "value") else f"({row.metric})"
    return " ".join(filter(None, (row.workload, case, metric, "on", row.target)))
