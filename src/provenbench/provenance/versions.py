"""Reads the present version of a use: a file, source, package or library that a case depends on.

A *search* is a use that detects a new Python module or C header that would shadow another, or
supply a missing one. It covers a folder with the hundreds of names that were tried there:
`KIND:FOLDER named A/B/C`. Its version lists the names that exist.
"""

import collections
import contextlib
import functools
import glob
import json
import os
import platform
import re
import secrets
import shutil
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path

from provenbench.files.digests import digest, entries_under, path_digest
from provenbench.files.disk import write_whole
from provenbench.files.layout import Results, is_offline_folder
from provenbench.model.facts import Software, short_path
from provenbench.study import revisions
from provenbench.worker.observation.modules import MODULE_SUFFIXES

_NAMED = " named "
_IMPORT = re.compile(
    rb"""\bfrom[ \t]+\.*(\w+)|\bimport[ \t]+([\w., \t]+)|(?:import_module|__import__)\(["'](\w+)"""
)


def search_use(kind: str, folder: str, names: Iterable[str]) -> str:
    return f"{kind}:{folder}{_NAMED}{'/'.join(sorted(names))}"


def folder_and_names(name: str) -> tuple[str, set[str]]:
    folder, _, names = name.rpartition(_NAMED)
    return folder, set(names.split("/"))


def modules_sought(
    imported: Mapping[Path, set[str]], scripts: Collection[Path]
) -> dict[Path, set[str]]:
    """Return the module names to watch in each folder that Python searched.

    Python lists each folder once, so the names that it looks for are never seen. They are taken
    from the modules that it loaded, and from the `import` statements of the user's `scripts`.
    """
    packages = {folder for folder in imported if (folder / "__init__.py").exists()}
    top_level = {name for folder in imported.keys() - packages for name in imported[folder]}
    for script in scripts:
        with contextlib.suppress(OSError):
            statements = b" ".join(map(b" ".join, _IMPORT.findall(script.read_bytes())))
            top_level |= set(re.findall(r"(?<![\w.])\w+", statements.decode()))
    return {folder: imported[folder] if folder in packages else top_level for folder in imported}


def headers_sought(missing: Iterable[Path]) -> dict[Path, set[str]]:
    """Group missing headers by their nearest existing folder, each as its first missing part."""
    sought = collections.defaultdict(set)
    for path in missing:
        first = next(place for place in (path, *path.parents) if os.path.exists(place.parent))  # noqa: PTH110
        sought[first.parent].add(first.name)
    return sought


def _modules_present(folder: Path, names: set[str]) -> list[str]:
    entries = (entry for entry in folder.iterdir() if entry.name.partition(".")[0] in names)
    return [e.name for e in entries if e.suffix in MODULE_SUFFIXES or (e / "__init__.py").is_file()]


def _headers_present(folder: Path, names: set[str]) -> list[str]:
    return [name for name in names if (folder / name).exists()]


SEARCH_KINDS = {"modules": _modules_present, "headers": _headers_present}
"""For each kind of use, how to find which of its names a folder has."""


_MACHINE, _PATH = "machine:id", "variables:PATH"
_MACHINE_KINDS = (
    *("external:", "installed:", "link:", "listing:"),
    *("headers:", "modules:", "program:", "state:"),
)
_MAX_HASHED_BYTES = 2**24  # hashing a vendor's gigabyte of kernels would slow every sweep


class Versions:
    """The present versions of a target's uses. Each version is read only once.

    Uses that belong to the machine are read only on the machine that was probed. Elsewhere, such as
    on a cluster's login node, the probe's versions are taken.
    """

    def __init__(self, study: Path, software: Software) -> None:
        self._software = software
        self._version = functools.cache(lambda use: version_now(use, study, software))
        self._is_here = software.get(_MACHINE) == _machine_id()

    def __getitem__(self, use: str) -> str | None:
        """Read a use's version on this machine."""
        return self._version(use)

    def read(self, uses: Iterable[str]) -> dict[str, str | None]:
        return {use: self[use] for use in sorted(uses)}

    def updated(self, recorded: Mapping[str, str | None]) -> dict[str, str | None]:
        """Return a record's uses with their present versions."""
        return {
            use: self._software.get(use, version)
            if not self._is_here and belongs_to_machine(use)
            else self[use]
            for use, version in recorded.items()
        }

    def are_current(self, recorded: Mapping[str, str | None]) -> bool:
        """Tell whether all of a record's uses still have their recorded versions."""
        return self.updated(recorded) == recorded


