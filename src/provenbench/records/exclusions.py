"""Results that were withdrawn. The record stays as it is; a note beside it says why."""

from typing import Literal

from pydantic import Field

from provenbench.files.disk import write_whole
from provenbench.files.layout import Results
from provenbench.files.versioned import Stored, parse


class Exclusion(Stored):
    format: Literal[1] = 1
    id: str = Field(pattern=r"^[0-9a-f]{16}$")
    reason: str
    date: str


def exclusions(results: Results) -> dict[str, Exclusion]:
    """Read the notes by record id. A damaged note is an error, since ignoring it would undo it."""
    notes = (
        parse(Exclusion, path.read_bytes(), f"results/exclusions/{path.name}", "restore it")
        for path in sorted(results.exclusions.glob(f"{'[0-9a-f]' * 16}.json"))
    )
    return {note.id: note for note in notes}


def exclude(results: Results, note: Exclusion) -> None:
    write_whole(results.exclusions / f"{note.id}.json", note.model_dump_json() + "\n")


def restore(results: Results, record_id: str) -> None:
    (results.exclusions / f"{record_id}.json").unlink()
