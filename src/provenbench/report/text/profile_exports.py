"""Explanations for other programs: rows of JSON, and a trace for speedscope and Perfetto."""

import itertools
import json
from collections.abc import Iterable, Iterator, Mapping, Sequence

from provenbench.analysis.profiles.explanation import Explanation
from provenbench.analysis.profiles.frames import IDLE, Frame, Stack
from provenbench.report.text.explanations import answer, state_of, title_of

_OF_A_LAUNCH = ("grid", "block", "registers", "shared_bytes", "bytes")
Row = dict[str, object]


def as_dicts(explanations: Iterable[Explanation]) -> list[Row]:
    """Return a row for each function or kernel: the largest change first, or the largest share."""
    ranked = [row for found in explanations if found.rounds for row in _rows(found)]
    return [row for _, row in sorted(ranked, key=lambda item: -item[0])]


def _rows(found: Explanation) -> Iterator[tuple[float, Row]]:
    """Yield each row with its rank. docs/explain.md explains the fields."""
    is_pair, said = found.is_comparison, answer(found)
    of_case = [_of_side(found, number) for number in range(len(found.sides))]
    for frame, change in found.own_costs.items():
        if frame == IDLE:
            continue
        row: Row = {"workload": found.workload, "case": found.case}
        row |= {"name": frame.name, "kind": frame.kind, "a": change.a}
        row |= {"b": change.b if is_pair else None, "change": change.amount if is_pair else None}
        row |= {"unit": found.unit, "change_low": change.low, "change_high": change.high}
        row |= {"verdict": state_of(change) or None, "is_cause": frame in found.causes}
        row |= {"file": frame.file or None, "method": found.method}
        sides = [_of_frame(found, n, frame) | shared for n, shared in enumerate(of_case)]
        for name in sides[0]:
            row |= {f"{name}_a": sides[0][name], f"{name}_b": sides[1][name] if is_pair else None}
        row |= {"processes": len(found.rounds), "answer": said}
        yield abs(change.amount) if is_pair else change.a / found.total.a, row


def _of_frame(found: Explanation, side: int, frame: Frame) -> Row:
    launch: Mapping[str, object] = found.launches[side].get(frame) or {}
    return {
        "calls": found.calls(side, frame),
        "share": found.own_costs[frame][side] / found.total[side],  # type: ignore[operator]
        "with_callees": found.costs_with_callees[frame][side],
        **{name: launch.get(name) for name in _OF_A_LAUNCH},
        "idle_before": found.gap_ms(side, frame),
    }


def _of_side(found: Explanation, side: int) -> Row:
    record, bound = found.sides[side].record, found.bound(side)
    return {
        "idle": found.idle_ms(side),
        "total": found.total[side],
        "bound": bound and bound.by,
        "name": found.sides[side].name,
        **{
            name: getattr(record, name) for name in ("target", "status", "device", "driver", "date")
        },
    }


def as_trace(explanations: Iterable[Explanation]) -> str:
    """Return the profiles in the Trace Event Format, with a process for each side of each case.

    A device's track is the timeline of a typical call. A sampled side's track is its mean call,
    with the stacks side by side. An instruction is shown as a nanosecond.
    """
    events: list[Row] = []
    sides = ((found, n) for found in explanations if found.rounds for n in range(len(found.sides)))
    for process, (found, side) in enumerate(sides, 1):
        name = f"{title_of(found)}: {found.sides[side].name}"
        events.append({"ph": "M", "name": "process_name", "pid": process, "args": {"name": name}})
        ns_per_unit = 1 if found.unit == "instructions" else 1e6
        slices = _device_slices(found, side) or _stack_slices(found.stacks[side], ns_per_unit)
        events += ({"ph": "X", "pid": process, **event} for event in slices)
    return json.dumps({"format": 1, "creator": "provenbench", "traceEvents": events}) + "\n"


def _device_slices(found: Explanation, side: int) -> list[Row]:
    return [
        _slice(activity["name"], activity["stream"], activity["start_ns"], activity["end_ns"])
        | {"args": {name: activity.get(name) for name in _OF_A_LAUNCH if name in activity}}
        for activity in found.timeline(side)
    ]


def _stack_slices(costs: Mapping[Stack, float], ns_per_unit: float) -> Iterator[Row]:
    # Viewers drop slices that do not nest exactly. An eighth of a microsecond is the least step
    # that is exact both in floating point, for speedscope, and in nanoseconds, for Perfetto.
    in_steps = {stack: round(cost * ns_per_unit / 125) for stack, cost in costs.items()}
    for stack, start, width in laid_out(in_steps):
        times = {"ts": start / 8, "dur": width / 8}
        if width:
            yield {"name": stack[-1].name, "tid": 1, **times, "args": {"file": stack[-1].file}}


def _slice(name: str, thread: int, start_ns: int, end_ns: int) -> Row:
    return {"name": name, "tid": thread, "ts": start_ns / 1e3, "dur": (end_ns - start_ns) / 1e3}


def laid_out(widths: Mapping[Stack, float]) -> Iterator[tuple[Stack, float, float]]:
    """Lay stacks out as a flame graph. Yield each of their prefixes, with its start and width."""
    todo: list[tuple[Stack, float, Sequence[Stack]]]
    todo = [((), 0, sorted(widths, key=lambda stack: [(f.name, f.module) for f in stack]))]
    while todo:
        prefix, start, stacks = todo.pop()
        if prefix:
            yield prefix, start, sum(map(widths.__getitem__, stacks))
        depth, children = len(prefix), []
        deeper = (stack for stack in stacks if len(stack) > depth)
        for child, group in itertools.groupby(deeper, lambda stack, n=depth: stack[: n + 1]):  # type: ignore[misc]
            children.append((child, start, members := list(group)))
            start += sum(map(widths.__getitem__, members))
        todo += reversed(children)
