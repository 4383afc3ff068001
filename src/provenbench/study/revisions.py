"""The source that a build starts from: a folder as it is, or a git revision of it."""

import json
import os
import shutil
import subprocess
import tempfile
from pathlib import Path
from typing import NamedTuple

from provenbench.files.digests import digest, files_under, path_digest
from provenbench.files.disk import locked
from provenbench.files.layout import CONFIG, cache
from provenbench.files.tarballs import tarfile
from provenbench.model.errors import MachineFault

FROZEN = "revisions"
"""The folder in which a bundle keeps each revision's files, with their commits in `index.json`."""
WORK_TREE = "WORKTREE"
"""The revision that stands for a repository's files as they are now, less the ignored ones."""
UNCOMMITTED = "uncommitted-"
"""What stands in for such a revision's commit is this, and a digest of the files."""


class Commit(NamedTuple):
    subject: str
    depth: int | None
    """How many first-parent commits lead to it. A shallow clone cannot tell."""


def source_files(study: Path, source: str) -> dict[str, Path]:
    """List a source's files by relative name. If it holds the study, leave out the study's own."""
    frozen = study / frozen_name(source, None)
    folder = frozen if frozen.is_dir() else (study / source).resolve()
    if folder.is_file():
        return {folder.name: folder}
    return {
        str(path.relative_to(folder)): path for path in files_under(folder, _apart(study, folder))
    }


def _apart(study: Path, folder: Path) -> list[Path]:
    own = ("results", ".snakemake", CONFIG, "Snakefile", "profiles", ".venv")
    return [*(study / name for name in own), *study.glob("*.zip"), folder / ".venv"]


def _work_tree(study: Path, source: str) -> dict[str, Path]:
    """List what `git add --all` would commit. It is empty outside a repository."""
    listed = _git(study, source, "ls-files", "-z", "--cached", "--others", "--exclude-standard")
    folder = (study / source).resolve()
    apart = tuple(f"{path}/" for path in _apart(study, folder))
    paths = {name: folder / name for name in listed.stdout.split("\0")}
    return {
        name: path
        for name, path in paths.items()
        if (path.is_file() or path.is_symlink()) and not f"{path}/".startswith(apart)
    }


def source_digest(study: Path, source: str) -> str:
    return digest({name: path_digest(path) for name, path in source_files(study, source).items()})


def frozen_name(source: str, commit: str | None) -> str:
    """Name the folder in which a bundle keeps a source, relative to the study."""
    return f"{FROZEN}/{digest([source, commit])[:16]}"


def commit_of(study: Path, source: str, ref: str) -> str | None:
    """Resolve a git revision to its full hash. Return None if there is no such revision."""
    if commit := _frozen(study, source, ref):
        return commit
    done = _git(study, source, "rev-parse", "--verify", "--end-of-options", f"{ref}^{{commit}}")
    if done.returncode == 0:
        return done.stdout.strip()
    if ref.upper() in (WORK_TREE, ".") and (files := _work_tree(study, source)):
        contents = {
            name: str(path.readlink()) if path.is_symlink() else path_digest(path)
            for name, path in files.items()
        }
        return UNCOMMITTED + digest([*map(ascii, sorted(contents.items()))])[:16]
    return None


def commits_in(study: Path, source: str, text: str) -> list[str]:
    """List a range's first-parent commits, oldest first. Raise ValueError if there are none."""
    if commits := _frozen(study, source, text):
        return commits.split()
    ends = []
    for ref in text.split("..", 1):
        commit = commit_of(study, source, ref or "HEAD")
        if not commit or commit.startswith(UNCOMMITTED):
            raise ValueError(f"git finds no commit `{ref}` in `{source}`, for the range `{text}`")
        ends.append(commit)
    listed = _git(study, source, "rev-list", "--first-parent", "--reverse", "..".join(ends))
    if not listed.stdout:
        raise ValueError(f"the range `{text}` has no commit; the older end goes first")
    return listed.stdout.split()


def is_ancestor(study: Path, source: str, older: str, newer: str) -> bool:
    return not _git(study, source, "merge-base", "--is-ancestor", older, newer).returncode


def described(study: Path, source: str, commit: str) -> Commit:
    if commit.startswith(UNCOMMITTED):
        return Commit("uncommitted work", None)
    if frozen := _frozen(study, source, description_key(commit)):
        return Commit(*json.loads(frozen))
    subject = _git(study, source, "log", "-1", "--no-show-signature", "--format=%s", commit).stdout
    count = _git(study, source, "rev-list", "--first-parent", "--count", commit).stdout
    is_whole = _git(study, source, "rev-parse", "--is-shallow-repository").stdout == "false\n"
    text = os.fsencode(subject.strip()).decode(errors="replace")
    return Commit(text[:200], int(count) if is_whole and count else None)


def description_key(commit: str) -> str:
    """Name a commit's description in a bundle's index. No revision has a space in its name."""
    return f"{commit} described"


def _frozen(study: Path, source: str, name: str) -> str | None:
    index = study / FROZEN / "index.json"
    found = index.exists() and json.loads(index.read_bytes()).get(f"{source}@{name}")
    return str(found) if found else None


def copy_source(study: Path, source: str, commit: str | None, into: Path) -> None:
    """Copy a source as it is, or at a commit, without touching the repository's work tree."""
    if commit and (study / frozen_name(source, commit)).is_dir():
        source, commit = frozen_name(source, commit), None
    if commit is None or commit.startswith(UNCOMMITTED):
        for name, path in (_work_tree if commit else source_files)(study, source).items():
            (into / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy2(path, into / name, follow_symlinks=not commit)
        return
    with tempfile.NamedTemporaryFile() as file:
        done = _git(study, source, "archive", "--format=tar", "--output", file.name, commit)
        if done.returncode:
            raise MachineFault(f"git could not export {commit} of {source}: {done.stderr.strip()}")
        with tarfile.open(file.name) as archive:
            archive.extractall(into, filter="tar")


def _git(study: Path, source: str, *words: str) -> "subprocess.CompletedProcess[str]":
    repository = study / source
    if repository.is_file():  # made by `git bundle`
        bundle, home = repository, cache() / "repositories"
        repository = home / str(path_digest(bundle))
        with locked(home), tempfile.TemporaryDirectory(dir=home) as scratch:
            clone = ["git", "clone", "--quiet", "--mirror", str(bundle), f"{scratch}/clone"]
            if (
                not repository.exists()
                and subprocess.run(clone, capture_output=True).returncode == 0
            ):
                Path(scratch, "clone").rename(repository)
    return subprocess.run(
        ["git", "-C", repository, *words], capture_output=True, text=True, errors="surrogateescape"
    )
