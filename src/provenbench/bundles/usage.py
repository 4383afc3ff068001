"""Which files of a folder or of a build's source the records show to be used."""

import collections
import posixpath
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from pathlib import PurePosixPath

from provenbench.model.placeholders import fill
from provenbench.provenance.declared_uses import source_of
from provenbench.records.record import Record
from provenbench.study.loading import Study

KEEPS_FOLDER = ".gitkeep"


@dataclass(frozen=True)
class Usage:
    """What was touched in a folder, in the notation of a build's `files_used`."""

    touched: frozenset[str]

    def covers(self, name: str) -> bool:
        """Tell whether a file was touched, or a folder above it was used as a whole."""
        return name in self.touched or any(str(p) in self.touched for p in _folders_of(name))

    def lists(self, name: str) -> bool:
        """Tell whether a file's name was seen, because its folder was listed."""
        return posixpath.join(posixpath.dirname(name), "*") in self.touched

    def folders_needed(self, names: Iterable[str]) -> set[str]:
        """Pick the folders of some files that must exist, even if those files are left out."""
        needed = {str(p) for entry in self.touched for p in _folders_of(f"{entry}.")}
        folders = {str(folder) for name in names for folder in _folders_of(name)}
        return {folder for folder in folders if folder in needed or self.lists(folder)}

    def among(self, names: Collection[str]) -> set[str]:
        """Return the entries that are about these files. The others name what a build made."""
        folders = {str(folder) for name in names for folder in _folders_of(name)}
        marked = {f"{folder}{mark}" for folder in folders for mark in ("", "/", "/*")}
        return {"*", *names, *marked} & self.touched


def _folders_of(name: str) -> Sequence[PurePosixPath]:
    return PurePosixPath(f"{name}x").parents[:-1]  # the letter keeps a final dot a name


def usage_of_source(records: Collection[Record]) -> Usage | None:
    """Join what the records' builds and cases used. Return None if any does not say."""
    builds = [record.about.get("build") for record in records]
    lists = [build["files_used"] for build in builds if build and "files_used" in build]
    if not records or len(lists) < len(records):
        return None
    return Usage(frozenset(name for names in lists for name in names))


def usage_of_folder(folder: str, records: Collection[Record]) -> Usage | None:
    """Return what the records used in a folder of the study, or None for all of it."""
    if any(record.about.get("unobserved") for record in records):
        return None
    uses = (use.partition(":") for record in records for use in record.uses)
    marked = (f"{n}/*" if k == "listing" else n for k, _, n in uses if k in ("file", "listing"))
    touched = {name.removeprefix(f"{folder}/") for name in marked if name.startswith(f"{folder}/")}
    # A folder of which very many files were read is recorded in place of those files.
    return Usage(frozenset(touched)) if any(name[-1] != "*" for name in touched) else None


def read_by_harness(study: Study) -> dict[str, set[str]]:
    """List, by source, the files in `{build}` that provenbench itself reads, unobserved."""
    found: dict[str, set[str]] = collections.defaultdict(set)
    for workload in study.workloads.values():
        entry = workload.entry
        paths = [entry.stdin, entry.library, *(check.against for check in entry.check or [])]
        names = [path.partition("{build}/")[2] for path in paths if path and "{build}/" in path]
        for case in workload.cases:
            if entry.build and (source := source_of(entry.build, case.stated)[0]):
                found[source] |= {posixpath.normpath(fill(name, case.stated)) for name in names}
    return found
