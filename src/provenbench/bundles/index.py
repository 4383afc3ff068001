"""`bundle.json`: what a bundle holds, and the class that each record had when it was made."""

from collections.abc import Mapping
from typing import Literal

from pydantic import Field

from provenbench.files.versioned import Stored
from provenbench.records.evidence import Evidence, Gap
from provenbench.records.exclusions import Exclusion
from provenbench.records.listing import Listed
from provenbench.records.record import Record

NAME = "bundle.json"
TODAY_TABLE, FULL_TABLE = "results/summary.csv", "results/all.csv"


def record_name(record_id: str) -> str:
    return f"results/records/{record_id}.json"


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
    """The targets that the publisher measured. The others were merged or imported."""
    prices: dict[str, float]
    withheld: dict[str, Withheld]
    redacted: list[str]
    """Variables whose values were taken out of the config."""
    stand_ins: list[str] = Field(default_factory=list)
    """Files of a build's source that are unpacked empty, since only their names were used."""

    @property
    def listed(self) -> list[Listed]:
        return [line for line in self.today if isinstance(line, Listed)] + self.others

    def evidence(self, records: Mapping[str, Record]) -> Evidence:
        reasons = {note.id: note.reason for note in self.exclusions}

        today = [
            x if isinstance(x, Gap) else x.entry(records, reasons.get(x.id)) for x in self.today
        ]
        return Evidence(today, [line.entry(records, reasons.get(line.id)) for line in self.others])
