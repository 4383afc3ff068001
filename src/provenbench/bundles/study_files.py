"""Gathers the files for a bundle: those that the config names, and those that a case used."""

import collections
import json
import os
import posixpath
import re
import tempfile
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from provenbench.bundles import file_rules
from provenbench.bundles.bag import Content, is_safe
from provenbench.bundles.file_rules import LINKED_OUTSIDE, FileRules
from provenbench.bundles.redaction import Redactor
from provenbench.files import shipped
from provenbench.files.digests import digest, files_under, path_digest
from provenbench.model.placeholders import fill
from provenbench.provenance.key import case_uses, source_of
from provenbench.provenance.observed import Usage
from provenbench.provenance.versions import belongs_to_study
from provenbench.records.evidence import Entry, Evidence
from provenbench.records.record import Record
from provenbench.study import revisions
from provenbench.study.loading import Study

_INSTALLED = re.compile(
    r"^/(usr|etc|opt|var|nix|snap)/|(^|/)(s?bin|lib(64)?|\.cache)/|pyvenv\.cfg$"
    r"|^~/\.(gitconfig$|config/git/)"
)
"""Paths of installed software, which the reader's machine has its own copy of."""
_MIN_HASHED_BYTES = 2**16
"""A smaller file that is left out gets no hash, since its content could be guessed from one."""
_HASHED_IF_LARGE = (file_rules.LARGE, file_rules.IGNORED, file_rules.OUTSIDE, LINKED_OUTSIDE)
_PROBABLY_UNNEEDED = (file_rules.IGNORED, file_rules.LOG)
"""A file left out for these reasons does not count as needed just because its folder is."""
_EMPTY_FOLDER_MARKER = ".gitkeep"


@dataclass(frozen=True)
class OmittedFile:
    """A file that a bundle does not hold."""

    label: str
    """The path that the publisher knows it by, which may differ from its name in the bundle."""
    why: str
    is_needed: bool
    """Whether a workload used it, or may have."""
    path: Path
    sha256: str | None = None


@dataclass(frozen=True)
class _Tree:
    """Files that are packed under one folder of the bundle's study."""

    files: Mapping[str, Path]
    top: Path
    """The study, the source or the export of a commit that the files must not lead out of."""
    home: str = ""
    """The folder's name in the bundle."""
    label: str = ""
    """The path that the publisher knows the folder by."""
    usage: Usage | None = None
    """None if all the files are wanted."""
    unwanted: Mapping[str, str] = field(default_factory=dict)
    """Files that are left out in any case, each with the reason."""


def declared_uses(study: Study) -> set[str]:
    """Return the files, sources and commits that the config names."""
    uses = {f"file:{source.file}" for source in study.config.imports}
    for workload in study.workloads.values():
        entry = workload.entry
        uses |= {f"file:{name}" for name in [*entry.files, *workload.paths]}
        for file in (f for data in workload.datasets.values() for f in data.files.values()):
            if all(is_safe(source) and ":" not in source for source in file.sources):
                uses |= {f"file:{source}" for source in file.sources}  # it has no download address
        paths = (p for p in workload.source.paths if not p.is_relative_to(shipped.PACKAGE))
        uses |= {f"file:{os.path.relpath(path, study.root)}" for path in paths}
        for case in workload.cases if entry.command or entry.build else ():
            uses.update(case_uses(entry, case.stated, study.root))
    return uses


def _uses_to_account_for(entry: Entry) -> list[str]:
    """Return the uses whose files a bundle packs, or lists as left out.

    What `time` or `judge` saved is historical, so the study's files may have changed since. But a
    reader must still learn which files outside the study a repeat would need.
    """
    if entry.evidence == "current":
        return list(entry.record.uses)
    return [use for use in entry.record.uses if entry.is_saved and use.startswith("external:")]


