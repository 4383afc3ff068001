"""The folders under `results/builds`, laid out so that git cannot find the user's repository."""

import contextlib
import os
import shutil
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from provenbench.files.disk import locked, locked_across_machines, write_whole
from provenbench.files.ownership import require_replaceable
from provenbench.study.checkouts import PRIVATE_CONFIG, ObjectStore

# Git stops with an error at a `.git` file that names no repository.
_BARRIER = "This file keeps git in a build from finding the repository around the study.\n"
# Without this, `git add --all` in the study would add each build as a submodule.
_IGNORED = f"/.*\n/{'[0-9a-f]' * 16}/\n"


@dataclass(frozen=True)
class BuildFolder:
    """The folder of one build: `results/builds/NAME`."""

    path: Path

    @property
    def tree(self) -> Path:
        return self.path / "tree"

    @property
    def stamp(self) -> Path:
        """The file that describes a successful build. It is written last."""
        return self.path / "built.json"

    @property
    def store(self) -> ObjectStore:
        return ObjectStore(self.path.parent / ".objects")

    @property
    def working_folder(self) -> Path:
        """The folder that `{build}` stands for: `tree`, or the subfolder that `tree` links to."""
        return self.path / self.tree.readlink() if self.tree.is_symlink() else self.tree

    @contextlib.contextmanager
    def building_alone(self) -> Iterator[None]:
        """Make the study's other builds wait, on every machine.

        Builds may share a cache that relies on file times, such as CARGO_TARGET_DIR. A checkout
        that is older than another build's products would wrongly count as already compiled.
        """
        builds, waiting = self.path.parent, "Waiting for another build of this study"
        with locked(builds, waiting=waiting), locked_across_machines(builds / ".lock", waiting):
            for name, text in ((".gitignore", _IGNORED), (".git", _BARRIER)):
                if not (builds / name).exists():
                    write_whole(builds / name, text)
            yield

    def renew(self) -> None:
        """Empty the folder, and make it an empty repository at which git's upward search ends.

        The work tree is `tree` itself, since in a work tree's subfolder `git apply` silently skips
        files.
        """
        self.remove()
        git_dir = self.path / ".git"
        (git_dir / "objects").mkdir(parents=True)
        (git_dir / "refs").mkdir()
        (git_dir / "HEAD").write_text("ref: refs/heads/main\n")
        settings = "[core]\n\trepositoryformatversion = 0\n\tworktree = ../tree\n"
        (git_dir / "config").write_text(settings + PRIVATE_CONFIG)

    def remove(self) -> None:
        for path in self._added_after_build():
            require_replaceable(path)
        self.stamp.unlink(missing_ok=True)
        shutil.rmtree(self.path, ignore_errors=True)
        if self.path.exists():  # some tools, such as Go, leave read-only folders
            for parent, folders, _ in os.walk(self.path):
                for folder in (Path(parent, name) for name in folders):
                    if not folder.is_symlink():
                        folder.chmod(0o700)
            shutil.rmtree(self.path)

    def _added_after_build(self) -> list[Path]:
        """List the files added beside the tree after the build ended. They belong to the user."""
        if not self.stamp.exists():
            return []
        built_ns = self.stamp.stat().st_mtime_ns
        extras = (p for p in self.path.iterdir() if p.name not in ("tree", "checkout", ".git"))
        return [path for path in extras if path.lstat().st_mtime_ns > built_ns]
