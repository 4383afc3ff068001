"""Makes the git checkouts that builds start from.

A checkout has everything that a fresh recursive clone has, and no reference to the user's
repository. It borrows its objects from an `ObjectStore`.
"""

import contextlib
import os
import shlex
import shutil
import time
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from provenbench.files.digests import digest, path_digest
from provenbench.files.disk import write_whole
from provenbench.study import git
from provenbench.study.git import GitError, Repository, lines


@dataclass(frozen=True)
class ObjectStore:
    """A private copy of git objects, shared by a study's builds. The caller must lock it.

    Builds never borrow from the user's repository, whose `git gc` may drop objects. The store is a
    plain folder of packs and not a repository, so no `git gc` can prune it.
    """

    folder: Path

    def objects(self, object_format: str) -> Path:
        """Return the object directory that repositories list among their alternates."""
        objects = self.folder / object_format
        (objects / "pack").mkdir(parents=True, exist_ok=True)
        return objects

    def add_history(self, origin: Repository, tips: Iterable[str]) -> None:
        """Copy the commits and tags in `tips` with their history, unless already stored."""
        # A shallow clone's history is incomplete, so the copied tips are listed per boundary.
        name = f"tips-{digest(origin.shallow_boundary)[:16]}"
        file = self.objects(origin.object_format) / "info" / name
        copied = set(file.read_text().split()) if file.exists() else set()
        if not (wanted := set(tips) - copied):
            return
        revisions = lines([*sorted(wanted), *(f"^{tip}" for tip in sorted(copied))])
        if any(origin.path("objects").glob("pack/*.promisor")):
            # From a partial clone, copy only the objects that it has downloaded.
            words = ["rev-list", "--objects", "--missing=allow-any", "--stdin"]
            listed = origin.output(*words, stdin=revisions, variables=self._variables(origin))
            self.add(origin, listed)
        else:
            self.add(origin, revisions, "--revs")
        write_whole(file, lines(sorted(copied | wanted)))

    def add(self, origin: Repository, wanted: str, *options: str) -> None:
        """Copy the objects of `origin` that the lines of `wanted` name."""
        packs = self.objects(origin.object_format) / "pack"
        words = ["pack-objects", "--quiet", "--non-empty", "--delta-base-offset", *options]
        try:
            origin.output(*words, packs / "pack", stdin=wanted, variables=self._variables(origin))
        finally:
            for leftover in packs.glob("tmp_*"):
                leftover.unlink()

    def _variables(self, origin: Repository) -> dict[str, str]:
        """Make git read the origin's objects and the store's, and write only to the store."""
        escaped = os.path.realpath(origin.path("objects")).replace("\\", "\\\\").replace('"', '\\"')
        return {
            "GIT_OBJECT_DIRECTORY": str(self.objects(origin.object_format)),
            "GIT_ALTERNATE_OBJECT_DIRECTORIES": f'"{escaped}"',
            "GIT_NO_LAZY_FETCH": "1",
        }


@dataclass
class WorkTree:
    """The revision `WORKTREE`: what `git add --all` would commit, including submodules."""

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
        """The digest of everything that a build of this work tree would start from."""
        files = {
            name: str(path.readlink())
            if path.is_symlink()
            else (path_digest(path), bool(path.stat().st_mode & 0o100))
            for name, path in self.files.items()
        }
        nested = {path: tree.digest for path, tree in self.nested.items()}
        return digest([self.head, files, sorted(self.sparse), self.submodule_commits, nested])


def read_work_tree(
    repository: Repository, source: Path, outputs: Collection[Path], excluded: Collection[Path]
) -> WorkTree:
    """List a checkout's files, except those under `outputs`.

    An untracked file counts only if it is under `source`, and not under `excluded`.
    """
    assert repository.work_tree
    tree = WorkTree(repository, repository.head, submodule_commits=git.recorded_commits(repository))
    output_prefixes = tuple(f"{path}/" for path in outputs)
    excluded_prefixes = tuple(f"{path}/" for path in excluded)
    for entry in repository.entries("ls-files", "-t", "--cached", "--others", "--exclude-standard"):
        tag, name = entry[0], entry[2:].removesuffix("/")
        path, is_tracked = repository.work_tree / name, tag != "?"
        is_wanted = path.is_relative_to(source) and not f"{path}/".startswith(excluded_prefixes)
        if f"{path}/".startswith(output_prefixes) or not (is_tracked or is_wanted):
            continue
        if path.is_file() or path.is_symlink():
            tree.files[name] = path
            tree.submodule_commits.pop(name, None)
            if is_tracked:
                tree.tracked.add(name)
        elif nested := Repository.checked_out_at(path):
            tree.nested[name] = read_work_tree(nested, source, outputs, excluded)
        elif tag == "S" and name not in tree.submodule_commits and not os.path.lexists(path):
            tree.sparse.add(name)
    return tree


