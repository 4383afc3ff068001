"""Classifies the paths that a process was seen to touch as its uses, its outputs, or neither.

A build's `files_used` are the files of its source that a bundle needs in order to rebuild it, named
relative to its folder. `NAME/` is a folder that had to exist, and `NAME/*` one that was listed.
"""

import collections
import os
import posixpath
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath

from provenbench.environments.runtimes import CONTAINERS
from provenbench.files.layout import Results, cache
from provenbench.files.shipped import PACKAGE
from provenbench.model.events import Access, Observed
from provenbench.model.facts import short_path
from provenbench.provenance import versions
from provenbench.provenance.probe import Facts
from provenbench.provenance.versions import search_path
from provenbench.study.revisions import names_of_rest
from provenbench.worker.observation import modules

MAX_FILES_IN_FOLDER = 2000
"""If more files than this are used in one folder, the folder is recorded instead of the files."""
# Not inputs: the kernel's state, and caches of compiled code, which derive from files that are.
_NO_INPUT = re.compile(
    r"^/(proc|sys|dev(?!/shm/)|(var/)?run(?!/media/)|var/log)(/|$)|^/etc/(mtab|ld\.so\.cache)$"
    r"|/(__pycache__|\.git|\.nv|\.triton|\.cupy|\.ccache|torchinductor_[^/]*|hsperfdata_[^/]*)(/|$)"
    r"|/\.cache/(pocl|pyopencl|pytools|mesa_shader_cache\w*|ccache|go-build|fontconfig)(/|$)"
    # Cargo's downloads, which never change under one name, and its notes and locks on them.
    r"|/(registry/(index|cache|src)|git/(db|checkouts))/[^/]+-[0-9a-f]{16}(/|$)"
    r"|/\.(global|package)-cache(-\w+)?$|/registry/CACHEDIR\.TAG$"
)
# The dynamic loader tries dozens of subfolders for each library, which hardly ever exist.
_LOADER_SUBFOLDER = re.compile(
    r"/(glibc-hwcaps/[\w-]+|tls|haswell|avx512_1|x86_64|aarch64|atomics)(/[^/]+\.so[.\d]*)?$"
)
_WRITING = {"written", "appended"}
_HEADER = re.compile(r"/include/|\.(h|hh|hpp|cuh|tcc|gch|pch)$")
_PACKAGE = re.compile(r".*/(site|dist)-packages/[^/]+")
_STANDARD_LIBRARY = re.compile(r".*/lib(64)?/python3\.\d+t?(?=/)")


@dataclass
class Observation:
    """What a case or a build was seen to depend on."""

    uses: set[str] = field(default_factory=set)
    searched: set[str] = field(default_factory=set)
    """The listings of the folders in which Python looked for modules."""
    missing_headers: set[Path] = field(default_factory=set)
    """The places outside the study where a compiler looked for a header and found none."""
    outputs: set[Path] = field(default_factory=set)
    written: set[str] = field(default_factory=set)
    """The same outputs, as short paths."""
    state: set[str] = field(default_factory=set)
    """The outputs that it may also read as an earlier process left them, such as a cache."""
    updated: set[str] = field(default_factory=set)
    """The files that it opened for reading and writing. They are inputs unless they change."""
    in_build: set[str] = field(default_factory=set)
    """The paths that it touched in its build's folder, written as in `files_used`."""
    gaps: list[str] = field(default_factory=list)
    """The reasons why the observation may be incomplete."""

    def uses_if(self, *, failed: bool, imports: bool = True) -> set[str]:
        """Return the uses, with the folders in which a newly added Python module could matter.

        Those are the folders of installed packages, and after a failure every folder that Python
        searched. `imports=False` leaves them out.
        """
        searched = {use for use in self.searched if failed or use.endswith("-packages")}
        return self.uses | (searched if imports else set())


