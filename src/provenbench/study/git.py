"""Runs git on a given repository, and finds the repositories of its submodules."""

import os
import subprocess
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from provenbench.files.digests import digest
from provenbench.files.disk import locked
from provenbench.files.layout import cache
from provenbench.files.programs import ending_with_this_process
from provenbench.model.errors import MachineFault, Problem, raise_if_disk_was_full

# A git hook sets several `GIT_*` variables that would redirect every call to the user's
# repository. Only those that locate git itself, configure it or reach a server are passed on.
_PASSED_VARIABLES = (
    *("GIT_CONFIG_", "GIT_EXEC_PATH", "GIT_DISCOVERY_ACROSS_FILESYSTEM", "GIT_ALLOW_PROTOCOL"),
    *("GIT_SSH", "GIT_ASKPASS", "GIT_SSL_", "GIT_HTTP_", "GIT_PROXY_", "GIT_TERMINAL_PROMPT"),
)
_NO_HOOKS = ("-c", "core.hooksPath=/dev/null", "-c", "core.fsmonitor=false")


_Variables = Mapping[str, str] | None


class GitError(MachineFault):
    """A git command failed. The message holds git's error."""


class Reply(NamedTuple):
    status: int
    output: str
    error: str


def run_git(*words: str | Path, stdin: str = "", variables: _Variables = None) -> Reply:
    """Run git without hooks. If git is not installed, the reply is a failure that says so."""
    names = (n for n in os.environ if not n.startswith("GIT_") or n.startswith(_PASSED_VARIABLES))
    passed = {name: os.environ[name] for name in names}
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


def git_output(*words: str | Path, stdin: str = "", variables: _Variables = None) -> str:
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
    def folder(self) -> Path:
        return self.work_tree or self.git_dir

    @property
    def options(self) -> list[str]:
        """The options that make git use this repository."""
        # A removed submodule's config still names its work tree, which git would try to enter.
        return ["-C", str(self.folder), f"--git-dir={self.git_dir}", f"--work-tree={self.folder}"]

    def output(self, *words: str | Path, stdin: str = "", variables: _Variables = None) -> str:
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
        return self.folder / self.output("rev-parse", "--git-path", name).removesuffix("\n")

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


GITLINK = "160000"
"""The mode of a submodule's entry in a tree or an index."""


@dataclass(frozen=True)
class Submodule:
    """A submodule as its parent records it. `name` is None if `.gitmodules` does not list it."""

    path: str
    commit: str
    name: str | None = None
    url: str | None = None
    is_skipped: bool = False
    """Whether `.gitmodules` says `update = none`, which keeps it out of a recursive clone."""


def submodules_of(checkout: Repository, commits: dict[str, str]) -> list[Submodule]:
    """Describe submodules from a checkout's `.gitmodules`. `commits` has their commits by path."""
    settings = _settings(checkout) if commits else {}
    names = {
        os.path.normpath(value): key.removeprefix("submodule.").removesuffix(".path")
        for key, value in settings.items()
        if key.endswith(".path")
    }
    submodules = []
    for path, commit in commits.items():
        name = names.get(path)
        url, update = (settings.get(f"submodule.{name}.{key}") for key in ("url", "update"))
        submodules.append(Submodule(path, commit, name, url, is_skipped=update == "none"))
    return submodules


def recorded_commits(repository: Repository) -> dict[str, str]:
    """Return the commit of each submodule in a repository's index, by path."""
    entries = (entry.split("\t", 1) for entry in repository.entries("ls-files", "--stage"))
    return {path: info.split()[1] for info, path in entries if info.startswith(GITLINK)}


