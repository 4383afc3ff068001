"""The page of `explain --report`: each case's answer, its table, and a flame graph or timeline."""

import collections
import itertools
from collections.abc import Sequence

from provenbench.analysis.profiles.breakdown import frame_of
from provenbench.analysis.profiles.explanation import Explanation
from provenbench.analysis.profiles.frames import Frame, Stack
from provenbench.report.page.rendering import rendered_page
from provenbench.report.text import explanations, profile_exports
from provenbench.report.text.context import system_table
from provenbench.study.cases import with_short_hashes

_TABLE_ROWS, _FIRST_ROWS = 200, 10
_NARROWEST = 0.0005
"""A frame that is a smaller share of the flame graph's width is not drawn."""
_MOST_LAUNCHES = 3000


def explanation_html(found: Sequence[Explanation], names: Sequence[str]) -> str:
    sections = [
        {
            "title": explanations.title_of(case),
            "answer": explanations.answer(case),
            "details": list(explanations.details(case)) if case.rounds else [],
            "columns": explanations.columns_of(case, _TABLE_ROWS) if case.rounds else {},
            "remarks": list(explanations.remarks(case)) if case.rounds else [],
        }
        for case in found
    ]
    entries = [point.entry for case in found for point in case.points if case.rounds]
    graphs = [_graph(case) if case.rounds else None for case in found]
    return rendered_page(
        "explanation.html",
        ("elements", "flame_graph"),
        title="Profile of " + " against ".join(map(with_short_hashes, reversed(names))),
        sections=sections,
        numeric=explanations.NUMERIC,
        first_rows=_FIRST_ROWS,
        side_systems={
            target: {name: fact for name, fact in facts.items() if name != "Evidence"}
            for target, facts in system_table(entries).items()
        },
        data={"rows": [], "graphs": graphs, "trace": profile_exports.as_trace(found)},
    )


def _graph(case: Explanation) -> dict[str, object]:
    """Describe a graph. A box has a row, a start, a width, a frame, and its cost in A and B."""
    numbers = collections.defaultdict[Frame, int](itertools.count().__next__)
    is_timeline = all(case.timeline(side) for side in range(len(case.sides)))
    lanes: list[str] = []
    boxes = _timeline_boxes(case, numbers, lanes) if is_timeline else _flame_boxes(case, numbers)

    def described(frame: Frame) -> list[object]:
        change = case.sure.get(frame)
        state = explanations.state_of(change) if change else ""
        return [explanations.short_name(frame.name), frame.name, frame.file, state]

    return {
        "boxes": boxes,
        "frames": list(map(described, numbers)),
        "lanes": lanes,
        "unit": case.unit,
        "is_comparison": case.is_comparison,
    }


def _flame_boxes(case: Explanation, numbers: dict[Frame, int]) -> list[list[float]]:
    """Each stack is as wide as on the side where it costs more, so a removed function shows too."""
    stacks = {stack for costs in case.stacks for stack in costs}
    widths = {stack: max(costs.get(stack, 0) for costs in case.stacks) for stack in stacks}
    with_callees = [collections.defaultdict[Stack, float](float) for _ in case.stacks]
    for totals, costs in zip(with_callees, case.stacks, strict=True):
        for stack, cost in costs.items():
            for depth in range(len(stack)):
                totals[stack[: depth + 1]] += cost
    least = _NARROWEST * sum(widths.values())
    return [
        [len(stack) - 1, start, width, numbers[stack[-1]], *(t[stack] for t in with_callees)]
        for stack, start, width in profile_exports.laid_out(widths)
        if width > least
    ]


def _timeline_boxes(
    case: Explanation, numbers: dict[Frame, int], lanes: list[str]
) -> list[list[float]]:
    """Lay out a typical call of each side, with a row for each of its streams."""
    boxes: list[list[float]] = []
    for number, side in enumerate(case.sides):
        timeline = case.timeline(number)[:_MOST_LAUNCHES]
        streams = list(dict.fromkeys(activity["stream"] for activity in timeline))
        for activity in timeline:
            start_ms, end_ms = activity["start_ns"] / 1e6, activity["end_ns"] / 1e6
            frame = numbers[frame_of(activity)]
            row = len(lanes) + streams.index(activity["stream"])
            boxes.append([row, start_ms, end_ms - start_ms, frame])
        name = f"{'AB'[number]}: " * case.is_comparison + with_short_hashes(side.name)
        lanes += [f"{name}, stream {n + 1}" if streams[1:] else name for n in range(len(streams))]
    return boxes
