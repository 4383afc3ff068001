"""Works out from a process's accesses which Python modules it imported, and from where."""

import os
from collections.abc import Iterable
from importlib.machinery import all_suffixes
from pathlib import Path

from provenbench.model.events import Access

MODULE_SUFFIXES = tuple({Path(f"module{suffix}").suffix for suffix in all_suffixes()})


def imported(accesses: Iterable[tuple[Access, str]]) -> dict[Path, set[str]]:
    """Map each folder that `import` searched to the modules and packages that came from it."""
    accesses = list(accesses)
    by_folder = {Path(name): set[str]() for access, name in accesses if access == "searched"}
    for name in {name for _, name in accesses if name.endswith(MODULE_SUFFIXES)}:
        file = Path(name)
        module = file.parent if file.name.startswith("__init__.") else file
        if module.parent in by_folder and os.path.isfile(name):  # noqa: PTH113
            by_folder[module.parent].add(module.name.partition(".")[0])
    return by_folder


def source_of(name: str) -> str:
    """Return the source file that a cached `.pyc` file stands for. Other files stay as they are."""
    file = Path(name)
    if file.parent.name == "__pycache__" and file.suffix == ".pyc":
        return str(file.parent.with_name(f"{file.name.partition('.')[0]}.py"))
    return name