def find_origin(parent: Repository, submodule: Submodule, shown_path: str) -> Repository | None:
    """Return a repository that has a submodule's commit, looking on this machine first.

    None means that a recursive clone leaves the folder empty. If the commit cannot be had, raise a
    Problem that names the submodule as `shown_path`.
    """
    if submodule.is_skipped or not (submodule.name or _checked_out(parent, submodule.path)):
        return None
    for candidate in _local_repositories(parent, submodule):
        if candidate.has_commit(submodule.commit):
            return candidate
    why = "`.gitmodules` gives no URL for it"
    # Try the URL that the commit records, then any that the user's checkout has for it today.
    key = f"submodule.{submodule.name}.url"
    urls = [submodule.url, _settings(parent).get(key), parent.lookup("config", "--get", key)]
    for url in dict.fromkeys(_absolute(url, parent) for url in urls if url):
        try:
            return _fetched(url, submodule.commit)
        except GitError as error:
            why = str(error)
    raise Problem(
        f"the submodule `{shown_path}` is needed at commit {submodule.commit[:12]}, which is not "
        f"in your checkout and could not be fetched ({why}). Fetch that commit into the submodule, "
        f"or run `git config submodule.{submodule.name or submodule.path}.url URL` in its parent"
    )


def _settings(checkout: Repository) -> dict[str, str]:
    listed = checkout.lookup("config", "-z", "--no-includes", "--file", ".gitmodules", "--list")
    entries = (entry.partition("\n") for entry in (listed or "").split("\0"))
    return {key: value for key, _, value in entries}


def _checked_out(parent: Repository, path: str) -> Repository | None:
    return Repository.checked_out_at(parent.work_tree / path) if parent.work_tree else None


def _local_repositories(parent: Repository, submodule: Submodule) -> Iterator[Repository]:
    """Yield local repositories that may have a submodule's commit, the likeliest first.

    The submodule may have been moved or removed since that commit.
    """
    if in_place := _checked_out(parent, submodule.path):
        yield in_place
    # Look in a linked worktree's `modules` folder, and in that of the main repository.
    places = parent.path("modules"), parent.path("objects").parent / "modules"
    for modules in dict.fromkeys(places):
        for folder, subfolders, files in os.walk(modules):
            if "HEAD" in files and "objects" in subfolders:
                subfolders[:] = {"modules"} & set(subfolders)
                yield Repository(Path(folder))
    if parent.work_tree:
        yield from filter(None, (_checked_out(parent, path) for path in recorded_commits(parent)))


def _absolute(url: str, parent: Repository) -> str:
    """Resolve a URL such as `../lib.git` as git does: against the parent's remote, or its path."""
    if not url.startswith(("./", "../")):
        return url
    branch = parent.lookup("symbolic-ref", "--quiet", "--short", "HEAD")
    remote = parent.lookup("config", "--get", f"branch.{branch}.remote") or "origin"
    base = parent.lookup("config", "--get", f"remote.{remote}.url") or "."
    if ":" not in base:
        base = os.path.normpath(parent.folder / base)
    base = base.rstrip("/").removesuffix("/.git") + "/"
    while url.startswith(("./", "../")):
        step, _, url = url.partition("/")
        if step == "..":  # in `host:path`, the colon ends a folder too
            base = base[: max(base.rfind("/", 0, -1), base.rfind(":", 0, -1)) + 1]
    return base + url


def _fetched(url: str, commit: str) -> Repository:
    """Fetch a commit into a mirror in the cache, so that the user's checkout stays as it is."""
    home = cache() / "repositories"
    mirror = Repository(home / digest([url, len(commit)]))
    with locked(home):
        if mirror.has_commit(commit):
            return mirror
        variables = {"GIT_DEFAULT_HASH": "sha256" if len(commit) == 64 else "sha1"}
        git_output("init", "--quiet", "--bare", "--template=", mirror.git_dir, variables=variables)
        mirror.output("config", "--", "remote.origin.url", url)
        # The URL comes from the repository, so git must refuse transports that run a command.
        variables = {"GIT_PROTOCOL_FROM_USER": "0"}
        fetch = ["-c", "protocol.file.allow=always", "-c", "gc.auto=0", "fetch", "--quiet"]
        fetch += ["--update-shallow", "--no-recurse-submodules", "origin"]
        branches_and_tags = ["+refs/heads/*:refs/heads/*", "+refs/tags/*:refs/tags/*"]
        git_output("--git-dir", mirror.git_dir, *fetch, *branches_and_tags, variables=variables)
        if not mirror.has_commit(commit):  # the commit is on no branch or tag
            git_output("--git-dir", mirror.git_dir, *fetch, commit, variables=variables)
    return mirror
