"""Detects a new Python module or C header that would shadow another, or supply a missing one.

A search tries hundreds of names in each folder on its path, so a single use covers a folder with
all the names: `KIND:FOLDER named A/B/C`. The use's version lists the names that exist.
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
    """Return the module names to watch in each folder that Python searched.

    Python lists each folder once, so the names that it looks for are never seen. They are taken
    from the modules that it loaded, and from the `import` statements of the user's `scripts`.
    """
    packages = {folder for folder in imported if (folder / "__init__.py").exists()}
    top_level = {name for folder in imported.keys() - packages for name in imported[folder]}
    for script in scripts:
        with contextlib.suppress(OSError):
            statements = b" ".join(
                b" ".join(groups) for groups in _IMPORT.findall(script.read_bytes())
            )
            top_level |= set(re.findall(r"(?<![\w.])\w+", statements.decode()))
    return {folder: imported[folder] if folder in packages else top_level for folder in imported}


def headers_sought(missing: Iterable[Path]) -> dict[Path, set[str]]:
    """Group missing headers by their nearest existing folder, each as its first missing part."""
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
