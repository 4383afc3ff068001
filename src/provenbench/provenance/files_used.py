"""A build's `files_used`: the files of its source that a bundle needs in order to rebuild it.

Names are relative to the build's folder. `NAME/` is a folder that had to exist, and `NAME/*` is a
folder that was listed.
"""

import os
import posixpath
import re
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from provenbench.model.events import Observed
from provenbench.study import subfolders


def touched_in_build(
    build: Path, checkout: Path, events: Sequence[Observed], ignored: re.Pattern[str]
) -> set[str]:
    """List the paths that were touched in a build's folder, or read in the rest of its checkout.

    A written file counts, since a build may append to a file of the source, or rename it.
    """
    accesses = [pair for event in events for pair in event["accesses"]]
    prefixes, touched = (f"{build}/", f"{build.resolve()}/"), set()
    for access, name in accesses:
        exists = access in ("read", "written") or os.path.lexists(name)
        if not exists or not f"{name}/".startswith(prefixes):
            continue
        # A file that was reached through a link needs both the link and its target.
        for path in {name, os.path.realpath(name)}:
            is_folder = Path(path).is_dir() and not Path(path).is_symlink()
            mark = "" if not is_folder else "/*" if access == "listed" else "/"
            touched |= {(path + mark).removeprefix(p) for p in prefixes if f"{path}/".startswith(p)}
    read = (name for access, name in accesses if access in ("read", "run"))
    outside = subfolders.names_of_rest(read, checkout, build)
    return {name for name in touched if name and not ignored.search(f"/./{name}")} | outside


@dataclass(frozen=True)
class Usage:
    """The paths that were touched in a folder, written as in `files_used`."""

    touched: frozenset[str]

    def covers(self, name: str) -> bool:
        """Tell whether a file was touched, or a folder above it was used as a whole."""
        return name in self.touched or any(str(p) in self.touched for p in _folders_of(name))

    def lists(self, name: str) -> bool:
        """Tell whether a file's name was seen, because its folder was listed."""
        return posixpath.join(posixpath.dirname(name), "*") in self.touched

    def folders_needed(self, names: Iterable[str]) -> set[str]:
        """Return the folders of these files that must exist, even if the files are left out."""
        needed = {str(p) for entry in self.touched for p in _folders_of(f"{entry}.")}
        folders = {str(folder) for name in names for folder in _folders_of(name)}
        return {folder for folder in folders if folder in needed or self.lists(folder)}

    def among(self, names: Collection[str]) -> set[str]:
        """Return the touched paths that refer to these files. The rest are build products."""
        folders = {str(folder) for name in names for folder in _folders_of(name)}
        marked = {f"{folder}{mark}" for folder in folders for mark in ("", "/", "/*")}
        return {"*", *names, *marked} & self.touched


def _folders_of(name: str) -> Sequence[PurePosixPath]:
    return PurePosixPath(f"{name}x").parents[:-1]  # with the `x`, a final `.` is not dropped
