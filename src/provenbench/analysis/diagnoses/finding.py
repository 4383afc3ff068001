"""The type of a finding, and phrases that several diagnoses use."""

from collections.abc import Sequence
from dataclasses import dataclass

from provenbench.analysis.points import Point
from provenbench.model.numerals import rounded

_SHOWN = ("id", "workload", "case", "target", "metric", "label", "median", "unit", "evidence")


@dataclass(frozen=True)
class Finding:
    """Something suspicious in some results, and the experiment that would explain it."""

    kind: str
    points: Sequence[Point]
    sentence: str
    next_experiment: str

    @property
    def evidence(self) -> str:
        return self.points[0].entry.evidence

    def for_json(self) -> dict[str, object]:
        rows = [{name: getattr(point.row, name) for name in _SHOWN} for point in self.points]
        words = {"sentence": self.sentence, "next_experiment": self.next_experiment}
        return {"kind": self.kind, **words, "evidence": self.evidence, "rows": rows}


def with_unit(point: Point, value: float | None = None) -> str:
    """Format a result's median, or another value in its unit."""
    return f"{rounded(point.median if value is None else value)} {point.metric.unit}".strip()


def where(point: Point) -> str:
    label = f" (run {point.row.label})" if point.row.label else ""
    return f"{point.name} on {point.entry.target}{label}"


def and_others(count: int) -> str:
    """Return a sentence saying that a finding holds for `count` − 1 more cases."""
    verb = "does" if count == 2 else "do"
    return f" So {verb} {count - 1} more of its cases." if count > 1 else ""


def listed(words: Sequence[str]) -> str:
    """Join words as `a, b and c`, and shorten a long list."""
    words = [*words[:5], f"{len(words) - 5} more"] if len(words) > 6 else words
    return " and ".join(filter(None, (", ".join(words[:-1]), words[-1])))
