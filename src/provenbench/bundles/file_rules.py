"""Decides whether a file that a study needs may be published, and whether it must be rewritten."""

import collections
import functools
import os
import re
import shutil
import tempfile
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path

from provenbench.bundles.bag import is_safe
from provenbench.bundles.redaction import Redactor
from provenbench.files import ownership
from provenbench.files.layout import CONFIG
from provenbench.model.errors import Problem
from provenbench.provenance.credentials import ISSUED_TOKEN, credentials_in
from provenbench.study.git import run_git
from provenbench.study.loading import Study

MAX_FILE_BYTES = 2**24

# The reasons for leaving a file out, as the user sees them.
OUTSIDE = "outside the study"
LINKED_OUTSIDE = "a link that leads outside the study or the source"
IGNORED = "git ignores it, and `files` does not list it"
LOG = "a log, which no case was seen to read"
HIDDEN = "hidden, and `files` does not list it"
SECRET = "it may hold a secret"
TOKEN = "it holds what looks like an access token, and `files` does not name it"
LARGE = f"larger than {MAX_FILE_BYTES >> 20} MiB"
HOME_IN_BINARY = "a binary file that holds the home folder's path"
ODD_NAME = "its name is not safe in a zip file, or is private"
OURS = "a config, a result or a bundle, which is packed only in its published form"
UNUSED = "nothing used it"
UNTRACKED = "git does not track it, and no record says which files were used"

_SECRET_NAME = re.compile(
    r"\.env(rc|\..*)?|\.?netrc|\.(pypi|npm)rc|\.pgpass|\.htpasswd|\.my\.cnf|.*\.(pem|p12|pfx)"
    r"|id_(rsa|dsa|ecdsa|ed25519)|\.?(git-)?(credentials|secrets?)(\.(json|ya?ml|txt|toml))?"
)
_PRIVATE_KEY = re.compile(r"-----BEGIN [A-Z ]*PRIVATE KEY-----\s+\S{20}")
_RESULT = re.compile(r"/(results/(records|merged|probes|logs|builds|\.journals)|\.snakemake)/")


class FileRules:
    """The rules for one study's files. Rewritten copies and exports of commits are in `scratch`."""

    def __init__(self, study: Study, redactor: Redactor, scratch: Path) -> None:
        self._study, self._redactor, self._scratch = study, redactor, scratch
        self._rewritten = 0
        layers = (study.root / CONFIG, *map(Path, study.overrides.files))
        self._config_files = {path.resolve() for path in layers}
        names = (name for w in study.workloads.values() for name in w.entry.files)
        self._listed = {Path(os.path.normpath(study.root / name)) for name in names}
        self._imports = {study.root / source.file for source in study.config.imports}

    def is_listed(self, path: Path) -> bool:
        """Tell whether a workload's `files` names a path, or a folder above it."""
        return not self._listed.isdisjoint((path, *path.parents))

    def barred(self, paths: Collection[Path], top: Path, seen: Collection[Path]) -> dict[Path, str]:
        """Return the files that git ignores or that link to outside `top`, each with that reason.

        `top` is the study or a source. `seen` are the files that a case was seen to use.
        """
        root = self._study.root
        real = {path: path.resolve() for path in paths}
        outside = (
            p for p, to in real.items() if not (to.is_relative_to(top) or to.is_relative_to(root))
        )
        barred = dict.fromkeys(outside, LINKED_OUTSIDE)
        if top.is_relative_to(self._scratch):  # an exported commit has no ignored files
            return barred | {p: LINKED_OUTSIDE for p in real if not real[p].is_relative_to(top)}
        asked = {p: {first_link(p, top), real[p]} for p in paths if p not in barred}
        every = {path for pair in asked.values() for path in pair}
        ignored = git_ignored({path for path in every if path.is_relative_to(top)}, top)
        ignored |= git_ignored({p for p in every if not p.is_relative_to(top)}, root)
        for path, pair in asked.items():
            # Listing a folder does not publish the ignored files in it, unless a case read them or
            # git ignores the whole folder.
            is_meant = not self._listed_whole.isdisjoint((path, *path.parents))
            if pair & ignored and not is_meant and not (path in seen and self.is_listed(path)):
                barred[path] = IGNORED
        return barred

    @functools.cached_property
    def _listed_whole(self) -> set[Path]:
        """The files under `files`, and the folders under `files` that git ignores entirely."""
        root = self._study.root
        folders = {p: first_link(p, root) for p in self._listed if p.is_relative_to(root)}
        # A pattern such as `data/*` ignores the folder's content, and not the folder itself.
        samples = {p: q if q.is_symlink() else q / "any" for p, q in folders.items() if p.is_dir()}
        ignored = git_ignored(set(samples.values()), root)
        return {path for path in self._listed if not path.is_dir() or samples.get(path) in ignored}

    def content(self, name: str, path: Path, origin: Path) -> Path | str:
        """Return the file to pack, or the reason why it is left out.

        A text file that holds the home folder's path is packed as a copy with `~` in its place. If
        `path` is in the export of a commit, `origin` is the same file in the work tree.
        """
        real = path.resolve()
        if not is_safe(name) or self._redactor.name(name) != name:
            return ODD_NAME
        if self._is_config_or_result(name, real, origin):
            return OURS
        is_env = path.suffix == ".env" and origin not in self._listed
        if is_env or any(_SECRET_NAME.fullmatch(p.name) for p in (path, real)):
            return SECRET
        if path.stat().st_size > MAX_FILE_BYTES:
            return LARGE
        text = os.fsdecode(path.read_bytes())
        if _PRIVATE_KEY.search(text) or self._redactor.holds_secret(text):
            return SECRET
        if (path.name.startswith("Dockerfile") or path in self._imports) and credentials_in(text):
            return SECRET
        if origin not in self._listed and "\0" not in text and _holds_issued_token(text):
            return TOKEN
        if (published := self._redactor.without_home(text)) == text:
            return path
        if "\0" in text:
            return HOME_IN_BINARY
        self._rewritten += 1
        copy = self._scratch / f"rewritten-{self._rewritten}"
        copy.write_bytes(os.fsencode(published))
        copy.chmod(path.stat().st_mode & 0o777)
        return copy

    def _is_config_or_result(self, name: str, real: Path, origin: Path) -> bool:
        """Tell whether a file is a config, a result or a bundle, in the study or in a commit."""
        results = self._study.results
        in_results = origin.is_relative_to(results.folder)
        if in_results and (real != origin or results.is_generated(origin)):
            return True
        is_bundle = real.suffix == ".zip" and ownership.is_bundle(real)
        return is_bundle or bool({real, origin} & self._config_files or _RESULT.search(f"/{name}"))


