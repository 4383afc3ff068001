"""What a chart holds. Drawing is apart, being slow to load."""

from dataclasses import dataclass, field
from pathlib import Path

from provenbench.analysis.points import grouped
from provenbench.analysis.rows import Row
from provenbench.files.layout import Results
from provenbench.report.made import data_digest
from provenbench.study.cases import COMPARATOR_AXIS

Panel = dict[str, list[Row]]
"""By label: the one row of a bar, or the rows of a line."""


@dataclass(frozen=True)
class Chart:
    name: str
    title: str
    unit: str
    better: str | None
    by_throughput: bool
    along: str | None
    """The size that its lines run over. None for bars."""
    panels: dict[str, Panel]
    note: str = ""
    across: int | None = None
    """Panels in a row."""
    own_axes: dict[str, tuple[str | None, str]] = field(default_factory=dict)
    """By panel: its `along` and its unit, where they are not the chart's."""
    formats: tuple[str, ...] = ("png", "svg")

    def axes_of(self, panel: str) -> tuple[str | None, str]:
        return self.own_axes.get(panel, (self.along, self.unit))

    @property
    def rows(self) -> list[Row]:
        return [row for panel in self.panels.values() for rows in panel.values() for row in rows]

    @property
    def digest(self) -> str:
        # Another workload's axes are empty columns here, and must not redraw this chart.
        filled = [{n: v for n, v in row.items() if v is not None} for row in self.rows]
        return data_digest([{"title": self.title, "note": self.note}, *filled])

    def extent(self, row: Row) -> list[float] | None:
        """The figure as it is drawn, then its interval."""
        if row["median"] is None:
            return None
        values = [
            row["median"] if row[n] is None else row[n] for n in ("median", "ci_low", "ci_high")
        ]
        if self.by_throughput:
            return [row["throughput"] * row["median"] / values[index] for index in (0, 2, 1)]
        return values

    def paths(self, results: Results) -> list[Path]:
        return [results.figures / f"{self.name}.{suffix}" for suffix in self.formats]

    @property
    def caption(self) -> str:
        return f"{self.title}: TEMP"

    def to_json(self) -> str:
        import dataclasses
        import json

        d = dataclasses.asdict(self)
        return json.dumps(d)

    @staticmethod
    def from_json(text: str) -> "Chart":
        import json

        return Chart(**json.loads(text))


def labels_of(rows: list[Row]) -> list[str]:
    rivals, targets = ({row.get(name) for row in rows} for name in (COMPARATOR_AXIS, "target"))

    devices = {
        t: {r["device"] for r in own} for t, own in grouped(rows, lambda r: r["target"]).items()
    }

    def label(row: Row) -> str:
        parts: list[str] = (
            [str(row[COMPARATOR_AXIS])]
            if len(rivals) > 1 and row.get(COMPARATOR_AXIS) is not None
            else []
        )
        parts += [row["target"]] if len(targets) > 1 or not parts else []
        if row.get(COMPARATOR_AXIS) == "numpy" and len(devices[row["target"]]) > 1:
            parts[0] += " (CPU)"
        marks = [row["evidence"], row["label"], (row["date"] or "")[:10]]
        return " on ".join(parts) + f" ({', '.join(filter(None, marks))})" * bool(
            row["evidence"] != "current"
        )

    return list(map(label, rows))
