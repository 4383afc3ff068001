"""The files of a checkout as they are now, which the revision `WORKTREE` stands for."""

import os
from collections.abc import Collection
from dataclasses import dataclass, field
from pathlib import Path

from provenbench.files.digests import digest, path_digest
from provenbench.study.git import Repository
from provenbench.study.submodules import recorded_commits


@dataclass
class WorkTree:
    """What `git add --all` would commit in a checkout and in each of its submodules."""

    repository: Repository
    head: str | None
    files: dict[str, Path] = field(default_factory=dict)
    tracked: set[str] = field(default_factory=set)
    sparse: set[str] = field(default_factory=set)
    """The tracked files that a sparse checkout leaves out."""
    submodule_commits: dict[str, str] = field(default_factory=dict)
    """The commit that the index records for each submodule, by path."""
    nested: dict[str, "WorkTree"] = field(default_factory=dict)
    """The submodules, and other repositories inside, that are checked out."""

    @property
    def digest(self) -> str:
        """Digest everything that a build of it would start from."""
        files = {
            name: str(path.readlink())
            if path.is_symlink()
            else (path_digest(path), bool(path.stat().st_mode & 0o100))
            for name, path in self.files.items()
        }
        nested = {path: tree.digest for path, tree in self.nested.items()}
        return digest([self.head, files, sorted(self.sparse), self.submodule_commits, nested])


def read_work_tree(
    repository: Repository,
    source: Path,
    outputs: Collection[Path],
    untracked_apart: Collection[Path],
) -> WorkTree:
    """List a checkout, less the paths in `outputs`.

    An untracked file counts only if it lies in the folder `source`, and not in `untracked_apart`.
    """
    assert repository.work_tree
    tree = WorkTree(repository, repository.head, submodule_commits=recorded_commits(repository))
    never, unless_tracked = (tuple(f"{path}/" for path in p) for p in (outputs, untracked_apart))
    for entry in repository.entries("ls-files", "-t", "--cached", "--others", "--exclude-standard"):
        tag, name = entry[0], entry[2:].removesuffix("/")
        path, is_tracked = repository.work_tree / name, tag != "?"
        is_wanted = path.is_relative_to(source) and not f"{path}/".startswith(unless_tracked)
        if f"{path}/".startswith(never) or not (is_tracked or is_wanted):
            continue
        if path.is_file() or path.is_symlink():
            tree.files[name] = path
            tree.submodule_commits.pop(name, None)
            if is_tracked:
                tree.tracked.add(name)
        elif nested := Repository.checked_out_at(path):
            tree.nested[name] = read_work_tree(nested, source, outputs, untracked_apart)
        elif tag == "S" and name not in tree.submodule_commits and not os.path.lexists(path):
            tree.sparse.add(name)
    return tree