class StudyFiles:
    """The `study` folder of a bundle, and what was left out of it."""

    def __init__(self, study: Study, evidence: Evidence, redactor: Redactor, scratch: Path) -> None:
        self._study, self._redactor, self._scratch = study, redactor, scratch.resolve()
        self._rules = FileRules(study, redactor, self._scratch)
        self._revision_index: dict[str, str] = {}
        self._records = [entry.record for entry in evidence.entries]
        self._records_by_use: dict[str, list[Record]] = collections.defaultdict(list)
        for entry in evidence.entries:
            for use in _uses_to_account_for(entry):
                # A file of the study that the case reads and also writes is needed like any other.
                as_file = f"file:{use.removeprefix('state:')}"
                is_state = use.startswith("state:") and belongs_to_study(as_file)
                self._records_by_use[as_file if is_state else use].append(entry.record)
        self._read_by_harness = read_by_harness(study)
        self.declared = declared_uses(study)
        self.files: dict[str, Content] = {}
        self.labels: dict[str, str] = {}
        """The path that the publisher knows each packed file by."""
        self.rewritten: set[str] = set()
        self.stand_ins: set[str] = set()
        self.left_out: dict[str, OmittedFile] = {}
        self.versions: dict[str, str | None] = {}
        """The digest of each use's packed files, or None if it would cover something private."""
        self.touched: set[str] = set()
        """The entries of the records' `files_used` that name a source's files."""

    def gather(self, more: Iterable[Path] = (), *, commits: bool = True) -> None:
        """Gather what was used or named, and `more` files of the study."""
        uses = {*self.declared, *self._records_by_use, *(f"file:{path}" for path in more)}
        named = [(use, *use.split(":", 1)) for use in sorted(uses)]
        self._add_files({use: name for use, kind, name in named if kind == "file"})
        for use, kind, name in named:
            if kind == "source":
                self._add_source(use, name)
            elif kind == "commit" and commits:
                self._add_commit(use, *name.split(" at ", 1))
            elif kind == "external":  # a file that a case read outside the study, or a hidden one
                path = self._study.root / os.path.expanduser(name)  # noqa: PTH111
                why = file_rules.OUTSIDE if name.startswith(("/", "~")) else file_rules.HIDDEN
                if os.path.isfile(path) and not _INSTALLED.search(name):  # noqa: PTH113
                    self._leave_out(name, name, path, why)
        for entry in self._study.config.workloads.values():
            for text in revisions.ranges_in(entry):
                source = revisions.repository_of(entry)
                listed = revisions.commits_in(self._study.root, source, text)
                self._revision_index[f"{source}@{text}"] = " ".join(listed)
            cwd = os.path.normpath((entry.cwd or "").replace("{study}", "."))
            if entry.cwd and "{build}" not in cwd and is_safe(cwd):
                self._keep_folders([cwd])
        if self._revision_index:
            index = {self._redactor.name(key): value for key, value in self._revision_index.items()}
            self.files[f"{revisions.FROZEN}/index.json"] = json.dumps(index, indent=1).encode()
        self.stand_ins -= self.files.keys()
        self.left_out = {name: f for name, f in self.left_out.items() if name not in self.files}

    def _add_files(self, names: Mapping[str, str]) -> None:
        root, single = self._study.root, {}
        for use, given in names.items():
            path = Path(os.path.normpath(root / os.path.expanduser(given)))  # noqa: PTH111
            name = os.path.relpath(path, root)
            if not os.path.exists(path):  # noqa: PTH110 (which raises no PermissionError)
                continue
            if not path.is_relative_to(root):
                self.versions[use] = self._leave_out(given, given, path, file_rules.OUTSIDE)
            elif not path.resolve().is_relative_to(root):
                self.versions[use] = self._leave_out(name, name, path, LINKED_OUTSIDE)
            elif path.is_dir():
                files = {str(file.relative_to(path)): file for file in files_under(path)}
                records = self._records_by_use.get(use, [])
                usage = None if self._rules.is_listed(path) else usage_of_folder(name, records)
                tree = _Tree(files, root, name, name, usage)
                self.versions[use] = _folder_digest(self._add(tree))
            else:
                single[use] = name
        digests = self._add(_Tree({name: root / name for name in single.values()}, root))
        self.versions |= {use: digests.get(name) for use, name in single.items()}

    def _add_source(self, use: str, source: str) -> None:
        root = self._study.root
        frozen = root / revisions.frozen_name(source, None)
        folder = frozen if frozen.is_dir() else (root / source).resolve()
        if self._is_linked_outside(source) and not frozen.is_dir():
            self.versions[use] = self._leave_out(source, source, folder, LINKED_OUTSIDE)
            return
        files = revisions.source_files(root, source)
        top = folder.parent if folder.is_file() else folder
        if frozen.is_dir() or not (is_safe(source) or source == "."):
            home = revisions.frozen_name(self._redactor.name(source), None)
        else:
            home = posixpath.dirname(source) if folder.is_file() else source
        usage = None if folder.is_file() else self._usage(use, source)
        unwanted = _logs_among(files) if usage is None else {}
        # If git tracks nothing in the source yet, pack every file that it does not ignore.
        if usage is None and folder.is_dir() and (tracked := file_rules.git_tracked(folder)):
            links = {n: file_rules.first_link(path, top) for n, path in files.items()}
            untracked = (n for n in files if str(links[n].relative_to(top)) not in tracked)
            unwanted |= dict.fromkeys(untracked, file_rules.UNTRACKED)
        tree = _Tree(files, top, home, os.path.relpath(top, root), usage, unwanted)
        self.versions[use] = _folder_digest(self._add(tree))
        self._keep_folders([home])

    def _add_commit(self, use: str, source: str, ref: str) -> None:
        root = self._study.root
        if not (commit := revisions.commit_of(root, source, ref)):
            return
        about = self._redactor.value(list(revisions.described(root, source, commit)))
        self._revision_index[f"{source}@{ref}"] = commit
        self._revision_index[f"{source}@{revisions.description_key(commit)}"] = json.dumps(about)
        if self._is_linked_outside(source):
            self._leave_out(source, source, root / source, LINKED_OUTSIDE)
            return
        home = revisions.frozen_name(self._redactor.name(source), commit)
        export, usage = Path(tempfile.mkdtemp(dir=self._scratch)), self._usage(use, source)
        revisions.copy_source(root, source, commit, export, usage.touched if usage else ())
        files = {str(path.relative_to(export)): path for path in files_under(export)}
        self._add(_Tree(files, export, home, source, usage, {} if usage else _logs_among(files)))
        self._keep_folders([home])

    def _is_linked_outside(self, source: str) -> bool:
        root = self._study.root
        return is_safe(source) and not (root / source).resolve().is_relative_to(root)

    def _usage(self, use: str, source: str) -> Usage | None:
        """Return which files of a source were used, from its current records or else older ones."""
        by_use = self._records_by_use
        if not (records := by_use.get(use) or by_use.get(self._redactor.name(use))):
            names = (f"commit:{source} at ", f"source:{source} at ")
            others = (r for r in self._records if any(f"{u} at ".startswith(names) for u in r.uses))
            records = [r for r in others if r.processes and usage_of_source([r])]
        usage = usage_of_source(records)
        return usage and Usage(usage.touched | self._read_by_harness[source])

    def _add(self, tree: _Tree) -> dict[str, str | None]:
        """Pack a tree's files that are used and allowed. Return their digests by name."""
        usage, digests = tree.usage, dict[str, str | None]()
        used = {name for name, path in tree.files.items() if _is_used(name, path, tree)}
        seen = {path for name, path in tree.files.items() if usage and name in used}
        for path in tree.files.values():
            if f"file:{os.path.relpath(path, self._study.root)}" in self._records_by_use:
                seen.add(path)
        barred = self._rules.barred(tree.files.values(), tree.top, seen)
        for part, path in tree.files.items():
            why = barred.get(path) or tree.unwanted.get(part)
            if why == LINKED_OUTSIDE:  # the names of the files behind it are private too
                link = file_rules.first_link(path, tree.top)
                depth = len(Path(part).parts) - (len(path.parts) - len(link.parts))
                part = str(Path(*Path(part).parts[:depth]))
            name = posixpath.normpath(f"{tree.home or '.'}/{part}")
            label = posixpath.normpath(f"{tree.label or '.'}/{part}")
            may_be_needed = usage is None and why not in _PROBABLY_UNNEEDED
            is_used = path in seen or may_be_needed or not tree.home
            content: Path | str = why or file_rules.UNUSED
            if is_used and not why:
                content = self._rules.content(name, path, (self._study.root / label).resolve())
            if isinstance(content, Path):
                self.files[name], self.labels[name] = content, label
                digests[part] = path_digest(content)
                if content != path:
                    self.rewritten.add(name)
            elif is_used and content != file_rules.OURS:
                digests[part] = self._leave_out(name, label, path, content)
            else:
                self.left_out.setdefault(name, OmittedFile(label, content, False, path))
                is_plain = is_safe(name) and self._redactor.name(name) == name
                if content == file_rules.UNUSED and usage and usage.lists(part) and is_plain:
                    self.stand_ins.add(name)
                    digests[part] = ""
        if usage:
            allowed = [name for name, path in tree.files.items() if path not in barred]
            self.touched |= usage.among(allowed)
            self._keep_folders(f"{tree.home}/{name}" for name in usage.folders_needed(allowed))
        return digests

    def _leave_out(self, name: str, label: str, path: Path, why: str) -> str | None:
        """Note a file that is needed and left out. Return its hash if that may be published."""
        is_large = path.is_file() and path.stat().st_size >= _MIN_HASHED_BYTES
        is_hashed = is_large and why in _HASHED_IF_LARGE and os.access(path, os.R_OK)
        sha256 = path_digest(path) if is_hashed else None
        self.left_out[name] = OmittedFile(label, why, True, path, sha256)
        return sha256

    def _keep_folders(self, folders: Iterable[str]) -> None:
        """Add an empty file to each folder that would otherwise be missing when unpacked."""
        wanted = {posixpath.normpath(folder) for folder in folders} - {"."}
        names = [*self.files, *self.stand_ins, *wanted]
        present = {str(parent) for name in names for parent in Path(name).parents}
        missing = (name for name in wanted - present if self._redactor.name(name) == name)
        self.stand_ins |= {f"{name}/{_EMPTY_FOLDER_MARKER}" for name in missing if is_safe(name)}


