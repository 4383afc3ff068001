"""Notices a new Python module that would hide an imported one, or supply one that was missing.

Python lists each folder on its path once, so the names that it looks for are never seen. They are
taken from the modules that it loaded, and from the `import` statements of the user's files.
"""

import contextlib
import re
from collections.abc import Collection, Mapping
from pathlib import Path

from provenbench.worker.observation.modules import MODULE_SUFFIXES

NAMED = " named "
"""Separates the folder from the modules' names in a use: `modules:FOLDER named A B C`."""
_IMPORT = re.compile(
    rb"""\bfrom[ \t]+\.*(\w+)|\bimport[ \t]+([\w., \t]+)|(?:import_module|__import__)\(["'](\w+)"""
)


def names_sought(imported: Mapping[Path, set[str]], scripts: Collection[Path]) -> dict[Path, str]:
    """Give the names that matter in each folder that was searched. `scripts` are the user's."""
    packages = {folder for folder in imported if (folder / "__init__.py").exists()}
    top_level = {name for folder in imported.keys() - packages for name in imported[folder]}
    for script in scripts:
        with contextlib.suppress(OSError):
            statements = b" ".join(
                b" ".join(found) for found in _IMPORT.findall(script.read_bytes())
            )
            top_level |= set(re.findall(r"(?<![\w.])\w+", statements.decode()))
    return {
        folder: " ".join(sorted(imported[folder] if folder in packages else top_level))
        for folder in imported
    }


def modules_present(folder: Path, names: str) -> str | None:
    """List the entries of a folder that `import` would take for a module of one of these names."""
    sought = set(names.split())
    found = [
        entry.name + ("/__init__.py" if (entry / "__init__.py").is_file() else "")
        for entry in folder.iterdir()
        if entry.name.partition(".")[0] in sought
        and (entry.suffix in MODULE_SUFFIXES or (entry / "__init__.py").is_file())
    ]
    return " ".join(sorted(found)) or None
