"""Tells the files that a command's run wrote from those that were there before."""

import glob
import time
from collections.abc import Mapping, Sequence
from pathlib import Path

from provenbench.files.digests import unsettled_s
from provenbench.model import placeholders
from provenbench.model.axes import Value


class KeptFiles:
    """The files that match a workload's `keep`. Make this before the run."""

    def __init__(self, folder: Path, patterns: Sequence[str], values: Mapping[str, Value]) -> None:
        self._folder = folder
        self._patterns = [placeholders.fill(text, values, glob.escape) for text in patterns]
        self._before = {path: past_change_ns(path) for path in self._matching()}

    def written(self) -> list[str]:
        """Name the files that have appeared or changed since, relative to the folder."""
        new = (p for p in self._matching() if p.stat().st_ctime_ns != self._before.get(p))
        return sorted(str(path.relative_to(self._folder)) for path in new)

    def _matching(self) -> set[Path]:
        """Return the plain files that match, or that lie in a folder that matches."""
        matches = [path for pattern in self._patterns for path in self._folder.glob(pattern)]
        inner = (path for match in matches if not match.is_symlink() for path in match.rglob("*"))
        return {path for path in (*matches, *inner) if path.is_file() and not path.is_symlink()}


def past_change_ns(path: Path) -> int:
    """Return when a file last changed, after waiting until a new change would get a later time."""
    changed_ns = path.stat().st_ctime_ns
    time.sleep(unsettled_s(changed_ns))
    return changed_ns