def _holds_issued_token(text: str) -> bool:
    """Look for an access token. It must have capitals, unlike a name like `hf_load_v2_weights`."""
    tokens = ISSUED_TOKEN.findall(text)
    return any(token != token.lower() and not token.endswith("EXAMPLE") for token in tokens)


def first_link(path: Path, top: Path) -> Path:
    """Return the first link on the way from `top` down to a path, or else the path."""
    below = [p for p in (*reversed(path.parents), path) if p != top and p.is_relative_to(top)]
    return next((part for part in below if part.is_symlink()), path)


def values_in(files: Collection[Path]) -> Mapping[str, str]:
    """Map each line and each assigned value in the small files to the placeholder `{left out}`."""
    small = (path for path in files if path.is_file() and path.stat().st_size < 2**14)
    readable = (path for path in small if os.access(path, os.R_OK))
    lines = [line for p in readable for line in p.read_text("utf-8", "replace").splitlines()]
    values = [re.split(r"[=:]", line, maxsplit=1)[-1].strip(" \t\"',") for line in lines]
    return dict.fromkeys([*map(str.strip, lines), *values], "{left out}")


def git_ignored(paths: Collection[Path], top: Path) -> set[Path]:
    """Return the paths under `top` that git ignores. None of their parents may be a link.

    A path in a nested repository is also ignored if an outer one, up to that of `top`, ignores
    the nested repository. Where `top` is in no repository, its `.gitignore` files still count.
    """
    asked: dict[Path | None, dict[Path, list[Path]]] = collections.defaultdict(dict)
    folders = {path.parent for path in paths}
    repositories = {folder: list(_repositories(folder, top)) for folder in folders}
    for path in paths:
        entry = path
        for repository in repositories[path.parent]:
            asked[repository].setdefault(entry, []).append(path)
            entry = repository or top
    ignored = (asked[r][entry] for r in asked for entry in _ignored_by(r, top, asked[r]))
    return {path for group in ignored for path in group}


def git_tracked(folder: Path) -> set[str] | None:
    """List the files that git tracks in a folder and its submodules. None outside a repository."""
    if next(_repositories(folder, folder)) is None:
        return None
    return set(_git(folder, "ls-files", "-z", "--recurse-submodules"))


def _repositories(folder: Path, top: Path) -> Iterator[Path | None]:
    """Yield the repositories around a folder, up to that of `top`, or None if `top` has none."""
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