CHECKOUT_VERSION = 2
"""Raise this when the same source gives another tree. Builds and their results are then redone."""
# These override the user's global git config, so that no hook or background job runs in a build.
PRIVATE_CONFIG = """\
[core]
\thooksPath = .git/hooks
\tfsmonitor = false
\tsparseCheckout = false
[gc]
\tauto = 0
[maintenance]
\tauto = false
"""
_MAX_COMMITS_AFTER_TAG = 100_000
_LFS_FILES = ":(attr:filter=lfs)"
_LFS_POINTER = b"version https://git-lfs.github.com/spec/"


def check_out_commit(
    origin: Repository, commit: str, folder: Path, store: ObjectStore | None, shown_as: str = ""
) -> None:
    """Check a commit out, with its submodules.

    With no `store`, the checkout reads the origin's objects, and must only be exported.
    `shown_as` is the folder's path in the outermost repository, for messages.
    """
    checkout = _clone(origin, commit, folder, store)
    _write_files(origin, checkout, checkout.entries("ls-files"))
    _add_submodules(origin, checkout, git.recorded_commits(checkout), {}, store, shown_as)


def check_out_work_tree(
    tree: WorkTree, folder: Path, store: ObjectStore | None, shown_as: str = ""
) -> None:
    """Copy a work tree into a repository at the same commit, with its edits uncommitted."""
    checkout = _clone(tree.repository, tree.head, folder, store)
    copy_files(tree.files, folder, follow_links=False)
    committed = set(checkout.entries("ls-files"))
    in_lfs = tree.files.keys() & checkout.entries("ls-files", "--", _LFS_FILES)
    pointers = {name for name in in_lfs if _is_lfs_pointer(folder / name)}
    _write_files(tree.repository, checkout, sorted(pointers | (tree.sparse & committed)))
    if staged := sorted(tree.tracked - committed):
        words = ["--literal-pathspecs", "add", "--intent-to-add", "--force"]
        words += ["--pathspec-from-file=-", "--pathspec-file-nul"]
        checkout.output(*words, stdin=lines(staged, "\0"))
    for path, nested in tree.nested.items():
        check_out_work_tree(nested, folder / path, store, f"{shown_as}{path}/")
    _add_submodules(tree.repository, checkout, tree.submodule_commits, tree.nested, store, shown_as)
    checkout.output("update-index", "-q", "--refresh")


def settle_indexes(top: Path) -> None:
    """Touch the git indexes, so that `git status` in a build does not read every source file.

    Git rereads files written in the same second as the index, and they would all count as used.
    """
    time.sleep(1.02 - time.time() % 1)
    for parent, folders, _ in os.walk(top):
        if ".git" in folders:
            folders.remove(".git")
            with contextlib.suppress(FileNotFoundError):
                os.utime(Path(parent, ".git/index"))


def copy_files(files: Mapping[str, Path], folder: Path, *, follow_links: bool) -> None:
    """Copy files, given by relative name, with new times that keep their order.

    New times keep a shared build cache from mistaking the files for versions that it has compiled.
    The order lets `make` see which of the copied products are out of date.
    """
    times = {n: path.stat(follow_symlinks=follow_links).st_mtime_ns for n, path in files.items()}
    ranks = {old: rank for rank, old in enumerate(sorted(set(times.values())))}
    start_ns, step_ns = time.time_ns(), 1000
    for name, path in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(path, folder / name, follow_symlinks=follow_links)
        new_ns = start_ns + step_ns * ranks[times[name]]
        os.utime(folder / name, ns=(new_ns, new_ns), follow_symlinks=False)


def commit_snapshot(
    folder: Path, store: ObjectStore, tag: str | None, commits_after_tag: int, *, with_ignored: bool
) -> None:
    """Turn a folder of plain files into a repository whose HEAD has those files.

    For `git describe`, the history gets `tag` and as many commits after it as the original has.
    """
    objects = store.objects("sha1")
    checkout = _new_repository(folder, "sha1", objects)
    # The files are already in their checked-out form.
    attributes = "* -filter -text -ident -working-tree-encoding\n"
    write_whole(checkout.git_dir / "info/attributes", attributes)
    into_store = {"GIT_OBJECT_DIRECTORY": str(objects)}
    words = ["add", "--all", *(["--force"] if with_ignored else [])]
    checkout.output(*words, variables=into_store)
    tree = checkout.output("write-tree", variables=into_store).strip()
    author = "provenbench <provenbench@localhost> 946684800 +0000"
    commit = f'commit refs/heads/main\ncommitter {author}\ndata 8\nSnapshot\nM 040000 {tree} ""\n'
    history = commit
    if tag and tag.isprintable() and not git.run_git("check-ref-format", f"refs/tags/{tag}").status:
        history += f"tag {tag}\nfrom refs/heads/main\ntagger {author}\ndata 0\n"
        history += commit * min(commits_after_tag, _MAX_COMMITS_AFTER_TAG)
    checkout.output("fast-import", "--quiet", stdin=history)
    checkout.output("symbolic-ref", "HEAD", "refs/heads/main")


