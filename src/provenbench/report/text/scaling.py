"""The sentences about a scaling study: how far it scales, and what that claim leaves out."""

from collections.abc import Iterator, Sequence

from provenbench.analysis.compare.apart import NOT_TOGETHER, are_together, how_to_pair
from provenbench.analysis.diagnoses.finding import listed
from provenbench.analysis.diagnoses.scaling import limit_name, limit_sentence, series_name
from provenbench.analysis.points import grouped
from provenbench.analysis.scaling import Curve
from provenbench.analysis.verdict import WHY_MEANS_DIFFER
from provenbench.model.numerals import interval_text, rounded
from provenbench.records.record import FAILURES
from provenbench.report.text.wording import FAILED, span


def scaling_headline(curves: Sequence[Curve]) -> str:
    """Give the speed-up at the largest count, or the range of several series' speed-ups."""
    ends, workload, kind = _ends(curves), curves[0].example.row.workload, curves[0].rule.kind
    if not ends:
        return f"The {kind} scaling of {workload} is not known."
    if len(ends) == 1:
        return f"In {kind} scaling, {_reach(*ends[0])}."
    least, most = (curve.cells(count) for curve, count in (ends[0], ends[-1]))
    reach = f"efficiencies of {rounded(least.efficiency)} to {rounded(most.efficiency)}"
    spans = {f"at {curve.at(count)} over {curve.at(curve.rule.baseline)}" for curve, count in ends}
    if len(spans) > 1:
        return f"In {kind} scaling, {workload} has {reach} at the largest count of each series."
    speed_ups = f"speed-ups of {rounded(least.speedup)}× to {rounded(most.speedup)}×"
    return f"In {kind} scaling, {workload} has {speed_ups} {spans.pop()}, which are {reach}."


def _ends(curves: Sequence[Curve]) -> list[tuple[Curve, float]]:
    """Return each series with its largest count that can be judged, the least efficient first."""
    ends = [(curve, count) for curve in curves if (count := _largest_count(curve))]
    return sorted(ends, key=lambda end: end[0].cells(end[1]).efficiency or 0)


def _largest_count(curve: Curve) -> float | None:
    larger = (count for count in curve.counts_within_cores if count > curve.rule.baseline)
    return max((count for count in larger if curve.cells(count).speedup), default=None)


def _reach(curve: Curve, count: float) -> str:
    cells, baseline = curve.cells(count), curve.rule.baseline
    how_surely = interval_text(cells.speedup_low, cells.speedup_high)
    if of_means := curve.speed_up(baseline, count).of_means:
        how_surely += f"; {rounded(of_means)}× in the mean, since {WHY_MEANS_DIFFER}"
    interval = span(cells.efficiency_low, cells.efficiency_high)
    return (
        f"{series_name(curve)} has a speed-up of {rounded(cells.speedup)}× at {curve.at(count)} "
        f"over {curve.at(baseline)} ({how_surely}), an efficiency of {rounded(cells.efficiency)}"
        + (f" ({interval})" if interval else "")
    )


def scaling_details(curves: Sequence[Curve]) -> Iterator[str]:
    """Name the ends of the headline's range, the limits of scaling, and what is left out."""
    if len(ends := _ends(curves)) > 1:
        yield f"At the top, {_reach(*ends[-1])}. At the bottom, {_reach(*ends[0])}."
    limited = [(curve, curve.limit) for curve in curves if curve.limit]
    if len(limited) == 1:
        yield limit_sentence(*limited[0])
    elif limited:
        by_count = grouped(limited, lambda pair: limit_name(*pair)).items()
        stops = [f"at {at} for {listed([series_name(c) for c, _ in of])}" for at, of in by_count]
        yield f"Scaling stops paying {'; '.join(stops)}."
    points = [(curve, n, point.row) for curve in curves for n, point in curve.points.items()]
    failed = [
        f"{series_name(curve)} {FAILED[row.status]} at {curve.at(count)}"
        for curve, count, row in points
        if row.status in FAILURES and count != curve.rule.baseline
    ]
    if failed:
        yield f"{listed(failed)}."
    crowded = {str(row.oversubscribed): None for *_, row in points if row.oversubscribed}
    if crowded:
        yield (
            f"Results with too few cores ({listed(list(crowded))}) say nothing about how the "
            "program scales, and are not judged."
        )
    yield from scaling_gaps(curves)


def scaling_gaps(curves: Sequence[Curve]) -> Iterator[str]:
    """Say which results have no speed-up and why, and which were not interleaved."""
    for why, lacking in grouped((c for c in curves if not c.baseline), _why_no_baseline).items():
        yield f"There is no speed-up for {listed(list(map(series_name, lacking)))}: {why}."
    unlike, apart = [], []
    for curve in curves:
        for count, point in curve.points.items():
            if not (curve.baseline and point.row.median is not None):
                continue
            if not curve.cells(count).speedup:
                unlike.append(f"{series_name(curve)} at {curve.at(count)}")
            elif not are_together(curve.baseline, point):
                apart.append((curve.at(count), (curve.baseline, point)))
    if unlike:
        work = "the stated work differs from the baseline's"
        if curves[0].rule.kind == "weak":
            work = "the work does not seem to grow with the count, as `kind: weak` says it does"
        why = f"{work}, or the method differs, or a result is not above zero"
        yield f"There is no speed-up for {listed(unlike)}: {why}."
    if apart:
        counts = listed(["The baseline", *dict.fromkeys(at for at, _ in apart)])
        remedy = how_to_pair([pair for _, pair in apart], None)
        yield f"{counts} were {NOT_TOGETHER}. {remedy}".strip()


def _why_no_baseline(curve: Curve) -> str:
    point = curve.points.get(curve.rule.baseline)
    state = FAILED.get(point.row.status, "is not above zero") if point else "has no result"
    return f"the baseline, {curve.at(curve.rule.baseline)}, {state}"