class PathSorter:
    """Classifies the paths that one launch of a worker touched on one target."""

    def __init__(self, study: Path, facts: Facts, scratch: Path, mounted: Sequence[Path]) -> None:
        self._study, self._home, self._results = study, Path.home(), Results(study / "results")
        # The lock covers the cache and a container's files, and a build's uses cover its products.
        excluded = [scratch, self._results.builds, study / ".snakemake", cache(), PACKAGE]
        self._excluded = _prefixes([*excluded, *(folder.resolve() for folder in excluded)])
        self._visible = _prefixes(mounted) if facts.runtime in CONTAINERS else ("/",)
        self._program_folders = set(search_path(facts.software))

    def sort(self, events: Sequence[Observed], build: Path | None = None) -> Observation:
        """Sort the accesses of one case or build. `build` is the folder of its build."""
        observation = Observation()
        accesses: dict[str, list[Access]] = collections.defaultdict(list)
        for event in events:
            observation.gaps += event["gaps"]
            for access, name in event["accesses"]:
                if access != "loaded" and self._matters(name):
                    accesses[name].append(access)
        self._find_outputs(accesses, observation)
        paths = ((Path(name), kinds) for name, kinds in accesses.items())
        files = {path for path, kinds in paths if self._classify(path, kinds, observation)}
        observation.uses |= self._file_uses(files, observation.outputs)
        observation.uses |= self._module_uses(accesses, files)
        for folder, names in versions.headers_sought(observation.missing_headers).items():
            observation.uses.add(versions.search_use("headers", self._short(folder), names))
        if build:
            checkout = self._results.checkout_holding(build)
            observation.in_build = touched_in_build(build, checkout, events, _NO_INPUT)
        observation.gaps = list(dict.fromkeys(observation.gaps))[:5]
        return observation

    def _find_outputs(self, accesses: Mapping[str, list[Access]], observation: Observation) -> None:
        changed = {name for name, kinds in accesses.items() if _WRITING.intersection(kinds)}
        updated = {name for name, kinds in accesses.items() if "updated" in kinds}
        # SQLite changes `NAME-wal` or `NAME-journal` now, and the database `NAME` later.
        databases = {name.rpartition("-")[0] for name in changed | updated} & updated
        for name in changed | databases:
            kinds, short = accesses[name], self._short(Path(name))
            observation.outputs.add(Path(name))
            observation.written.add(short)
            # A cache is looked for, then written, and read by the next process.
            if kinds[0] != "written" and {"read", "run", "updated"}.intersection(kinds):
                observation.state.add(short)
        observation.updated = {self._short(Path(name)) for name in updated}

    def _module_uses(self, accesses: Mapping[str, list[Access]], files: set[Path]) -> set[str]:
        """Return a use for each of the user's folders in which Python looked for modules."""
        imported = modules.imported((kind, n) for n, kinds in accesses.items() for kind in kinds)
        scripts = [file for file in files if file.suffix == ".py" and not _package_of(file)]
        sought = versions.modules_sought(imported, scripts)
        folders = (f for f in sought if sought[f] and not _package_of(f / "module.py"))
        return {versions.search_use("modules", self._short(f), sought[f]) for f in folders}

    def _classify(self, path: Path, accesses: list[Access], observation: Observation) -> bool:
        """Add a path's uses to the observation, and return whether the path is an input file."""
        name, short = str(path), self._short(path)
        if path in observation.outputs:
            return False
        is_file, is_missing = os.path.isfile(name), not os.path.exists(name)  # noqa: PTH110, PTH113
        # Files behind a link are observed under their real names, so record the link as well.
        is_traversed = "followed" in accesses or not (is_file or is_missing)
        if is_traversed and os.path.realpath(name) != name:
            observation.uses.add(f"link:{short}")
        if str(path.parent) in self._program_folders and (is_missing or "run" in accesses):
            observation.uses.add(f"program:{path.name}")
        elif "listed" in accesses:
            if not any(output.parent == path for output in observation.outputs):
                observation.uses.add(f"listing:{short}")
        elif "searched" in accesses:
            observation.searched.add(f"listing:{short}")
        elif is_missing and _HEADER.search(name) and not path.is_relative_to(self._study):
            observation.missing_headers.add(path)
        elif is_missing:
            return not _LOADER_SUBFOLDER.search(name)
        return is_file and accesses != ["followed"]

    def _matters(self, name: str) -> bool:
        inside = f"{name}/"
        if inside.startswith(self._excluded) or not inside.startswith(self._visible):
            return False
        nameable = name.isprintable() and len(os.fsencode(max(name.split("/"), key=len))) < 256
        if not nameable or _NO_INPUT.search(name.removeprefix(f"{self._study}/")):
            return False
        in_results = name.startswith(f"{self._results.folder}/")
        return not (in_results and self._results.is_generated(Path(name)))

    def _file_uses(self, files: set[Path], outputs: set[Path]) -> set[str]:
        packages = {file: package for file in files if (package := _package_of(file))}
        # Tools that list packages read the metadata of all, used or not.
        uses = {f"installed:{self._short(p)}" for p in packages.values() if "-info" not in p.suffix}
        files = files - packages.keys()
        never_collapsed = {self._study, *self._study.parents, self._home, *self._home.parents}
        never_collapsed |= {self._results.folder, *(p for file in outputs for p in file.parents)}
        for folder in _crowded_folders(files) - never_collapsed:
            files = {file for file in files if not file.is_relative_to(folder)}
            kind = "file" if self._is_in_study(folder) else "installed"
            uses.add(f"{kind}:{self._short(folder)}")
        for file in files:
            uses.add(f"{'file' if self._is_in_study(file) else 'external'}:{self._short(file)}")
        return uses

    def _is_in_study(self, path: Path) -> bool:
        """Tell whether a path is part of the study, and not of a tool that is installed in it."""
        if not path.is_relative_to(self._study):
            return False
        top = self._study.joinpath(*path.relative_to(self._study).parts[:1])
        try:
            is_tool = top.name.startswith(".") or (top / "pyvenv.cfg").exists()
            return not is_tool and (os.access(path, os.R_OK) or not path.exists())
        except PermissionError:
            return False

    def _short(self, path: Path) -> str:
        return short_path(path, self._study, self._home)


