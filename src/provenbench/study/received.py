"""Studies that were unpacked from a bundle, whose code is untrusted and runs confined."""

import os
from collections.abc import Iterable
from pathlib import Path

from provenbench.files.places import Places
from provenbench.model.errors import Problem

LISTING = "confined.txt"
"""The file that marks such a study, and lists what its code may read."""
UNCONFINED = "PROVENBENCH_UNCONFINED"
"""The environment variable that passes `--unconfined` on to Snakemake's jobs."""
_HEADING = """\
# This study came from a bundle with the SHA-256 hash {sha256}.
# While this file exists, the study's code runs confined. It can read installed software and the
# paths below, to which you may add others, one on each line.
"""


def is_received(root: Path) -> bool:
    return (root / LISTING).exists()


def is_waived() -> bool:
    """Tell whether the user asked for other people's code to run unconfined."""
    return os.environ.get(UNCONFINED) == "1"


def is_confined(root: Path) -> bool:
    return is_received(root) and not is_waived()


def listing_text(bundle_sha256: str, names: Iterable[str]) -> str:
    lines = sorted({f"./{name}\n" for name in names if name.isprintable()})
    return _HEADING.format(sha256=bundle_sha256) + "".join(lines)


def readable_paths(root: Path) -> list[Path]:
    lines = map(str.strip, (root / LISTING).read_text("utf-8").splitlines())
    names = (os.path.expanduser(line) for line in lines if line and not line.startswith("#"))  # noqa: PTH111
    return [Path(os.path.normpath(root / name)) for name in names]


def not_listed(path: Path | str) -> Problem:
    return Problem(
        f"this study came from a bundle, so it may not read `{os.path.normpath(path)}`. To allow "
        f"that, add the path to {LISTING}"
    )


def require_listed(root: Path, path: Path) -> None:
    """Raise a Problem if a bundle's config names a file that it is not allowed to read."""
    if is_confined(root) and path not in Places(readable_paths(root)):
        raise not_listed(path)


def readable_among(root: Path, folder: Path, files: list[Path]) -> list[Path]:
    """Return the files of a source that may be copied into a build."""
    if not is_confined(root):
        return files
    if folder != root.resolve():
        require_listed(root, folder)
    listed = Places(readable_paths(root))
    return [file for file in files if file in listed]


def require_repository(root: Path, folder: Path) -> None:
    """Refuse to run git for a bundle's config, except in a repository that the user has listed.

    Anywhere else, git could find a private repository, or obey a git config from the bundle.
    """
    if is_confined(root) and not (folder / ".git").exists():
        raise Problem(
            f"this study's bundle lacks a commit, and `{os.path.normpath(folder)}` is no "
            f"repository. Clone the repository there, and add its path to {LISTING}"
        )
    require_listed(root, folder)


def keep_off_python_path(root: str) -> None:
    """Keep a cluster job, which starts in the study's folder, from importing the study's files."""
    if is_confined(Path(root)):
        os.environ["PYTHONSAFEPATH"] = "1"
