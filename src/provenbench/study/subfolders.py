"""Exports a source that is a subfolder of a repository, with the other files that its build read.

The export has the subfolder's files at its top, and the others in the folder `REST`. A bundle can
then rebuild the source without publishing the whole repository.
"""

import os
import shutil
from collections.abc import Iterable, Mapping
from pathlib import Path

REST = "_rest_of_repository"


def names_of_rest(read: Iterable[str], top: Path, subfolder: Path) -> set[str]:
    """Return the exported names of the paths that are in the checkout `top` but not `subfolder`."""
    top, subfolder = top.resolve(), subfolder.resolve()
    if top == subfolder:
        return set()
    paths = (Path(os.path.realpath(name)) for name in read)
    inside = (path for path in paths if path.is_relative_to(top) and os.path.isfile(path))  # noqa: PTH113
    names = (path.relative_to(top) for path in inside if not path.is_relative_to(subfolder))
    return {f"{REST}/{name}" for name in names if not any(p.startswith(".git") for p in name.parts)}


def export(top: Path, subfolder: str, used: Iterable[str], into: Path) -> None:
    """Copy a subfolder of the checkout `top`, and the files outside it that `used` lists."""
    folder, no_git = top / subfolder, shutil.ignore_patterns(".git")
    shutil.copytree(folder, into, symlinks=True, ignore=no_git, dirs_exist_ok=True)
    if not subfolder:
        return
    for link in [path for path in into.rglob("*") if path.is_symlink()]:
        target = Path(os.path.realpath(folder / link.relative_to(into)))
        if target.is_relative_to(top) and not target.is_relative_to(folder):
            link.unlink()
            link.symlink_to(os.path.relpath(into / REST / target.relative_to(top), link.parent))
    for name in used:
        path = Path(os.path.realpath(top / name.removeprefix(f"{REST}/")))
        if name.startswith(f"{REST}/") and path.is_relative_to(top) and path.is_file():
            copy = into / REST / path.relative_to(top)
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(path, copy)


def in_original_places(exported: Mapping[str, Path], subfolder: str) -> dict[str, Path]:
    """Rename an export's files to their paths in the repository."""
    if not subfolder:
        return dict(exported)
    in_repository = {name: f"{subfolder}/{name}" for name in exported}
    in_repository |= {n: n.removeprefix(f"{REST}/") for n in exported if n.startswith(f"{REST}/")}
    return {in_repository[name]: path for name, path in exported.items()}
