"""Decides in which order a sweep's cases run, and when each has had enough processes."""

import collections
import random
from collections.abc import Sequence

from provenbench.model.job import JobCase, ResolvedProtocol
from provenbench.model.medians import known_within


class Rounds:
    """The cases that still need processes, with what they have so far."""

    def __init__(self, cases: Sequence[JobCase], protocol: ResolvedProtocol) -> None:
        self._protocol = protocol
        self._blocks = [case.get("block", 0) for case in cases]
        self._disturbed: collections.Counter[int] = collections.Counter()
        self.unfinished = {index: case["medians"] for index, case in enumerate(cases)}

    def order(self) -> list[int]:
        """Shuffle the blocks, and the cases within each, so that comparators meet one machine."""
        places = {block: random.random() for block in self._blocks}
        return sorted(self.unfinished, key=lambda i: (places[self._blocks[i]], random.random()))

    def add(self, index: int, medians: list[float] | None) -> None:
        """Count a process. A disturbed one has no medians."""
        if medians is None:
            self._disturbed[index] += 1
        else:
            self.unfinished[index].append(medians)

    def ends(self, index: int, *, failed: bool) -> bool:
        """Apply the stopping rule to a case, and take it out of the rounds if it is met."""
        medians, counts = self.unfinished[index], self._protocol["processes"]
        is_spent = len(medians) >= counts["max"] or self._disturbed[index] > counts["max"]
        if failed or is_spent or (self._is_known(medians) and not self._has_late_partner(index)):
            del self.unfinished[index]
        return index not in self.unfinished

    def _is_known(self, medians: list[list[float]]) -> bool:
        return len(medians) >= self._protocol["processes"]["min"] and all(
            known_within(metric, self._protocol["noise"]) for metric in zip(*medians, strict=True)
        )

    def _has_late_partner(self, index: int) -> bool:
        """Tell whether a comparator still retakes processes, which need partners in their pairs."""
        return any(
            self._blocks[other] == self._blocks[index]
            and len(self.unfinished[other]) < self._protocol["processes"]["min"]
            for other in self._disturbed.keys() & self.unfinished.keys()
        )
