"""Asks git which files it ignores, and which it tracks."""

import collections
import shutil
import tempfile
from collections.abc import Collection, Iterator
from pathlib import Path

from provenbench.model.errors import Problem
from provenbench.study.git import run_git


def ignored(paths: Collection[Path], top: Path) -> set[Path]:
    """Pick the paths under `top` that git ignores. No folder on their way may be a link.

    A path in a nested repository is also ignored if an outer one, up to that of `top`, ignores
    the nested repository. Where `top` is in no repository, its `.gitignore` files still count.
    """
    asked: dict[Path | None, dict[Path, list[Path]]] = collections.defaultdict(dict)
    holders = {folder: list(_repositories(folder, top)) for folder in {p.parent for p in paths}}
    for path in paths:
        entry = path
        for repository in holders[path.parent]:
            asked[repository].setdefault(entry, []).append(path)
            entry = repository or top
    return {
        path
        for repository, entries in asked.items()
        for entry in _ignored_by(repository, top, entries)
        for path in entries[entry]
    }


def tracked(folder: Path) -> set[str] | None:
    """List the files that git tracks in a folder and its submodules. None outside a repository."""
    if next(_repositories(folder, folder)) is None:
        return None
    return set(_git(folder, "ls-files", "-z", "--recurse-submodules"))


def _repositories(folder: Path, top: Path) -> Iterator[Path | None]:
    """Yield the repositories around a folder, up to that of `top`, which is None if it has none."""
    for candidate in (folder, *folder.parents):
        if (candidate / ".git").is_file() or (candidate / ".git/HEAD").exists():
            yield candidate
            if top.is_relative_to(candidate):
                return
    yield None


def _ignored_by(repository: Path | None, top: Path, entries: Collection[Path]) -> list[Path]:
    folder = repository or top
    # `./` keeps a name that starts with a colon from being read as a pathspec's magic.
    names = "".join(f"./{entry.relative_to(folder)}\0" for entry in entries)
    check = ("check-ignore", "-z", "--stdin")
    if repository:
        return [folder / name for name in _git(folder, *check, given=names)]
    if not shutil.which("git") and not any(top.rglob(".gitignore")):
        return []
    with tempfile.TemporaryDirectory() as empty:
        _git(Path(empty), "init", "--quiet", "--template=")
        place = (f"--git-dir={empty}/.git", f"--work-tree={folder}")
        return [folder / name for name in _git(folder, *place, *check, given=names)]


def _git(folder: Path, *words: str, given: str = "") -> list[str]:
    reply = run_git("-C", folder, *words, stdin=given)
    if reply.status > 1:  # 1 means that nothing is ignored
        raise Problem(f"git cannot say which files of {folder} it ignores: {reply.error}")
    return reply.output.split("\0")[:-1]
