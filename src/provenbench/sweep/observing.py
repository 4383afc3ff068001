"""Follows what a group's cases are seen to use, from their warm-up until they are stored."""

from collections.abc import Sequence
from pathlib import Path

from provenbench.model.events import Access, Observed
from provenbench.model.facts import Software
from provenbench.provenance.observed import Observation, PathSorter
from provenbench.provenance.versions import Versions


class ObservedUses:
    """The observation of each case, and the versions that its uses had after the warm-up."""

    def __init__(
        self, study: Path, software: Software, sorter: PathSorter, builds: Sequence[Path | None]
    ) -> None:
        """`builds` holds the folder of each case's build."""
        self._study, self._software, self._sorter, self._builds = study, software, sorter, builds
        self._first = Versions(study, software)
        self._accesses: list[dict[tuple[Access, str], None]] = [{} for _ in builds]
        self._gaps: list[dict[str, None]] = [{} for _ in builds]
        self._observations: dict[int, Observation] = {}

    def add(self, case: int, event: Observed) -> None:
        accesses, gaps = self._accesses[case], self._gaps[case]
        before = len(accesses), len(gaps)
        accesses.update(dict.fromkeys((access, name) for access, name in event["accesses"]))
        gaps.update(dict.fromkeys(event["gaps"]))
        if (len(accesses), len(gaps)) != before:
            self._observations.pop(case, None)

    def of(self, case: int) -> Observation:
        """Return what a case has been seen to use so far."""
        if case not in self._observations:
            accesses, gaps = [*self._accesses[case]], [*self._gaps[case]]
            event = Observed(event="observed", accesses=accesses, gaps=gaps)
            self._observations[case] = self._sorter.sort([event], self._builds[case])
        return self._observations[case]

    def first_versions(self, uses: set[str]) -> dict[str, str | None]:
        return self._first.read(uses)

    def last_versions(self, case: int) -> dict[str, str | None]:
        """Read the case's files again, to see whether one changed between its processes."""
        files = (use for use in self.of(case).uses if use.startswith(("file:", "external:")))
        return Versions(self._study, self._software).read(files)