def modification_times(outputs: Iterable[Path]) -> dict[str, int]:
    """Return the mtime of each output that still exists, except in caches, which may change."""
    files = (path for path in outputs if ".cache" not in path.parts and path.is_file())
    return {str(path): path.stat().st_mtime_ns for path in files}


def _package_of(file: Path) -> Path | None:
    """Return the installed package or standard library that holds a file, if one does."""
    match = _PACKAGE.match(str(file)) or _STANDARD_LIBRARY.match(str(file))
    return Path(match[0]) if match else None


def _prefixes(folders: Iterable[Path]) -> tuple[str, ...]:
    return tuple(f"{folder}/" for folder in folders)


def _crowded_folders(files: set[Path]) -> set[Path]:
    """Return the innermost folders that hold too many of the files to list."""
    counts = collections.Counter(folder for file in files for folder in file.parents)
    crowded = {folder for folder, count in counts.items() if count > MAX_FILES_IN_FOLDER}
    return crowded - {folder.parent for folder in crowded}


def touched_in_build(
    build: Path, checkout: Path, events: Sequence[Observed], ignored: re.Pattern[str]
) -> set[str]:
    """List the paths that were touched in a build's folder, or read in the rest of its checkout.

    A written file counts, since a build may append to a file of the source, or rename it.
    """
    accesses = [pair for event in events for pair in event["accesses"]]
    prefixes, touched = (f"{build}/", f"{build.resolve()}/"), set()
    for access, name in accesses:
        exists = access in ("read", "written") or os.path.lexists(name)
        if not exists or not f"{name}/".startswith(prefixes):
            continue
        # A file that was reached through a link needs both the link and its target.
        for path in {name, os.path.realpath(name)}:
            is_folder = Path(path).is_dir() and not Path(path).is_symlink()
            mark = "" if not is_folder else "/*" if access == "listed" else "/"
            touched |= {(path + mark).removeprefix(p) for p in prefixes if f"{path}/".startswith(p)}
    read = (name for access, name in accesses if access in ("read", "run"))
    outside = names_of_rest(read, checkout, build)
    return {name for name in touched if name and not ignored.search(f"/./{name}")} | outside


@dataclass(frozen=True)
class Usage:
    """The paths that were touched in a folder, written as in `files_used`."""

    touched: frozenset[str]

    def covers(self, name: str) -> bool:
        """Tell whether a file was touched, or a folder above it was used as a whole."""
        return name in self.touched or any(str(p) in self.touched for p in _folders_of(name))

    def lists(self, name: str) -> bool:
        """Tell whether a file's name was seen, because its folder was listed."""
        return posixpath.join(posixpath.dirname(name), "*") in self.touched

    def folders_needed(self, names: Iterable[str]) -> set[str]:
        """Return the folders of these files that must exist, even if the files are left out."""
        needed = {str(p) for entry in self.touched for p in _folders_of(f"{entry}.")}
        folders = {str(folder) for name in names for folder in _folders_of(name)}
        return {folder for folder in folders if folder in needed or self.lists(folder)}

    def among(self, names: Collection[str]) -> set[str]:
        """Return the touched paths that refer to these files. The rest are build products."""
        folders = {str(folder) for name in names for folder in _folders_of(name)}
        marked = {f"{folder}{mark}" for folder in folders for mark in ("", "/", "/*")}
        return {"*", *names, *marked} & self.touched


def _folders_of(name: str) -> Sequence[PurePosixPath]:
    return PurePosixPath(f"{name}x").parents[:-1]  # with the `x`, a final `.` is not dropped
