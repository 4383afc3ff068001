"""Records on disk, a file each. Nothing here changes or deletes one."""

import itertools
from collections.abc import Iterator
from pathlib import Path

from provenbench.disk import write_whole
from provenbench.errors import Problem, warn_once
from provenbench.layout import Results, slug
from provenbench.records.record import Record
from provenbench.stored import parse


class Store:
    def __init__(self, results: Results, folder: Path | None = None) -> None:
        """By default, the study's own records."""
        self._results, self._records = results, folder or results.records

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

    def by_basis(self, target: str, workload: str) -> dict[str, list[Path]]:
        """By the first 16 digits."""
        paths: dict[str, list[Path]] = {}
        for path in self._folder(target, workload).glob("*.json"):
            paths.setdefault(path.name[:16], []).append(path)
        return paths

    def of(self, target: str, workload: str) -> Iterator[Record]:
        return self.read(list(self._folder(target, workload).glob("*.json")))

    def all(self) -> Iterator[Record]:
        return self.read(sorted(self._records.glob("*/*/*.json")))

    def ids(self) -> set[str]:
        return {path.stem[17:] for path in self._records.glob("*/*/*.json")}

    def targets(self) -> set[str]:
        firsts = (itertools.islice(f.glob("*/*.json"), 1) for f in self._records.glob("*"))
        return {record.target for paths in firsts for record in self.read(list(paths))}

    def read(self, paths: list[Path]) -> Iterator[Record]:
        """One damaged file must not cost the rest: it is named, and left where it is."""
        for path in paths:
            name = path.relative_to(self._results.folder.parent)
            try:
                yield parse(Record, path.read_bytes(), name, "it is ignored; restore or delete it")
            except Problem as problem:
                warn_once(str(problem))

    def _folder(self, target: str, workload: str) -> Path:
        return self._records / slug(target) / slug(workload)
