"""`bundle.json`: what a bundle holds, and each record's evidence class when it was packed."""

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


def log_name(record_id: str) -> str:
    return f"results/logs/{record_id}.log"


class Withheld(Stored):
    """A file that the workloads need, but that the bundle leaves out."""

    sha256: str | None
    """None if the file is small enough to be guessed from its hash, or may hold a secret."""
    why: str

    def line(self, name: str) -> str:
        return f"Not in the bundle ({self.why}): {name}" + (
            f", SHA-256 {self.sha256}" if self.sha256 else ""
        )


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
    """The config's keys from which a credential was taken out."""
    stand_ins: list[str] = Field(default_factory=list)
    """Files of a build's source that are unpacked empty, since only their names were used."""
    rewritten: list[str] = Field(default_factory=list)
    """The config's keys and the text files that have `~` in place of the home folder's path."""
    drawn_with: dict[str, str] = Field(default_factory=dict)
    """The versions of the software that drew the report and the figures. Old bundles lack it."""

    @property
    def listed(self) -> list[Listed]:
        return [line for line in self.today if isinstance(line, Listed)] + self.others

    def evidence(self, records: Mapping[str, Record]) -> Evidence:
        reasons = {note.id: note.reason for note in self.exclusions}

        today = [
            x if isinstance(x, Gap) else x.entry(records, reasons.get(x.id)) for x in self.today
        ]
        return Evidence(today, [line.entry(records, reasons.get(line.id)) for line in self.others])
