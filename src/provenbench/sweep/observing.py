"""Follows what a group's cases are seen to use, from their warm-up until they are stored."""

import collections
from collections.abc import Sequence
from pathlib import Path

from provenbench.model.events import Observed
from provenbench.model.facts import Software
from provenbench.provenance.observed import Observation, PathSorter
from provenbench.provenance.versions import Versions


class ObservedUses:
    """The observation of each case, and the versions that its uses had after the warm-up."""

    def __init__(
        self, study: Path, software: Software, sorter: PathSorter, builds: Sequence[Path | None]
    ) -> None:
        """`builds` holds the folder of each case's build."""
        self._builds = builds
        self._study, self._software, self._sorter = study, software, sorter
        self._first = Versions(study, software)
        self._events: dict[int, list[Observed]] = collections.defaultdict(list)
        self._observations: dict[int, Observation] = {}

    def add(self, case: int, event: Observed) -> None:
        if case not in self._observations:
            self._events[case].append(event)

    def of(self, case: int) -> Observation:
        """Return a case's observation. The first call, at the end of its warm-up, settles it."""
        if case not in self._observations:
            events = self._events.pop(case, None)
            seen = self._sorter.sort(events, self._builds[case]) if events else Observation()
            self._observations[case] = seen
        return self._observations[case]

    def first_versions(self, uses: set[str]) -> dict[str, str | None]:
        return self._first.of(uses)

    def last_versions(self, case: int) -> dict[str, str | None]:
        """Read the case's files again, to see whether one changed between its processes."""
        files = (use for use in self.of(case).uses if use.startswith(("file:", "external:")))
        return Versions(self._study, self._software).of(files)
