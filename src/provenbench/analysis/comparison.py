"""Pairs two sides' cases by identity, and gives each pair a verdict."""

import dataclasses
import math
import shlex
import statistics
from collections.abc import Iterator, Sequence
from typing import Any

from provenbench.analysis.points import Point, grouped, points_of
from provenbench.analysis.ratios import THRESHOLD, judge_ratio
from provenbench.analysis.rows import Row
from provenbench.analysis.sides import Side
from provenbench.model.errors import Problem
from provenbench.model.medians import is_part
from provenbench.records.record import WITH_FIGURES, Record
from provenbench.study.cases import case_name

_Pair = tuple[Point | None, Point | None]


def compare(a: Side, b: Side, threshold: float = THRESHOLD, same_work: bool = False) -> list[Row]:
    """`same_work` is the user's word that commands or references which differ do the same."""
    if a.axis != b.axis:
        raise Problem("a value of an axis can be compared only with another value of that axis")
    pairs = list(_pairs(a, b))
    causes = [_cause(pair, (a, b), same_work) for pair in pairs]
    rows = []
    for (one, other), cause in zip(pairs, causes, strict=True):
        row: Row = {**_row(one, other, a.axis), "reason": cause}
        if one and other and not cause:
            row |= _verdict(one, other, causes.count(None), threshold)
        rows.append(row)
    counted = (
        row
        for row, (one, _) in zip(rows, pairs, strict=True)
        if one and row["ratio"] is not None and not one.repeats_others
    )
    for group in grouped(counted, mean_group).values():
        mean = statistics.geometric_mean(row["ratio"] for row in group)
        for row in group:
            row["geometric_mean"] = mean
    return rows


def mean_group(row: Row) -> tuple[str, ...]:
    """A mean never mixes targets, directions or evidence classes."""
    return tuple(row[n] for n in ("target_a", "target_b", "better", "evidence_a", "evidence_b"))


def objections(rows: Sequence[Row], *, strict: bool = False) -> list[str]:
    """Why `--check` fails."""
    counts = {
        "worse": sum(row["verdict"] == "worse" for row in rows),
        "passed in A, and failed or missing in B": sum(
            row["status_a"] in WITH_FIGURES and row["status_b"] not in WITH_FIGURES for row in rows
        ),
        "inconclusive": strict * sum(row["verdict"] == "inconclusive" for row in rows),
    }
    found = [f"{count} {what}" for what, count in counts.items() if count]
    return found + ["nothing could be compared"] * all(row["ratio"] is None for row in rows)


def _target_pairs(a: Side, b: Side) -> list[tuple[str, str]]:
    ours, theirs = a.targets or [""], b.targets or [""]
    shared = [name for name in ours if name in theirs]
    if shared and (a.one_target or b.one_target):
        return [(name, name) for name in shared]
    if shared or a.axis:
        return [(name, name) for name in dict.fromkeys(ours + theirs)]
    if len(ours) > 1 and len(theirs) > 1:
        raise Problem(
            f"the two share no target's name ({', '.join(ours)}; and {', '.join(theirs)}); "
            f"choose one, as `{a.name}:{ours[0]}`"
        )
    return [(one, other) for one in ours for other in theirs]


def _pairs(a: Side, b: Side) -> Iterator[_Pair]:
    def figures(side: Side, target: str) -> dict[object, Point]:
        found: dict[object, Point] = {}
        for point in points_of(entry for entry in side.entries if entry.target == target):
            record = point.record
            rest = sorted((n, repr(v)) for n, v in record.identity.items() if n != side.axis)
            metric, main = point.row["metric"], [m for m in record.metrics if not is_part(m)]
            name = None if main == [metric] and not record.is_imported else metric
            found[record.workload, *rest, name] = point
        return found

    for ours, theirs in _target_pairs(a, b):
        one, other = figures(a, ours), figures(b, theirs)
        yield from ((one.get(case), other.get(case)) for case in one | other)


def _medians(point: Point) -> list[float]:
    """An imported row may have its one figure and no samples."""
    return point.medians or [point.row["median"]]


def _cause(pair: _Pair, sides: tuple[Side, Side], same_work: bool) -> str | None:
    """Why a pair cannot be compared."""
    for letter, figure, side in zip("AB", pair, sides, strict=True):
        if figure is None:
            record = next(filter(None, pair)).record
            gaps = [
                g
                for g in side.gaps
                if (g.workload, g.spelling["case"]) == (record.workload, record.case)
            ]
            return f"only {'B' if letter == 'A' else 'A'} has this case" + (
                f"; in {letter} it is {gaps[0].status}: {gaps[0].reason}" if gaps else ""
            )
        if figure.row["median"] is None:
            return f"{letter} is {figure.record.status}: {figure.record.reason}"
        if min(_medians(figure)) <= 0:
            return f"{letter} has figures of zero or less, which have no ratio"
    one, other = (_nature(figure, same_work) for figure in pair if figure)
    for what in one:
        if None not in (one[what], other[what]) and one[what] != other[what]:
            said = "" if what.startswith("work (the") else f": {one[what]} in A, {other[what]} in B"
            hint = "; `--same-work` says that it does not" * what.startswith("work (the")
            return f"the {what} differs{said}{hint}"
    return None


