"""Records on disk, a file each. Nothing here changes or deletes one."""

import functools
import sys
from collections.abc import Iterator
from pathlib import Path

from provenbench.disk import write_whole
from provenbench.errors import Problem
from provenbench.layout import Results, slug
from provenbench.records.record import Record
from provenbench.stored import parse


class Store:
    def __init__(self, results: Results) -> None:
        self._results = results

    def path(self, record: Record) -> Path:
        # The basis is in the name, so that planning reads only the records that can be current.
        folder = self._folder(record.target, record.workload)
        return folder / f"{record.basis[:16]}-{record.id}.json"

    def add(self, record: Record) -> None:
        write_whole(self.path(record), record.model_dump_json() + "\n")

    def by_basis(self, target: str, workload: str) -> dict[str, list[Path]]:
        """By the first 16 digits."""
        paths: dict[str, list[Path]] = {}
        for path in self._folder(target, workload).glob("*.json"):
            paths.setdefault(path.name[:16], []).append(path)
        return paths

    def of(self, target: str, workload: str) -> Iterator[Record]:
        return self.read(list(self._folder(target, workload).glob("*.json")))

    def all(self) -> Iterator[Record]:
        return self.read(sorted(self._results.records.glob("*/*/*.json")))

    def read(self, paths: list[Path]) -> Iterator[Record]:
        """One damaged file must not cost the rest: it is named, and left where it is."""
        for path in paths:
            name = path.relative_to(self._results.folder.parent)
            try:
                yield parse(Record, path.read_bytes(), name, "it is ignored; restore or delete it")
            except Problem as problem:
                _warn_once(str(problem))

    def _folder(self, target: str, workload: str) -> Path:
        return self._results.records / slug(target) / slug(workload)


@functools.cache
def _warn_once(message: str) -> None:
    print(message, file=sys.stderr)
