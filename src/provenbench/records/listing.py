"""The list of today's records: the one input from which Snakemake makes tables and the report.

Whether a record is current follows from its key, which no file time shows. The list turns that
into a file, and Snakemake decides from there on what is out of date.
"""

from collections.abc import Mapping
from typing import Literal

from provenbench import __version__
from provenbench.files.digests import digest, path_digest
from provenbench.files.layout import PUBLISHED
from provenbench.files.versioned import Stored
from provenbench.model.axes import Value
from provenbench.model.errors import MachineFault
from provenbench.records import merged
from provenbench.records.evidence import Entry, Gap, Line, stores_of
from provenbench.records.exclusions import exclusions
from provenbench.records.record import Record
from provenbench.study.loading import Study


class Listed(Stored):
    """An `Entry` that names its record by id."""

    id: str
    target: str
    evidence: Literal["current", "historical", "carried-forward", "excluded"]
    spelling: dict[str, Value]

    def entry(self, records: Mapping[str, Record], withdrawn: str | None = None) -> Entry:
        return Entry(records[self.id], self.target, self.evidence, self.spelling, withdrawn)


def listed(entry: Entry) -> Listed:
    fields = {name: getattr(entry, name) for name in ("target", "evidence", "spelling")}
    return Listed(id=entry.record.id, **fields)


class _Listing(Stored):
    context: str
    """A digest of whatever else the outputs show, such as history and prices."""
    lines: list[Listed | Gap]


def listing_text(study: Study, today: list[Line], target: str | None = None) -> str:
    """List today's lines: those of the whole study, or those in one target's table."""
    context: list[object] = [__version__]
    if target is None:
        context += [
            [sorted(store.ids()) for store in stores_of(study).values()],
            {name: note.reason for name, note in exclusions(study.results).items()},
            study.config.model_dump(include={"targets", "publication"}),
            {n: [f.model_dump() for f in w.figures] for n, w in study.config.workloads.items()},
            path_digest(study.root / PUBLISHED),
            merged.prices(study),
            study.title,
        ]
    lines = [
        line if isinstance(line, Gap) else listed(line)
        for line in today
        if target is None
        or (line.target == target and (isinstance(line, Gap) or line.evidence == "current"))
    ]
    return _Listing(context=digest(context), lines=lines).model_dump_json()


def read_listing(study: Study, text: str) -> list[Line]:
    """Read a list, and the records that it names."""
    lines = _Listing.model_validate_json(text).lines
    ids = {line.id for line in lines if isinstance(line, Listed)}
    records = {r.id: r for store in stores_of(study).values() for r in store.with_ids(ids)}
    if len(records) < len(ids):
        raise MachineFault("a record was deleted or damaged during the sweep; run it again")
    return [line if isinstance(line, Gap) else line.entry(records) for line in lines]
