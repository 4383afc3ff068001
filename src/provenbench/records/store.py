"""Records on disk, a file each. Nothing here changes or deletes one."""

import glob
import itertools
import operator
import os
import re
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path

from provenbench.files.disk import write_whole
from provenbench.files.layout import Results, slug
from provenbench.files.versioned import parse
from provenbench.model.errors import Problem, warn_once
from provenbench.records.record import Record, age_order

# The first is the record's own: only its axes come before it, and none may have that name.
_DATE = re.compile(rb'"date":\s*(?:"([^"]*)"|null)')
_KEEP_ACCESS_TIME = getattr(os, "O_NOATIME", 0)  # setting it takes longer than the read


class Store:
    def __init__(self, results: Results, folder: Path | None = None) -> None:
        """By default, the study's own records."""
        self._records = folder or results.records
        self._study = f"{results.folder.parent}/"
        self._last: Record | None = None

    def path(self, record: Record) -> Path:
        # The basis is in the name, so that planning reads only the records that can be current.
        folder = self._folder(record.target, record.workload)
        return folder / f"{record.basis[:16]}-{record.id}.json"

    def add(self, record: Record) -> None:
        write_whole(self.path(record), record.model_dump_json() + "\n")

    def add_new(self, records: list[Record]) -> int:
        """An imported record's id follows from its content, so a second import adds nothing."""
        new = [record for record in records if not self.path(record).exists()]
        for record in new:
            self.add(record)
        return len(new)

    def by_basis(self, target: str, workload: str) -> dict[str, list[str]]:
        """By the first 16 digits."""
        folder = str(self._folder(target, workload))
        paths: dict[str, list[str]] = {}
        for name in glob.glob("*.json", root_dir=folder):  # noqa: PTH207
            paths.setdefault(name[:16], []).append(f"{folder}/{name}")
        return paths

    def of(self, target: str, workload: str) -> Iterator[Record]:
        return self.read(self._folder(target, workload).glob("*.json"))

    def all(self) -> Iterator[Record]:
        return self.read(sorted(self._paths()))

    def oldest_first(self) -> Iterator[Record]:
        return self.by_age(self._paths())

    def ids(self) -> set[str]:
        return {path.rpartition("-")[2].removesuffix(".json") for path in self._paths()}

    def with_ids(self, ids: Collection[str]) -> Iterator[Record]:
        return self.read(path for path in self._paths() if path[-21:-5] in ids)

    def targets(self) -> set[str]:
        firsts = (itertools.islice(f.glob("*/*.json"), 1) for f in self._records.glob("*"))
        return {record.target for paths in firsts for record in self.read(paths)}

    def by_age(self, paths: Collection[Path | str], *, reverse: bool = False) -> Iterator[Record]:
        """Only the dates are read ahead, so the caller pays for no more records than it takes."""
        dated = [(_date_in(path) if len(paths) > 1 else b"", path) for path in paths]
        dated.sort(key=operator.itemgetter(0), reverse=reverse)
        for _, same in itertools.groupby(dated, operator.itemgetter(0)):
            yield from sorted(self.read(path for _, path in same), key=age_order, reverse=reverse)

    def read(self, paths: Iterable[Path | str]) -> Iterator[Record]:
        """One damaged file must not cost the rest: it is named, and left where it is."""
        for path in paths:
            name = str(path).removeprefix(self._study)
            try:
                record = parse(Record, _bytes_of(path), name, "it is ignored; restore or delete it")
            except Problem as problem:
                warn_once(str(problem))
                continue
            if self._last and self._last.provenance == record.provenance:
                record.provenance = self._last.provenance  # a third of its memory
            self._last = record
            yield record

    def _paths(self) -> list[str]:
        """As text: with 100,000 of them, `Path` would take as long as reading the files."""
        return glob.glob(f"{glob.escape(str(self._records))}/*/*/*.json")  # noqa: PTH207

    def _folder(self, target: str, workload: str) -> Path:
        return self._records / slug(target) / slug(workload)


def _bytes_of(path: Path | str) -> bytes:
    with open(path, "rb", buffering=0) as file:  # noqa: PTH123
        return file.read()


def _start_of(path: Path | str) -> bytes:
    try:
        descriptor = os.open(path, os.O_RDONLY | _KEEP_ACCESS_TIME)
    except PermissionError:  # only a file's owner may ask for that
        return b""
    try:
        return os.read(descriptor, 1024)
    finally:
        os.close(descriptor)


def _date_in(path: Path | str) -> bytes:
    """A file that has none is damaged. It counts as the newest, so that it is read and named."""
    match = _DATE.search(_start_of(path)) or _DATE.search(_bytes_of(path))
    return match[1] or b"" if match else b"~"