def _new_repository(folder: Path, object_format: str, alternate: Path) -> Repository:
    variables = {"GIT_DEFAULT_HASH": object_format, "GIT_DEFAULT_REF_FORMAT": "files"}
    git.git_output("init", "--quiet", "--template=", folder, variables=variables)
    git_dir = folder / ".git"
    with (git_dir / "config").open("a") as config:
        config.write(PRIVATE_CONFIG)
    # A relative path holds wherever the study is mounted.
    relative = os.path.relpath(alternate.resolve(), (git_dir / "objects").resolve())
    (git_dir / "objects/info/alternates").write_bytes(os.fsencode(f"{relative}\n"))
    return Repository(git_dir, folder)


def _clone(
    origin: Repository, commit: str | None, folder: Path, store: ObjectStore | None
) -> Repository:
    """Make a repository with the origin's tags, and with HEAD and the index at a commit."""
    object_format = origin.object_format
    objects = store.objects(object_format) if store else origin.path("objects")
    checkout = _new_repository(folder, object_format, objects)
    if not commit:
        return checkout
    if store:
        tags = origin.output("for-each-ref", "--format=%(objectname) %(refname)", "refs/tags")
        store.add_history(origin, [commit, *(line.split()[0] for line in tags.splitlines())])
        (checkout.git_dir / "packed-refs").write_bytes(os.fsencode(tags))
    if boundary := origin.shallow_boundary:
        (checkout.git_dir / "shallow").write_text(lines(boundary))
    copied: list[str] = []
    # In a partial clone, each tree that arrives may name further missing objects.
    while (missing := _missing_objects(checkout, commit)) and missing != copied:
        try:  # this makes it download all that it lacks, in one request
            origin.output("pack-objects", "--quiet", "--window=0", "--stdout", stdin=lines(missing))
        except GitError as error:
            why = f"`{origin.folder}` lacks files of a commit and cannot get them: {error}"
            raise GitError(why) from None
        if store:
            store.add(origin, lines(missing))
        copied = missing
    checkout.output("update-ref", "--no-deref", "HEAD", commit)
    checkout.output("read-tree", "--no-recurse-submodules", commit)
    return checkout


def _missing_objects(checkout: Repository, commit: str) -> list[str]:
    words = ["rev-list", "--objects", "--no-walk", "--missing=print", "--quiet", commit, "--"]
    return sorted(line[1:] for line in checkout.output(*words).split() if line.startswith("?"))


def _write_files(origin: Repository, checkout: Repository, names: list[str]) -> None:
    """Write files from a checkout's index. Git LFS runs in the origin, which has the content."""
    if not names:
        return
    lfs = ["git", *origin.options, "-c", "lfs.skipDownloadErrors=false", "lfs", "filter-process"]
    options = ["-c", f"filter.lfs.process={shlex.join(lfs)}", "-c", "filter.lfs.required=true"]
    words = ["checkout-index", "--force", "--index", "-z", "--stdin"]
    try:
        checkout.output(*options, *words, stdin=lines(names, "\0"))
    except GitError as error:
        if in_lfs := checkout.entries("ls-files", "--", _LFS_FILES):
            why = f"files such as `{in_lfs[0]}` are kept in Git LFS, so a build needs `git-lfs`"
            raise GitError(f"{why} and their content; {error}") from None
        raise


def _is_lfs_pointer(path: Path) -> bool:
    if path.is_symlink():
        return False
    with path.open("rb") as file:
        return file.read(len(_LFS_POINTER)) == _LFS_POINTER


def _add_submodules(
    origin: Repository,
    checkout: Repository,
    commits: dict[str, str],
    already_copied: Mapping[str, WorkTree],
    store: ObjectStore | None,
    shown_as: str,
) -> None:
    """Check out submodules, so that a build's `git submodule update --init` has nothing to do."""
    assert checkout.work_tree
    for submodule in git.submodules_of(checkout, commits):
        folder, shown_path = checkout.work_tree / submodule.path, shown_as + submodule.path
        commit = submodule.commit
        if copied := already_copied.get(submodule.path):
            commit = copied.head or commit
        elif sub_origin := git.find_origin(origin, submodule, shown_path):
            check_out_commit(sub_origin, commit, folder, store, f"{shown_path}/")
        else:
            folder.mkdir(parents=True, exist_ok=True)
            continue
        entry = f"{git.GITLINK},{commit},{submodule.path}"
        checkout.output("update-index", "--add", "--replace", "--cacheinfo", entry)
        if submodule.name:
            checkout.output("config", f"submodule.{submodule.name}.active", "true")
