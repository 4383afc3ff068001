"""Runs git on a given repository, ignoring the `GIT_*` variables that would redirect it."""

import os
import subprocess
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from provenbench.files.programs import ending_with_this_process
from provenbench.model.errors import MachineFault, raise_if_disk_was_full

# A git hook sets several `GIT_*` variables that would redirect every call to the user's
# repository. Only those that locate git itself, configure it or reach a server are passed on.
_PASSED_VARIABLES = (
    *("GIT_CONFIG_", "GIT_EXEC_PATH", "GIT_DISCOVERY_ACROSS_FILESYSTEM", "GIT_ALLOW_PROTOCOL"),
    *("GIT_SSH", "GIT_ASKPASS", "GIT_SSL_", "GIT_HTTP_", "GIT_PROXY_", "GIT_TERMINAL_PROMPT"),
)
_NO_HOOKS = ("-c", "core.hooksPath=/dev/null", "-c", "core.fsmonitor=false")


class GitError(MachineFault):
    """A git command failed. The message holds git's error."""


class Reply(NamedTuple):
    """What a git command returned."""

    status: int
    output: str
    error: str


def run_git(
    *words: str | Path, stdin: str = "", variables: Mapping[str, str] | None = None
) -> Reply:
    """Run git without hooks. If git is not installed, the reply is a failure that says so."""
    passed = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith("GIT_") or name.startswith(_PASSED_VARIABLES)
    }
    try:
        done = subprocess.run(
            ["git", *_NO_HOOKS, *words],
            input=os.fsencode(stdin),
            capture_output=True,
            env={"GIT_TERMINAL_PROMPT": "0", **passed, "LC_ALL": "C", **(variables or {})},
            # The other commands end soon, and start faster without this.
            preexec_fn=ending_with_this_process() if {"clone", "fetch"} & {*words} else None,
        )
    except FileNotFoundError:
        return Reply(127, "", "git is not installed")
    error = " ".join(done.stderr.decode(errors="replace").split())
    return Reply(done.returncode, os.fsdecode(done.stdout), error)


def git_output(
    *words: str | Path, stdin: str = "", variables: Mapping[str, str] | None = None
) -> str:
    """Run git and return what it printed. Raise GitError if it fails."""
    reply = run_git(*words, stdin=stdin, variables=variables)
    if reply.status:
        raise_if_disk_was_full(reply.error)
        raise GitError(f"git failed: {reply.error or f'exit status {reply.status}'}")
    return reply.output


def lines(items: Iterable[str], end: str = "\n") -> str:
    """Join the items of a list that git reads from its standard input."""
    return "".join(f"{item}{end}" for item in items)


@dataclass(frozen=True)
class Repository:
    """A git repository, named by its git directory so that git never searches for one."""

    git_dir: Path
    work_tree: Path | None = None

    @classmethod
    def around(cls, folder: Path) -> "Repository":
        """Find the repository that holds a folder. Raise GitError if git finds or trusts none."""
        git_dir = git_output("-C", folder, "rev-parse", "--absolute-git-dir").removesuffix("\n")
        top = run_git("-C", folder, "rev-parse", "--show-toplevel").output.removesuffix("\n")
        return cls(Path(git_dir), Path(top) if top else None)

    @classmethod
    def checked_out_at(cls, folder: Path) -> "Repository | None":
        """Return the repository whose work tree is exactly this folder, if there is one."""
        if folder.is_symlink() or not os.path.exists(folder / ".git"):  # noqa: PTH110
            return None
        reply = run_git("rev-parse", "--resolve-git-dir", folder / ".git")
        return None if reply.status else cls(Path(reply.output.removesuffix("\n")), folder)

    @property
    def options(self) -> list[str]:
        """The options that make git use this repository."""
        # A removed submodule's config still names its work tree, which git would try to enter.
        folder = self.work_tree or self.git_dir
        return ["-C", str(folder), f"--git-dir={self.git_dir}", f"--work-tree={folder}"]

    def output(
        self, *words: str | Path, stdin: str = "", variables: Mapping[str, str] | None = None
    ) -> str:
        """Run a command and return what it printed. Raise GitError if it fails."""
        # Ignore `git replace`, as a fresh clone would.
        options = ["--no-replace-objects", *self.options]
        return git_output(*options, *words, stdin=stdin, variables=variables)

    def lookup(self, *words: str) -> str | None:
        """Return what a command prints, or None if it fails."""
        reply = run_git(*self.options, *words)
        return None if reply.status else reply.output.removesuffix("\n")

    def entries(self, *words: str) -> list[str]:
        """Return the entries that a command lists with `-z`."""
        return self.output(words[0], "-z", *words[1:]).split("\0")[:-1]

    def path(self, name: str) -> Path:
        """Locate a file of the git directory, which a linked worktree may share with others."""
        relative = self.output("rev-parse", "--git-path", name).removesuffix("\n")
        return (self.work_tree or self.git_dir) / relative

    @property
    def head(self) -> str | None:
        """The commit that is checked out. A new repository has none."""
        return self.lookup("rev-parse", "--verify", "--quiet", "HEAD")

    @property
    def object_format(self) -> str:
        return "sha256" if self.lookup("rev-parse", "--show-object-format") == "sha256" else "sha1"

    @property
    def shallow_boundary(self) -> list[str]:
        """The commits whose parents a shallow clone lacks."""
        file = self.path("shallow")
        return sorted(file.read_text().split()) if file.exists() else []

    def has_commit(self, commit: str) -> bool:
        # `--missing` keeps a partial clone from asking its server.
        words = ("rev-list", "--no-walk", "--ignore-missing", "--missing=allow-any", commit, "--")
        return self.lookup(*words) == commit
