"""The private copy of git objects that a study's builds share.

Builds borrow from this copy, never from the user's repository, whose `git gc` may drop objects.
The copy is a plain folder of packs and not a repository, so no `git gc` can prune it.
"""

import os
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from provenbench.files.digests import digest
from provenbench.files.disk import write_whole
from provenbench.study.git import GitError, Repository, lines


@dataclass(frozen=True)
class ObjectStore:
    """Git objects from any number of repositories. The caller keeps other writers out."""

    folder: Path

    def objects(self, object_format: str) -> Path:
        """Return the object directory that repositories list among their alternates."""
        objects = self.folder / object_format
        (objects / "pack").mkdir(parents=True, exist_ok=True)
        return objects

    def add_history(self, origin: Repository, tips: Iterable[str]) -> None:
        """Copy the commits and tags in `tips` with their history, less what was copied before."""
        # A tip from a shallow clone vouches for its history only down to that clone's boundary.
        name = f"tips-{digest(origin.shallow_boundary)[:16]}"
        file = self.objects(origin.object_format) / "info" / name
        copied = set(file.read_text().split()) if file.exists() else set()
        if not (wanted := set(tips) - copied):
            return
        revisions = lines([*sorted(wanted), *(f"^{tip}" for tip in sorted(copied))])
        if any(origin.path("objects").glob("pack/*.promisor")):
            # Of a partial clone, only what it has downloaded is copied.
            words = ["rev-list", "--objects", "--missing=allow-any", "--stdin"]
            listed = origin.output(*words, stdin=revisions, variables=self._variables(origin))
            self._pack(origin, listed)
        else:
            self._pack(origin, revisions, "--revs")
        write_whole(file, lines(sorted(copied | wanted)))

    def add_objects(self, origin: Repository, names: list[str]) -> None:
        """Copy single objects that `origin` has."""
        self._pack(origin, lines(names))

    def _pack(self, origin: Repository, wanted: str, *options: str) -> None:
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


def download_missing(origin: Repository, names: list[str]) -> None:
    """Make a partial clone download the objects among `names` that it lacks, in one request."""
    try:
        origin.output("pack-objects", "--quiet", "--window=0", "--stdout", stdin=lines(names))
    except GitError as error:
        place = origin.work_tree or origin.git_dir
        raise GitError(f"`{place}` lacks files of a commit and cannot get them: {error}") from None
