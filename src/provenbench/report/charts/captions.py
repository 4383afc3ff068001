"""The footer of a chart. It says only what that chart draws."""

from collections.abc import Iterator, Sequence

from provenbench.analysis.summary import Row
from provenbench.model.disturbance import DISTURBED
from provenbench.report.charts.chart import Panel
from provenbench.report.charts.readings import Measure, Reading
from provenbench.report.text.footers import WEAK, cautions, claims, is_weak
from provenbench.study.figures import SPEED_UP, WITHOUT_INTERVAL

_MOST_NOTES = 5


def caption_of(
    panels: Sequence[Panel],
    readings: Sequence[Reading],
    measure: Measure,
    notes: Sequence[str],
    baselines: Sequence[Row],
) -> list[str]:
    """Return the method and the key to the marks, then cautions, then devices and dates."""
    rows = [*baselines, *(reading.point.row for reading in readings)]
    without = [DISTURBED] if measure.on_device else [DISTURBED, "device_clock"]
    noted = [*dict.fromkeys(notes), *cautions(rows, without=without)]
    if more := len(noted[_MOST_NOTES:]):
        noted = [*noted[:_MOST_NOTES], f"The report has {more} more of these."]
    method = [*_method(panels, readings, measure), *_key(panels, readings)]
    if any(row.status == "unverified" for row in baselines):
        method.append("The baseline is unverified.")
    is_marked = not baselines and all(panel.form != "ranks" for panel in panels)
    if not is_marked and (disturbed := sum(row.is_disturbed for row in rows)):
        method.append(f"Other work disturbed {disturbed:,} of the {len(rows):,} results behind it.")
    return [*filter(None, [" ".join(method)]), *noted, *claims(rows)]


def _method(
    panels: Sequence[Panel], readings: Sequence[Reading], measure: Measure
) -> Iterator[str]:
    drawn = [reading for reading in readings if reading.value is not None]
    measured = [reading for reading in drawn if not reading.point.record.is_imported]
    if measure.column == SPEED_UP:
        yield "Ratios of medians, paired where the processes ran side by side."
    elif measured and measure.column not in WITHOUT_INTERVAL:
        yield "Medians of the processes' medians."
    if any(reading.low is not None for reading in drawn):
        forms = (p.form in ("bars", "dots") for p in panels)
        shapes = " and ".join(dict.fromkeys("whiskers" if bars else "bands" for bars in forms))
        several = measure.column == SPEED_UP and len(drawn) > 1
        widened = ", widened where several cases share the risk" if several else ""
        yield f"The {shapes} are 95% intervals{widened}."
    if len(measured) < len(drawn):
        yield "Imported rows are as their source gives them."
    if any(is_weak(reading.point.row) for reading in measured):
        yield WEAK
    if any(
        m.high and m.low and (m.high > p.y.high or m.low < p.y.low) for p in panels for m in p.marks
    ):
        yield "An interval that meets the edge goes on past it."
    if len({(panel.y.low, panel.y.high) for panel in panels}) > 1:
        yield "Panels differ in scale."


def _key(panels: Sequence[Panel], readings: Sequence[Reading]) -> Iterator[str]:
    marks = [(panel.form, mark) for panel in panels for mark in panel.marks]
    drawn = [reading for reading in readings if reading.value is not None]
    doubts = {
        "inconclusive, which is not a tie": any(reading.is_inconclusive for reading in drawn),
        "disturbed by other work": any(reading.point.row.is_disturbed for reading in drawn),
        "carried forward": any(r.point.row.evidence == "carried-forward" for r in drawn),
    }
    if any(mark.hollow for _, mark in marks):
        yield f"Hollow: {', or '.join(doubt for doubt, is_so in doubts.items() if is_so)}."
    if any(mark.text.endswith("†") for _, mark in marks):
        yield "† Unverified: nothing checked the answer."
    elif unverified := sum(reading.point.row.status == "unverified" for reading in drawn):
        yield f"{unverified:,} of {len(drawn):,} points are unverified: nothing checked the answer."
    if any(mark.value is None and form in ("lines", "trend") for form, mark in marks):
        yield "× on the lower edge: no figure."
    if left_out := len(readings) - len(marks):
        yield f"{left_out:,} with no figure are not drawn."