def version_now(use: str, study: Path, software: Software) -> str | None:
    """Read a file's or source's version from the disk, and any other from a probe's `software`."""
    kind, _, name = use.partition(":")
    if kind == "source":
        return digest({n: path_digest(p) for n, p in revisions.source_files(study, name).items()})
    if kind == "commit":
        return revisions.commit_of(study, *name.split(" at ", 1))
    if kind == "program":
        program = shutil.which(name, path=os.pathsep.join(search_path(software)))
        return program and _without_home(program)
    if kind == "state":
        return StateFiles(study).versions.get(name)
    name, sought = folder_and_names(name) if kind in SEARCH_KINDS else (name, set())
    path = study / os.path.expanduser(name)  # noqa: PTH111
    if kind == "file":
        return path_digest(path)
    if kind == "link":
        return short_path(Path(os.path.realpath(path)), study, Path.home())
    try:
        if find := SEARCH_KINDS.get(kind):
            return " ".join(sorted(find(path, sought))) or None
        if kind == "listing":
            return _listing(Results(study / "results"), path)
        if read := {"external": _external, "installed": _installed}.get(kind):
            return read(path)
    except OSError:  # what cannot be reached is missing
        return None
    return software.get(use)


def belongs_to_study(use: str) -> bool:
    """Say whether a use belongs to the study, and not to the machine that ran it."""
    kind, _, name = use.partition(":")
    return kind in ("source", "commit") or (kind == "file" and not name.startswith(("/", "~/")))


def belongs_to_machine(use: str) -> bool:
    """Say whether a use can be read only on the machine that ran it."""
    return use.startswith(_MACHINE_KINDS)


def shared_by_like_nodes(software: Software) -> Software:
    """Return a probe's `software` without the node's id, and without the files of old records."""
    return {
        use: v for use, v in software.items() if not (use == _MACHINE or belongs_to_machine(use))
    }


def probed_here(variables: Mapping[str, str]) -> Software:
    """Return the entries that `Versions` needs in a probe's `software`, from a job's variables."""
    folders = filter(os.path.isabs, variables.get("PATH", "").split(os.pathsep))
    path = os.pathsep.join(_without_home(os.path.normpath(folder)) for folder in folders)
    return {_MACHINE: _machine_id(), _PATH: path}


def search_path(software: Software) -> list[str]:
    """List the folders of a `host` target's PATH, as of its probe."""
    folders = filter(None, (software.get(_PATH) or "").split(os.pathsep))
    return list(map(os.path.expanduser, folders))


@functools.cache
def _machine_id() -> str:
    return digest([platform.node(), path_digest(Path("/etc/machine-id"))])[:12]


def _without_home(path: str) -> str:
    home = f"{Path.home()}/"
    return f"~/{path.removeprefix(home)}" if path.startswith(home) else path


def _external(path: Path) -> str | None:
    """Identify a file by its content, or by its size and times if it is large or private."""
    if not path.is_file():
        return "a folder" if path.is_dir() else None
    stat = path.stat()
    if stat.st_size < _MAX_HASHED_BYTES and stat.st_mode & 0o004:
        return str(path_digest(path))[:12]
    return digest([stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns])[:12]


def _installed(path: Path) -> str | None:
    """Identify a package or a large folder by the sizes and times of its files."""
    if not path.is_dir():
        return _external(path)
    excluded = [path / "site-packages", path / "dist-packages"]
    stats = ((file.path, file.stat()) for file in entries_under(path, excluded))
    files = [(name[len(str(path)) :], stat.st_size, stat.st_mtime_ns) for name, stat in stats]
    releases = sorted(path.parent.glob(f"{glob.escape(path.name)}-*.dist-info"))
    return " ".join([*(info.stem.partition("-")[2] for info in releases), digest(files)[:12]])


def _listing(results: Results, folder: Path) -> str:
    """Identify a folder by its entries' names, except those that tools create and remove."""
    ignored = ("results", ".snakemake", "__pycache__")
    in_results = folder.is_relative_to(results.folder)
    paths = (path for path in folder.iterdir() if not is_offline_folder(path))
    names = (p.name for p in paths if not (in_results and results.is_generated(p)))
    return digest(sorted(n for n in names if n not in ignored and not n.endswith("-info")))[:12]


class StateFiles:
    """Versions of the files that workloads both read and write, such as a library's database.

    Such a file's content changes with every process, so it cannot be the version. The version is a
    random name instead, which stays as long as only the study's jobs change the file. Files are
    named as by `short_path`.
    """

    def __init__(self, study: Path) -> None:
        self._study, self._list = study, Results(study / "results").state_files
        stored: dict[str, tuple[str, list[int] | None]] = {}
        with contextlib.suppress(FileNotFoundError, ValueError):
            stored = json.loads(self._list.read_bytes())
        self.versions = {n: v for n, (v, seen) in stored.items() if seen == self._size_and_time(n)}

    def accept_changes(self, names: Iterable[str]) -> dict[str, str]:
        """Accept a job's changes to all state files. Return the uses of the files in `names`."""
        uses = {f"state:{n}": self.versions.setdefault(n, secrets.token_hex(6)) for n in names}
        if self.versions:
            stored = {name: (v, self._size_and_time(name)) for name, v in self.versions.items()}
            write_whole(self._list, json.dumps(stored))
        return uses

    def _size_and_time(self, name: str) -> list[int] | None:
        try:
            status = (self._study / os.path.expanduser(name)).stat()  # noqa: PTH111
        except OSError:
            return None
        return [status.st_size, status.st_mtime_ns]
