"""`bundle.json`: what a bundle holds, and the class that each record had when it was made."""

from collections.abc import Mapping
from typing import Any, Literal

from provenbench.files.versioned import Stored
from provenbench.model.axes import Value
from provenbench.records.evidence import Entry, Evidence, Gap, Line
from provenbench.records.exclusions import Exclusion
from provenbench.records.record import Record

NAME = "bundle.json"
TODAY_TABLE, FULL_TABLE = "results/summary.csv", "results/all.csv"


def record_name(record_id: str) -> str:
    return f"results/records/{record_id}.json"


class Listed(Stored):
    id: str
    target: str
    evidence: Literal["current", "historical", "carried-forward", "excluded"]
    spelling: dict[str, Value]


class Withheld(Stored):
    """A file that the workloads need, and that the bundle names by its hash alone."""

    sha256: str | None
    why: str


class Index(Stored):
    format: Literal[1] = 1
    statistics: int
    provenbench: str
    title: str
    today: list[Listed | Gap]
    others: list[Listed]
    exclusions: list[Exclusion]
    own_targets: list[str]
    """The rest were merged or imported."""
    prices: dict[str, float]
    withheld: dict[str, Withheld]
    redacted: list[str]
    """Variables whose values were taken out of the config."""

    @property
    def listed(self) -> list[Listed]:
        return [line for line in self.today if isinstance(line, Listed)] + self.others

    def evidence(self, records: Mapping[str, Record]) -> Evidence:
        reasons = {note.id: note.reason for note in self.exclusions}

        def entry(line: Listed) -> Entry:
            spelling: dict[str, Any] = line.spelling
            return Entry(
                records[line.id], line.target, line.evidence, spelling, reasons.get(line.id)
            )

        today: list[Line] = [entry(x) if isinstance(x, Listed) else x for x in self.today]
        return Evidence(today, list(map(entry, self.others)))


def listing(entry: Entry) -> Listed:
    facts = {name: getattr(entry, name) for name in ("target", "evidence", "spelling")}
    return Listed(id=entry.record.id, **facts)
