"""Sides that can be ranked against each other, and the cases that they answer."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from provenbench.analysis.points import Point, grouped
from provenbench.study.cases import COMPARATOR_AXIS


@dataclass(frozen=True)
class Contest:
    title: str
    cases: list[dict[str, Point]]
    """Each by side. All of one evidence class, unit, method and amount of work."""


def contests_of(points: Sequence[Point]) -> Iterator[Contest]:
    for evidence, pool in grouped(
        (p for p in points if p.cost and not p.repeats_others), lambda p: p.entry.evidence
    ).items():
        rivals = [point for point in pool if COMPARATOR_AXIS in point.record.axes]
        mark = f" ({evidence})" * (evidence != "current")
        one_target = len({point.entry.target for point in rivals}) == 1

        def run(point: Point) -> str:
            label = point.entry.evidence != "current" and point.row["label"]
            return point.entry.target + f" @{label}" * bool(label)

        def rest(point: Point) -> tuple[object, ...]:
            axes = sorted(
                (n, repr(v)) for n, v in point.record.axes.items() if n != COMPARATOR_AXIS
            )
            return point.row["workload"], point.row["metric"], point.kind, *axes

        by_rival = [
            {f"{p.row[COMPARATOR_AXIS]}" + f" on {run(p)}" * (not one_target): p for p in case}
            for case in grouped(rivals, rest).values()
            if len({point.row[COMPARATOR_AXIS] for point in case}) > 1
        ]
        by_target = [
            {run(p): p for p in case} for case in grouped(pool, lambda p: (p.case, p.kind)).values()
        ]
        for title, cases in (("Implementations", by_rival), ("Targets", by_target)):
            if contested := [case for case in cases if len(case) > 1]:
                yield Contest(title + mark, contested)
