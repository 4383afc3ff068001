"""A finding, and the words that its sentences share."""

from collections.abc import Sequence
from dataclasses import dataclass

from provenbench.analysis.points import Point
from provenbench.analysis.rows import Row
from provenbench.model.numerals import rounded

_SHOWN = ("id", "workload", "case", "target", "metric", "label", "median", "unit", "evidence")


@dataclass(frozen=True)
class Finding:
    kind: str
    points: Sequence[Point]
    sentence: str
    next_experiment: str

    @property
    def evidence(self) -> str:
        return self.points[0].entry.evidence

    def as_row(self) -> Row:
        words = {
            name: getattr(self, name)
            for name in ("kind", "sentence", "next_experiment", "evidence")
        }
        return words | {"rows": [{name: p.row[name] for name in _SHOWN} for p in self.points]}


def figure(point: Point, value: float | None = None) -> str:
    return f"{rounded(point.row['median'] if value is None else value)} {point.row['unit']}".strip()


def where(point: Point) -> str:
    label = f" (run {point.row['label']})" if point.row["label"] else ""
    return f"{point.name} on {point.entry.target}{label}"


def and_others(count: int) -> str:
    """Follows the sentence about the first of `count` cases."""
    return f" So do{'es' * (count == 2)} {count - 1} more of its cases." * (count > 1)


def listed(words: Sequence[str]) -> str:
    words = [*words[:5], f"{len(words) - 5} more"] if len(words) > 6 else words
    return " and ".join(filter(None, (", ".join(words[:-1]), words[-1])))