def _nature(figure: Point, same_work: bool) -> dict[str, object]:
    record, metric = figure.record, figure.record.metrics[figure.row["metric"]]
    nature: dict[str, object] = {
        "unit": metric.unit,
        "better direction": metric.better,
        "timing method": metric.method,
        "timing method (the cache)": record.conditions.get("protocol cache"),
        "timing method (rehearsal)": record.conditions.get("protocol rehearse"),
        "timing method's version": record.conditions.get("method"),
        "work (operations)": record.about.get("flops") or record.about.get("operations"),
        "work (bytes)": None if record.about.get("flops") else record.about.get("bytes"),
        "work (steps)": record.about.get("work"),
        "work (operands)": record.about.get("operands"),
    }
    command = record.conditions.get("command")
    declared = {
        "work (the command's arguments)": command and shlex.split(command)[1:],
        "work (the check)": record.conditions.get("check"),
        "work (the reference)": record.about.get("reference"),
    }
    return nature if same_work else nature | declared


def _row(one: Point | None, other: Point | None, axis: str | None) -> Row:
    either = one or other
    assert either
    record, metric = either.record, either.record.metrics[either.row["metric"]]
    case = either.entry.spelling.get("case", record.case)
    if axis:
        case = case_name({n: v for n, v in record.axes.items() if n != axis and f"{n}=" in case})
    row: Row = {"workload": record.workload, "case": case, "metric": either.row["metric"]}
    row |= dict.fromkeys(("ratio", "ci_low", "ci_high", "geometric_mean"))
    row |= {"verdict": "incomparable", "reason": None, "notes": [], "differs": {}}
    row |= {"unit": metric.unit, "better": metric.better}
    for letter, figure in (("a", one), ("b", other)):
        facts = {
            "target": figure and figure.entry.target,
            "median": figure and figure.row["median"],
            "evidence": figure and figure.entry.evidence,
            **{n: figure and getattr(figure.record, n) for n in ("status", "date", "id")},
        }
        row |= {f"{name}_{letter}": value for name, value in facts.items()}
    if one and other:
        ours, theirs = provenance_of(one.record), provenance_of(other.record)
        row["differs"] = {
            name: [ours.get(name), theirs.get(name)]
            for name in ours | theirs
            if ours.get(name) != theirs.get(name)
        }
        row["notes"] = list(_notes(one.record, other.record))
    return row


def provenance_of(record: Record) -> dict[str, Any]:
    facts = {"device": record.device, "driver": record.driver}
    facts["environment"] = record.provenance.get("environment")
    if compilers := (record.about.get("build") or {}).get("compilers"):
        # Sorted, since two parallel builds of one thing make their calls in different orders.
        flags = {call for compiler in compilers for call in compiler["flags"] if call}
        facts["build compiler"] = "; ".join(sorted(compiler["version"] for compiler in compilers))
        facts["build flags"] = "; ".join(sorted(flags))
    # The commit is what matters, not the branch or tag that led to it.
    uses = {
        "commit" if u[:7] == "commit:" else u.replace(":", " ", 1): v
        for u, v in record.uses.items()
    }
    conditions = {name: value for name, value in record.conditions.items() if name != "case"}
    return {**facts, **record.provenance.get("system", {}), **conditions, **uses, **facts}


def _notes(one: Record, other: Record) -> Iterator[str]:
    def facts(record: Record) -> dict[str, object]:
        stated = record.about.get("details", {}) | record.axes
        found = {name: stated.get(name) for name in ("precision", "steps", "epochs")}
        return found | {"precision": found["precision"] or "+".join(record.about.get("types", []))}

    ours, theirs = facts(one), facts(other)
    yield from (
        f"{n} differs: {v} in A, {theirs[n]} in B" for n, v in ours.items() if v != theirs[n]
    )
    for letter, record in (("A", one), ("B", other)):
        if record.status == "unverified":
            yield f"{letter} is unverified"
    if one.id == other.id:
        yield "both sides are one record"


def _verdict(one: Point, other: Point, cases: int, threshold: float) -> Row:
    if one.record.id == other.record.id:
        return {"ratio": 1.0, "ci_low": 1.0, "ci_high": 1.0, "verdict": "same"}
    better = one.row["better"]
    drift = _drift(one.record, other.record)
    ratio = judge_ratio(
        _medians(one), _medians(other), better=better, cases=cases, threshold=threshold, drift=drift
    )
    reason = "one process gives no interval" if ratio.ci_low is None else None
    return dataclasses.asdict(ratio) | {"reason": reason}


def _drift(one: Record, other: Record) -> float | None:
    """How far the control moved. Cases that were measured interleaved met the same drift."""
    controls = [
        [p.control_ms for p in (record.warmup, *record.processes) if p and p.control_ms]
        for record in (one, other)
    ]
    if one.session and one.session == other.session:
        return None
    if one.hardware[0] != other.hardware[0] or not all(controls):
        return 0.0
    return abs(math.log(statistics.median(controls[1]) / statistics.median(controls[0])))
