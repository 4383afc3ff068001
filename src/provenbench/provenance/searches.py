"""Notices a new Python module or C header that would hide another, or supply a missing one.

A search tries hundreds of names in each folder on its path, so one use stands for a folder with
all of the names: `KIND:FOLDER named A/B/C`. Its version lists those that are there.
"""

import collections
import contextlib
import os
import re
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path

from provenbench.worker.observation.modules import MODULE_SUFFIXES

_NAMED = " named "
_IMPORT = re.compile(
    rb"""\bfrom[ \t]+\.*(\w+)|\bimport[ \t]+([\w., \t]+)|(?:import_module|__import__)\(["'](\w+)"""
)


def use_of(kind: str, folder: str, names: Iterable[str]) -> str:
    return f"{kind}:{folder}{_NAMED}{'/'.join(sorted(names))}"


def folder_and_names(name: str) -> tuple[str, set[str]]:
    folder, _, names = name.rpartition(_NAMED)
    return folder, set(names.split("/"))


def modules_sought(
    imported: Mapping[Path, set[str]], scripts: Collection[Path]
) -> dict[Path, set[str]]:
    """Give the names that matter in each folder that Python searched. `scripts` are the user's.

    Python lists each folder once, so the names that it looks for are never seen. They are taken
    from the modules that it loaded, and from the `import` statements of the scripts.
    """
    packages = {folder for folder in imported if (folder / "__init__.py").exists()}
    top_level = {name for folder in imported.keys() - packages for name in imported[folder]}
    for script in scripts:
        with contextlib.suppress(OSError):
            statements = b" ".join(
                b" ".join(found) for found in _IMPORT.findall(script.read_bytes())
            )
            top_level |= set(re.findall(r"(?<![\w.])\w+", statements.decode()))
    return {folder: imported[folder] if folder in packages else top_level for folder in imported}


def headers_sought(missing: Iterable[Path]) -> dict[Path, set[str]]:
    """Give each missing header as the first name that is missing in an existing folder."""
    sought = collections.defaultdict(set)
    for path in missing:
        first = next(place for place in (path, *path.parents) if os.path.exists(place.parent))  # noqa: PTH110
        sought[first.parent].add(first.name)
    return sought


def _modules_present(folder: Path, names: set[str]) -> list[str]:
    entries = (entry for entry in folder.iterdir() if entry.name.partition(".")[0] in names)
    return [e.name for e in entries if e.suffix in MODULE_SUFFIXES or (e / "__init__.py").is_file()]


def _headers_present(folder: Path, names: set[str]) -> list[str]:
    return [name for name in names if (folder / name).exists()]


KINDS = {"modules": _modules_present, "headers": _headers_present}
"""For each kind of use, how to find which of its names a folder has."""
