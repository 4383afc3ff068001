"""The stopping policies that look at each case alone. `settling.py` has the one that compares."""

import collections
import itertools
import math
import random
import time
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass

from provenbench.measure.draft import Draft
from provenbench.measure.engine import WARM_UP, Round
from provenbench.model.medians import known_within, medians_of

_LEAST_DISTURBED_ROUND_S = 0.2
"""Without this, one burst of other work would use up all the retakes of a short command."""


class UntilPrecise:
    """Gives every case processes until its median is known as well as its protocol asks.

    A disturbed process is taken again, up to the protocol's most processes.
    """

    def __init__(
        self,
        block_of: Callable[[Draft], Hashable] = lambda case: None,
        on_process: Callable[[Draft, bool], None] = lambda case, is_finished: None,
    ) -> None:
        """Cases of equal `block_of` are compared with each other, and so run next to each other."""
        self._block_of, self._on_process = block_of, on_process
        self._unfinished: dict[Hashable, list[Draft]] = collections.defaultdict(list)

    def rounds(self, cases: Sequence[Draft]) -> Iterator[Round]:
        for case in cases:
            self._unfinished[self._block_of(case)].append(case)
        resumed = max((p.round or 0 for case in cases for p in case.processes), default=0)
        for number in itertools.chain([WARM_UP], itertools.count(resumed + 1)):
            blocks = random.sample([*self._unfinished.values()], len(self._unfinished))
            order = [case for block in blocks for case in random.sample(block, len(block))]
            began = time.monotonic()
            yield Round(number, order)
            if not any(self._unfinished.values()):
                return
            if number != WARM_UP and all(c.failure or c.processes[-1].disturbed for c in order):
                time.sleep(max(0, began + _LEAST_DISTURBED_ROUND_S - time.monotonic()))

    def is_finished(self, case: Draft) -> bool:
        block, most = self._unfinished[self._block_of(case)], case.protocol["processes"]["max"]
        undisturbed = len(case.undisturbed)
        is_spent = undisturbed >= most or len(case.processes) - undisturbed > most
        # A comparator that still retakes processes needs partners for its pairs.
        if case.failure or is_spent or (_is_precise(case) and not any(map(_is_late, block))):
            block.remove(case)
        self._on_process(case, case not in block)
        return case not in block


def _is_precise(case: Draft) -> bool:
    medians = [medians_of(process.samples) for process in case.undisturbed]
    return len(medians) >= case.protocol["processes"]["min"] and all(
        known_within(metric, case.protocol["noise"]) for metric in zip(*medians, strict=True)
    )


def _is_late(case: Draft) -> bool:
    return len(case.undisturbed) < min(len(case.processes), case.protocol["processes"]["min"])


@dataclass(frozen=True)
class OnceEach:
    """Gives the cases one process each, in order, until the monotonic clock passes `deadline`."""

    deadline: float = math.inf

    def rounds(self, cases: Sequence[Draft]) -> Iterator[Round]:
        for case in cases:
            yield Round(WARM_UP + 1, [case])
            if time.monotonic() > self.deadline:
                return

    def is_finished(self, case: Draft) -> bool:
        return True
