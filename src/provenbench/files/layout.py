"""Where things are in a study, and in the user's cache."""

import contextlib
import errno
import functools
import os
import re
import shutil
import urllib.parse
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from provenbench.files import ownership
from provenbench.files.digests import digest
from provenbench.files.disk import is_partial, locked, locked_across_machines
from provenbench.files.ownership import is_generated_file, require_replaceable
from provenbench.model.errors import MachineFault, Problem, fault_of

CONFIG = "config/config.yaml"
PUBLISHED = "published.zip"
"""The bundle that `reproduce` made a study from."""
OFFLINE, OFFLINE_LIST = "offline", "SHA256SUMS"
"""The study's folder that `provenbench fetch` fills, and the list of the files in it."""
OFFLINE_HEADING = "# Written by `provenbench fetch`, for a machine with no network."

# Names in `results` that are always provenbench's, since they hold a digest or start with a dot.
_RESERVED = re.compile(
    r"""(merged/\d+/)?records/[^/]+/[^/]+/[0-9a-f]{16}-[0-9a-f]{16}\.json
    | merged/\d+/target\.json
    | exclusions/[0-9a-f]{16}\.json
    | logs/failed/[0-9a-f]{16}\.log
    | ((builds|kept)/[0-9a-f]{16} | builds/\.[^/]+ | \.journals | \.made) (/.*)?
    | \.lock | records/\.(private|listings)(/.*)? | logs/\.earlier\.json""",
    re.VERBOSE,
)
_MANAGED_FOLDERS = ("records", "merged", "exclusions", "logs", "builds", "probes", "tuned", "kept")
"""The folders of `results` that provenbench manages. Every sweep changes their listings."""


def _is_target_table(path: Path) -> bool:
    """Say whether a file is the results table of the target in its name, not a user's copy."""
    if not ownership.is_table(path):
        return False
    target = ownership.target_of_table(path)
    # The CSV puts `'` before a name that a spreadsheet would take for a formula.
    return target is None or path.stem in (slug(target), slug(target.removeprefix("'")))


_FIXED_NAMES: dict[str, Callable[[Path], bool]] = {
    "summary.csv": ownership.is_table,
    "report.html": ownership.is_page,
    "report.md": ownership.is_markdown_report,
    "report.pdf": ownership.is_pdf,
    "bundle.zip": ownership.is_bundle,
    "runtime.txt": ownership.is_runtime_name,
}
_NAME_PATTERNS: dict[str, Callable[[Path], bool]] = {
    r"targets/[^/]+\.csv": _is_target_table,
    r"figures/[^/]+\.svg": ownership.is_svg,
    r"figures/[^/]+\.pdf": ownership.is_pdf,
    r"(figures|tuned/[^/]+/[^/]+)/[^/]+\.png": ownership.is_png,
    r"tuned/[^/]+/[^/]+/[^/]+\.csv": ownership.is_grid,
    r"tuned/[^/]+/[^/]+\.json": lambda path: ownership.is_stored_json(path, "choices"),
    r"probes/[^/]+\.json": lambda path: ownership.is_stored_json(path, "facts"),
}


def require_study(root: Path) -> None:
    if not (root / CONFIG).exists():
        raise Problem(f"no {CONFIG} in {root.resolve()}; `provenbench init DIR` makes a study")


def is_offline_folder(path: Path) -> bool:
    """Say whether `provenbench fetch` made a folder. A user's folder may have the same name."""
    if path.name.lower() != OFFLINE:
        return False
    with contextlib.suppress(OSError), (path / OFFLINE_LIST).open("rb") as file:
        return file.read(len(OFFLINE_HEADING)) == OFFLINE_HEADING.encode()
    return False


def slug(name: str) -> str:
    """Turn a user's name for something into a file name. Plain names stay as they are."""
    quoted = urllib.parse.quote(name, safe="")
    if quoted.startswith((".", "-")):
        quoted = f"%{ord(quoted[0]):02X}{quoted[1:]}"
    return quoted if len(quoted) <= 100 else f"{quoted[:80]}~{digest(name)[:16]}"


def require_room(folder: Path) -> None:
    """Raise if the disk is full, which Snakemake would report with a misleading error."""
    if shutil.disk_usage(folder).free < 2**20:
        raise fault_of(OSError(errno.ENOSPC, "under 1 MiB is left", str(folder.absolute())))


def require_writable(root: Path) -> None:
    """Raise if a study is read-only, before Snakemake fails to create `.snakemake` there."""
    for folder in (root / "results", root / ".snakemake"):
        if not os.access(folder if folder.exists() else root, os.W_OK):
            raise MachineFault(
                f"the study is read-only: {folder.absolute()} cannot be written. Work on a copy "
                "of it; `provenbench results` reads it as it is"
            )


