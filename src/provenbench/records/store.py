"""Records on disk, in a file each, and notes that withdraw them. No stored record is changed."""

import contextlib
import glob
import itertools
import operator
import os
import re
from collections.abc import Callable, Collection, Iterable, Iterator
from pathlib import Path
from typing import Literal

from pydantic import Field

from provenbench.files.disk import write_whole
from provenbench.files.layout import Results, slug
from provenbench.files.versioned import Stored, parse
from provenbench.model.errors import Problem, warn_once
from provenbench.records.kept import HeldFiles
from provenbench.records.record import Record, age_order

# The first match is the record's date: only its axes come earlier, and no axis may be named `date`.
_DATE = re.compile(rb'"date":\s*(?:"([^"]*)"|null)')
_KEEP_ACCESS_TIME = getattr(os, "O_NOATIME", 0)  # updating it takes longer than the read


class _Unread(Stored):
    """An object whose content is skipped."""


class _WithoutProvenance(Record):
    provenance: _Unread  # type: ignore[assignment]
    protocol: _Unread  # type: ignore[assignment]


class Store:
    """A folder of records: by default, `results/records`."""

    def __init__(self, results: Results, folder: Path | None = None) -> None:
        self._results = results
        self._records = folder or results.records
        self._study = f"{results.folder.parent}/"
        self._last: Record | None = None

    def path(self, record: Record) -> Path:
        # The basis is in the name, so that planning reads only the records that can be current.
        folder = self._folder(record.target, record.workload)
        return folder / f"{record.basis[:16]}-{record.id}.json"

    def add(self, record: Record) -> None:
        write_whole(self.path(record), record.model_dump_json() + "\n")

    def add_measured(self, record: Record, kept: HeldFiles | None = None) -> None:
        """Add a record that was just measured, with a failure's log and its kept files."""
        if kept and kept.names:
            kept.store_in(self._results.kept_folder(record.id))
        if record.log:
            write_whole(self._results.failure_log(record.id), record.log)
        self.add(record)

    def add_new(self, records: list[Record]) -> int:
        """Add all the records that are not stored yet, or none. Return how many those are."""
        new = [record for record in records if not self.has(record)]
        with contextlib.ExitStack() as undo:
            for record in new:
                undo.callback(_remove, self.path(record))
                self.add(record)
            undo.pop_all()
        return len(new)

    def has(self, record: Record) -> bool:
        return self.path(record).exists()

    def by_basis(self, target: str, workload: str) -> dict[str, list[str]]:
        """Return the files of a workload on a target, by the first 16 digits of their basis."""
        folder = str(self._folder(target, workload))
        paths: dict[str, list[str]] = {}
        for name in glob.glob("*.json", root_dir=folder):  # noqa: PTH207
            paths.setdefault(name[:16], []).append(f"{folder}/{name}")
        return paths

    def for_workload(self, target: str, workload: str) -> Iterator[Record]:
        return self.read(self._folder(target, workload).glob("*.json"))

    def all(self) -> Iterator[Record]:
        return self.read(sorted(self.paths()))

    def ids(self) -> set[str]:
        return {path.rpartition("-")[2].removesuffix(".json") for path in self.paths()}

    def with_ids(self, ids: Collection[str]) -> Iterator[Record]:
        return self.read(path for path in self.paths() if path[-21:-5] in ids)

    def targets(self) -> set[str]:
        firsts = (itertools.islice(f.glob("*/*.json"), 1) for f in self._records.glob("*"))
        return {record.target for paths in firsts for record in self.read(paths)}

    def by_age(self, paths: Collection[Path | str], *, reverse: bool = False) -> Iterator[Record]:
        """Yield records oldest first. Only dates are read ahead, so stopping early saves time."""
        dated = [(_date_in(path) if len(paths) > 1 else b"", path) for path in paths]
        dated.sort(key=operator.itemgetter(0), reverse=reverse)
        for _, same in itertools.groupby(dated, operator.itemgetter(0)):
            yield from sorted(self.read(path for _, path in same), key=age_order, reverse=reverse)

    def read(self, paths: Iterable[Path | str]) -> Iterator[Record]:
        """Yield the records in some files. A damaged one is named, skipped and left in place."""
        for record in filter(None, (self._parse(Record, path, warn_once) for path in paths)):
            if self._last and self._last.provenance == record.provenance:
                record.provenance = self._last.provenance  # a third of its memory
            self._last = record
            yield record

    def without_provenance(self, path: str, warn: Callable[[str], None]) -> Record | None:
        """Read a record faster, for its rows alone: `provenance` and `protocol` may be unusable."""
        record = self._parse(_WithoutProvenance, path, warn)
        # An earlier release's compilers and libraries follow from the provenance.
        is_earlier = record and record.compilers is None and not record.is_imported
        return self._parse(Record, path, warn) if is_earlier else record

    def _parse(
        self, model: type[Record], path: Path | str, warn: Callable[[str], None]
    ) -> Record | None:
        name = str(path).removeprefix(self._study)
        try:
            return parse(model, _bytes_of(path), name, "it is ignored; restore or delete it")
        except Problem as problem:
            warn(str(problem))
            return None

    def paths(self) -> list[str]:
        """Return every file, as text: making a `Path` takes as long as reading the file."""
        return glob.glob(f"{glob.escape(str(self._records))}/*/*/*.json")  # noqa: PTH207

    def _folder(self, target: str, workload: str) -> Path:
        return self._records / slug(target) / slug(workload)


def _remove(path: Path) -> None:
    """Remove a record that was just written, and its folders if that leaves them empty."""
    with contextlib.suppress(OSError):
        path.unlink(missing_ok=True)
        path.parent.rmdir()
        path.parent.parent.rmdir()


def _bytes_of(path: Path | str, *, only_start: bool = False) -> bytes:
    try:
        descriptor = os.open(path, os.O_RDONLY | _KEEP_ACCESS_TIME)
    except PermissionError:  # only a file's owner may ask for that
        descriptor = os.open(path, os.O_RDONLY)
    try:
        if only_start:
            return os.read(descriptor, 1024)
        return b"".join(iter(lambda: os.read(descriptor, 65536), b""))
    finally:
        os.close(descriptor)


def _date_in(path: Path | str) -> bytes:
    """Return a file's date. A file with none sorts as the newest, to be read and named damaged."""
    match = _DATE.search(_bytes_of(path, only_start=True)) or _DATE.search(_bytes_of(path))
    return match[1] or b"" if match else b"~"


class Exclusion(Stored):
    """A note that says why a result was withdrawn."""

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
