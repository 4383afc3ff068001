"""The executor that runs each process in its target's environment, under a supervisor."""

import contextlib
import functools
import hashlib
import importlib
import itertools
import os
import random
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor

from provenbench.measure.draft import Draft
from provenbench.measure.engine import WARM_UP, Round
from provenbench.measure.group import Errand, Group
from provenbench.measure.pace import Pace
from provenbench.measure.suites.batches import SuiteRunner
from provenbench.model.errors import Problem
from provenbench.model.events import Paused
from provenbench.model.measurement import Outcome
from provenbench.provenance.gpu import Sensors
from provenbench.study.config import ThisMachine
from provenbench.worker.discovery.cards import is_in_use

_CONTROL_EVERY_S, _CONTROL_BYTES = 0.5, 2**22

OnFault = Callable[[str, Problem | OSError], None]
"""Takes the name of a target that can go no further, and the reason."""


@functools.cache
def import_pandas_meanwhile() -> threading.Thread:
    """Start to import what a comparison needs afterwards, while this process waits for workers.

    Call this only once every environment is built, since building one forks this process.
    """
    thread = threading.Thread(target=importlib.import_module, args=["pandas"])
    thread.start()
    return thread


class InEnvironments(contextlib.ExitStack):
    """Runs rounds of the given cases. Leaving its `with` block ends every process it started.

    The caller holds the machine's lock. A fault of a target, such as a supervisor that dies, is
    raised. With `on_fault` it is reported there instead: the target's cases are abandoned, and the
    other targets go on. Rounds that take turns always raise.
    """

    def __init__(
        self, cases: Sequence[Draft], errand: Errand | None = None, on_fault: OnFault | None = None
    ) -> None:
        super().__init__()
        self._cases, self._errand, self._on_fault = cases, errand, on_fault
        self._runners = list(dict.fromkeys(case.suite or case for case in cases))
        """The drafts that have processes: the cases, or their whole suites."""
        self._workers = {case.planned.target: contextlib.ExitStack() for case in cases}
        for target in self._workers:
            self.callback(self._end_workers, target)
        self._groups: dict[Draft, Group] = {}
        self._sensors = {runner: Sensors(runner.facts.device) for runner in self._runners}
        self._suites = SuiteRunner()
        self._control, self._round_ids = _Control(), itertools.count()
        self._busy_cards: set[str] = set()

    def group_of(self, case: Draft) -> Group:
        """Return the group of a case's workload and target. Its supervisor starts when needed."""
        if (case := case.suite or case) not in self._groups:
            place = case.planned.target, case.planned.workload
            cases = [c for c in self._runners if (c.planned.target, c.planned.workload) == place]
            self._groups |= dict.fromkeys(
                cases, Group(cases, self._workers[place[0]], self._errand)
            )
        return self._groups[case]

    def run(self, round_: Round) -> Iterator[Draft]:
        round_id, is_paired = next(self._round_ids), round_.cases[0].protocol.get("paired")
        if "paired" in round_.cases[0].protocol and round_.number != WARM_UP:
            import_pandas_meanwhile().join()  # nothing may run beside a process that counts
        elif is_paired:
            import_pandas_meanwhile()
        if round_.cases[0].workload.entry.suite:
            yield from self._in_batches(round_)
            return
        if round_.pace:
            outcomes = self._in_turns(round_.cases, round_id, round_.pace)
            self._add(outcomes, round_.number, None)
            yield from outcomes
            return
        control_ms = None if is_paired else self._control.time_ms()
        for case in round_.cases:
            if case.is_abandoned:
                continue
            with self._isolated(case.planned.target):
                group = self.group_of(case)
                self._sensors[case].begin()
                group.start(case, round_id, None, takes_turns=False, shares_server=False)
                reply = group.proceed(case, None, is_last_turn=True)
                assert reply["event"] == "ended"
                self._add({case: reply["outcome"]}, round_.number, control_ms)
            if not case.is_abandoned:
                yield case

    def finish(self, case: Draft) -> None:
        if case.is_abandoned:
            return
        with self._isolated(case.planned.target):
            if case.suite:
                self._suites.finish(self.group_of(case), case)
            elif not case.workload.entry.suite:  # a suite that failed to list is finished already
                self.group_of(case).finish(case)

    def _in_batches(self, round_: Round) -> Iterator[Draft]:
        """Run a round of one suite's benchmarks."""
        yield from [case for case in round_.cases if case.failure]
        places = {case: place for place, case in enumerate(round_.cases)}
        for batch in self._suites.batches(round_):
            control_ms = None if round_.cases[0].protocol.get("paired") else self._control.time_ms()
            for cases in (side for side in batch.sides if not side[0].is_abandoned):
                with self._isolated(cases[0].planned.target):
                    self._sensors[cases[0].suite or cases[0]].begin()
                    outcomes = self._suites.run(self.group_of(cases[0]), cases, batch)
                    for case, outcome in outcomes.items():
                        case.failure = None if outcome["status"] == "ok" else outcome
                    self._add(outcomes, round_.number, control_ms)
            ran = sorted(itertools.chain(*batch.sides), key=places.__getitem__)
            yield from (case for case in ran if not case.is_abandoned)

    @contextlib.contextmanager
    def _isolated(self, target: str) -> Iterator[None]:
        """Let a fault within the block end one target, and nothing of that target run on."""
        try:
            yield
        except (Problem, OSError) as error:
            if not self._on_fault:
                raise
            for case in self._cases:
                case.is_abandoned |= case.planned.target == target
            self._end_workers(target)
            self._on_fault(target, error)

    def _end_workers(self, target: str) -> None:
        with self._isolated(target):
            self._workers[target].close()

    def _in_turns(self, cases: Sequence[Draft], round_id: int, pace: Pace) -> dict[Draft, Outcome]:
        """Run a process of each case. Those that can pause take turns, in a new order each time."""
        outcomes: dict[Draft, Outcome] = {}

        def take_turn(batch: Sequence[Draft], cpu: int | None) -> dict[Draft, Paused]:
            paused = {}
            for case in batch:
                reply = self.group_of(case).proceed(case, cpu, is_last_turn=pace.is_done)
                if reply["event"] == "ended":
                    outcomes[case] = reply["outcome"]
                else:
                    paused[case] = reply
            return paused

        # Sides that are forked from one server have the same layout of memory, so the server
        # favours neither. Servers of different targets must be new in each round.
        shares_server = len(set(map(self.group_of, cases))) == 1
        cpus, first_cpu = len(os.sched_getaffinity(0)), random.randrange(2**16)
        shuffled = random.sample(cases, len(cases))
        for batch in (shuffled[first : first + cpus] for first in range(0, len(cases), cpus)):
            for cpu, case in enumerate(batch, first_cpu):
                self._sensors[case].begin()
                self.group_of(case).start(
                    case, round_id, cpu, takes_turns=True, shares_server=shares_server
                )
            take_turn([case for case in batch if not case.workload.entry.command], None)
        cpu = first_cpu
        while running := [case for case in cases if case not in outcomes]:
            paused = take_turn(random.sample(running, len(running)), cpu)
            pace.add([paused[case] for case in running if case in paused])
            if not all(turn["turn_ms"] for turn in paused.values()):
                cpu += 1  # other work may be using that CPU
        return outcomes

    def _add(self, outcomes: dict[Draft, Outcome], number: int, control_ms: float | None) -> None:
        """Add processes that have ended to their cases, with the machine's state at the time."""
        cards = {card for case in outcomes if not case.failure and (card := _card_to_watch(case))}
        # A card that was busy after the previous process may have been busy during these too.
        busy_before, busy_now = self._busy_cards & cards, set(filter(is_in_use, cards))
        self._busy_cards = self._busy_cards - cards | busy_now
        reading_of = functools.cache(lambda runner: self._sensors[runner].end())
        for case, outcome in outcomes.items():
            if outcome["status"] == "ok":
                measurement = outcome["measurement"]
                if _card_to_watch(case) in busy_before | busy_now:
                    for part in measurement, *measurement.get("rounds", ()):
                        part.get("lost", {})["gpu"] = 1.0
                for process in case.add_process(measurement, number):
                    process.control_ms = control_ms
                    process.gpu = None if case.on_cpu else reading_of(case.suite or case)


def _card_to_watch(case: Draft) -> str | None:
    """Return the PCI address of the card on which other work would disturb a case."""
    entry, device = case.workload.entry, case.facts.device
    is_guess = entry.command and isinstance(case.target, ThisMachine) and not entry.confirm_device
    is_known = case.named_device or not is_guess
    is_watched = case.protocol["disturbance"] < 1 and is_known and not case.on_cpu
    return device["pci"] if device and is_watched else None


class _Control:
    """A fixed piece of work, timed between rounds, that shows the machine's drift between sweeps.

    It hashes on several cores at once, since other work on any of them slows a parallel case.
    """

    def __init__(self) -> None:
        self._threads = min(8, len(os.sched_getaffinity(0)))
        self._pool = ThreadPoolExecutor(self._threads)
        self._block, self._due = bytes(_CONTROL_BYTES), 0.0

    def time_ms(self) -> float | None:
        """Time the work, unless that was just done: short commands must not pay in each round."""
        if time.monotonic() < self._due:
            return None
        began = time.perf_counter()
        list(self._pool.map(hashlib.blake2b, [self._block] * self._threads))
        self._due = time.monotonic() + _CONTROL_EVERY_S
        return (time.perf_counter() - began) * 1e3