def _is_used(name: str, path: Path, tree: _Tree) -> bool:
    """Tell whether a file was used, under its name or as the target of the link that it is."""
    if tree.usage is None or tree.usage.covers(name):
        return True
    folder = path.parents[len(Path(name).parts) - 1].resolve()
    real = path.resolve()
    return real.is_relative_to(folder) and tree.usage.covers(str(real.relative_to(folder)))


def _logs_among(names: Collection[str]) -> dict[str, str]:
    return {name: file_rules.LOG for name in names if name.endswith(".log")}


def _folder_digest(digests: Mapping[str, str | None]) -> str | None:
    """Digest a folder as `path_digest` does, unless one of its files has no public digest."""
    return None if None in digests.values() else digest(digests)


def usage_of_source(records: Collection[Record]) -> Usage | None:
    """Combine the `files_used` of the records. Return None if any record lacks that list."""
    builds = [record.about.get("build") for record in records]
    lists = [build["files_used"] for build in builds if build and "files_used" in build]
    if not records or len(lists) < len(records):
        return None
    return Usage(frozenset(name for names in lists for name in names))


def usage_of_folder(folder: str, records: Collection[Record]) -> Usage | None:
    """Return which files of a study's folder the records used, or None to mean all of them."""
    if any(record.about.get("unobserved") for record in records):
        return None
    uses = (use.partition(":") for record in records for use in record.uses)
    marked = (f"{n}/*" if k == "listing" else n for k, _, n in uses if k in ("file", "listing"))
    touched = {name.removeprefix(f"{folder}/") for name in marked if name.startswith(f"{folder}/")}
    # If very many files of a folder were read, the record names only the folder.
    return Usage(frozenset(touched)) if any(name[-1] != "*" for name in touched) else None


def read_by_harness(study: Study) -> dict[str, set[str]]:
    """List by source the files in `{build}` that provenbench reads itself, and cannot observe."""
    files: dict[str, set[str]] = collections.defaultdict(set)
    for workload in study.workloads.values():
        entry = workload.entry
        paths = [entry.stdin, entry.library, *(check.against for check in entry.check or [])]
        names = [path.partition("{build}/")[2] for path in paths if path and "{build}/" in path]
        for case in workload.cases:
            if entry.build and (source := source_of(entry.build, case.stated)[0]):
                files[source] |= {posixpath.normpath(fill(name, case.stated)) for name in names}
    return files
