"""The source that a build starts from: a folder as it is, or a git revision of it."""

import json
import shutil
import subprocess
import tempfile
from pathlib import Path

from provenbench.files.digests import digest, files_under, path_digest
from provenbench.files.disk import locked
from provenbench.files.layout import CONFIG, cache
from provenbench.files.tarballs import tarfile
from provenbench.model.errors import MachineFault

FROZEN = "revisions"
"""The folder in which a bundle keeps each revision's files, with their commits in `index.json`."""


def source_files(study: Path, source: str) -> dict[str, Path]:
    """List a source's files by relative name. If it holds the study, leave out the study's own."""
    frozen = study / frozen_name(source, None)
    folder = frozen if frozen.is_dir() else (study / source).resolve()
    apart = [study / name for name in ("results", ".snakemake", CONFIG, "Snakefile", "profiles")]
    apart += [*study.glob("*.zip"), study / ".venv", folder / ".venv"]
    if folder.is_file():
        return {folder.name: folder}
    return {str(path.relative_to(folder)): path for path in files_under(folder, apart)}


def source_digest(study: Path, source: str) -> str:
    return digest({name: path_digest(path) for name, path in source_files(study, source).items()})


def frozen_name(source: str, commit: str | None) -> str:
    """Name the folder in which a bundle keeps a source, relative to the study."""
    return f"{FROZEN}/{digest([source, commit])[:16]}"


def commit_of(study: Path, source: str, ref: str) -> str | None:
    """Resolve a git revision to its full hash. Return None if there is no such revision."""
    index = study / FROZEN / "index.json"
    if index.exists() and (commit := json.loads(index.read_bytes()).get(f"{source}@{ref}")):
        return str(commit)
    done = _git(study, source, "rev-parse", "--verify", "--end-of-options", f"{ref}^{{commit}}")
    return done.stdout.strip() if done.returncode == 0 else None


def copy_source(study: Path, source: str, commit: str | None, into: Path) -> None:
    """Copy a source as it is, or at a commit, without touching the repository's work tree."""
    if commit and (study / frozen_name(source, commit)).is_dir():
        source, commit = frozen_name(source, commit), None
    if commit is None:
        for name, path in source_files(study, source).items():
            (into / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy2(path, into / name)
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
    return subprocess.run(["git", "-C", repository, *words], capture_output=True, text=True)