def cache() -> Path:
    """Return the folder of environments, packages and compiled kernels that studies share."""
    usual = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "provenbench"
    folder = Path(os.environ.get("PROVENBENCH_CACHE") or usual)
    return _without_special_characters(folder.absolute())


def package_folder(sha256: str) -> Path:
    """Return the cache's folder for the file of the package with this hash."""
    return cache() / "packages" / sha256


@functools.cache
def _without_special_characters(folder: Path) -> Path:
    """Return the folder, or a link to it if its path has characters that need quoting.

    Conda packages embed their installation path in scripts without quoting it.
    """
    if re.fullmatch(r"[\w/.+-]*", str(folder), re.ASCII):
        return folder
    link = Path(f"/tmp/provenbench-cache-{digest([os.getuid(), str(folder)])[:16]}")
    folder.mkdir(parents=True, exist_ok=True)
    with contextlib.suppress(FileExistsError):
        link.symlink_to(folder)
    if link.lstat().st_uid != os.getuid() or link.resolve() != folder.resolve():
        raise Problem(f"{link} is not ours; set PROVENBENCH_CACHE to a path of letters and digits")
    return link


class Results:
    """A study's `results` folder."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.records, self.merged = folder / "records", folder / "merged"
        self.exclusions, self.tuned = folder / "exclusions", folder / "tuned"
        self.journals, self.builds = folder / ".journals", folder / "builds"
        self.figures, self.report = folder / "figures", folder / "report.html"
        self.kept_runtime, self.logs = folder / "runtime.txt", folder / "logs"
        self.summary = folder / "summary.csv"
        # Files that must not leave this copy of the study. They are stored with the records so
        # that a CI cache keeps them.
        self.private = self.records / ".private"
        self.listings = self.records / ".listings"
        self.salt, self.state_files = self.private / "salt", self.private / "state_files"

    def is_generated(self, path: Path) -> bool:
        """Say whether provenbench wrote a path in this folder, as opposed to the user.

        Where a user's file could have the same name, the file's content decides.
        """
        name = path.relative_to(self.folder)
        if _RESERVED.fullmatch(str(name)) or is_partial(path):
            return True
        if path.is_dir():
            return bool(name.parts) and name.parts[0] in _MANAGED_FOLDERS
        if not os.path.lexists(path):
            return str(name) in _FIXED_NAMES
        return is_generated_file(path, self._recognises)

    def require_replaceable(self, paths: Iterable[Path]) -> None:
        """Raise a Problem that names each of these paths at which the user has a file."""
        refusals = []
        for path in paths:
            try:
                require_replaceable(path, self._recognises)
            except Problem as problem:
                refusals.append(str(problem))
        if refusals:
            raise Problem("\n".join(dict.fromkeys(refusals)))

    def require_outputs_replaceable(self, targets: Iterable[str]) -> None:
        """Check the files that every sweep writes, so that a command can refuse before it works."""
        per_target = (path for name in targets for path in (self.table(name), self.probe(name)))
        self.require_replaceable([self.summary, self.report, *per_target])

    def remove_generated(self, paths: Iterable[Path]) -> None:
        """Delete the files in `paths` that provenbench wrote, and keep the user's."""
        # An old PNG is recognised by the SVG beside it, so check all files before deleting any.
        for path in [path for path in paths if is_generated_file(path, self._recognises)]:
            path.unlink(missing_ok=True)

    def _recognises(self, path: Path) -> bool:
        name = str(path.relative_to(self.folder))
        if re.fullmatch(r"logs/.+\.log", name):
            return ownership.is_job_log(path, self.logs)
        matching = (test for pattern, test in _NAME_PATTERNS.items() if re.fullmatch(pattern, name))
        recognises = _FIXED_NAMES.get(name) or next(matching, None)
        return bool(recognises and recognises(path))

    def checkout_holding(self, build: Path) -> Path:
        """Return the top folder of the git checkout that contains a build's folder."""
        return self.builds.joinpath(*build.relative_to(self.builds).parts[:2])

    def kept_folder(self, record_id: str) -> Path:
        return self.folder / "kept" / record_id

    def failure_log(self, record_id: str) -> Path:
        return self.logs / "failed" / f"{record_id}.log"

    @contextlib.contextmanager
    def locked(self) -> Iterator[None]:
        """Lock the study against other sweeps, on any machine that shares its folder."""
        waiting = "Waiting for another sweep of this study"
        lock_file = self.folder / ".lock"
        with locked(self.folder, waiting=waiting), locked_across_machines(lock_file, waiting):
            yield

    def table(self, target: str) -> Path:
        return self.folder / "targets" / f"{slug(target)}.csv"

    def probe(self, target: str) -> Path:
        return self.folder / "probes" / f"{slug(target)}.json"
