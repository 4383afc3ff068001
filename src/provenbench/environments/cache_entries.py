"""Tells what provenbench put in the cache from the user's files there.

An entry is a file or folder such as `packages/SHA256`. Its name and its content decide, so the
cache of an earlier release needs no mark.
"""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path

from provenbench.environments import datasets, folders
from provenbench.files.digests import path_digest
from provenbench.files.disk import is_partial

_SHORT, _SHA256 = "[0-9a-f]{16}", "[0-9a-f]{64}"


def _in_image(home: Path) -> Iterable[Path]:
    return (path for path in home.iterdir() if not folders.is_temporary(path))


def _in_environment(home: Path) -> Iterable[Path]:
    for path in home.iterdir():
        if path.name in ("env", "root") and not path.is_symlink():
            yield from folders.added_files(path)
        elif not (path.name in ("env.seal", "root.seal") or folders.is_temporary(path)):
            yield path


def _in_package(folder: Path) -> Iterable[Path]:
    return (p for p in folder.iterdir() if not is_partial(p) and path_digest(p) != folder.name)


def _in_repository(folder: Path) -> Iterable[Path]:
    """Accept a bare repository, and the temporary folder of a clone that was killed."""
    if folders.is_temporary(folder):
        return (path for path in folder.iterdir() if path.name != "clone")
    return () if (folder / "HEAD").is_file() and (folder / "objects").is_dir() else folder.iterdir()


@dataclass(frozen=True)
class Kind:
    """One folder of the cache."""

    names: str
    """A regular expression for the names that provenbench gives its entries."""
    foreign_in: Callable[[Path], Iterable[Path]] = lambda _: ()
    """Lists the user's files in an entry. By default, a tool fills the entry as it likes."""

    def first_foreign(self, entry: Path) -> Path | None:
        """Return the entry or a file in it that provenbench did not write, if there is one."""
        if entry.is_symlink() or not re.fullmatch(self.names, entry.name):
            return entry
        if entry.is_dir():
            return next(iter(self.foreign_in(entry)), None)
        return None if entry.suffix else entry  # the names of folders have no suffix


KINDS = {
    "images": Kind(_SHORT, _in_image),
    "environments": Kind(rf"{_SHORT}(-mounted|-x86_64|-aarch64)?", _in_environment),
    "compiled": Kind(rf"{_SHORT}-(docker|apptainer|prefix)(@[0-9a-f]{{8}})?(\.seal)?"),
    "extensions": Kind(_SHORT),
    "packages": Kind(_SHA256, _in_package),
    "datasets": Kind(rf"{_SHORT}(\.names)?", datasets.added_files),
    # The solver and apt name these.
    "index": Kind(
        r"[0-9a-f]{8}\.(json|info\.json|lock|shards-cache-v\d+)|shards-v\d+"
        r"|debian-\w+-(amd64|arm64)"
    ),
    "repositories": Kind(rf"{_SHA256}|tmp\w{{8}}", _in_repository),
}
