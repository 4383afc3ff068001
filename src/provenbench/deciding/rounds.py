"""Takes one case of every side through a round: a process each, as close in time as can be."""

import contextlib
import json
import os
import random
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from provenbench.deciding.pacing import Pace
from provenbench.model.disturbance import is_disturbed
from provenbench.model.events import End, Event, Paused
from provenbench.model.job import ORDERS, Job, Order
from provenbench.model.measurement import Failure
from provenbench.sweep.measuring import GroupRun
from provenbench.sweep.recording import Draft
from provenbench.worker import nvml


@dataclass(frozen=True)
class Supervisor:
    """A running directed supervisor, for one side's cases of a workload on a target."""

    run: GroupRun
    job: Job
    events: Iterator[Event]
    pipe: int

    def give(self, order: Order) -> None:
        os.write(self.pipe, f"{json.dumps(order)}\n".encode())

    def wait(self) -> End | Paused:
        """Wait until the process of the last order has ended or paused."""
        return next(e for e in self.events if e["event"] == "end" or e["event"] == "paused")


@contextlib.contextmanager
def directed(run: GroupRun) -> Iterator[Supervisor]:
    job = run.job()
    with run.launched("supervision.directed", job) as (started, events):
        os.mkfifo(started.scratch / ORDERS)
        pipe = os.open(started.scratch / ORDERS, os.O_RDWR)  # so opening waits for no reader
        try:
            yield Supervisor(run, job, events, pipe)
        finally:
            os.close(pipe)


@dataclass(eq=False)
class SideCase:
    """One case of one side."""

    side: int
    supervisor: Supervisor
    index: int
    failure: Failure | None = None

    @property
    def draft(self) -> Draft:
        return self.supervisor.run.drafts[self.index]

    @property
    def card(self) -> str | None:
        """The address of the GPU on which others' work would disturb it."""
        return None if self.draft.on_cpu else self.supervisor.job["gpu"]

    def go_on(self, number: int, cpu: int, progress: float) -> None:
        self.supervisor.give(Order(case=self.index, round=number, cpu=cpu, progress=progress))

    def wait(self) -> Paused | None:
        """Wait until its process pauses, or return None at its end."""
        event = self.supervisor.wait()
        if event["event"] == "paused":
            return event
        if event["outcome"]["status"] != "ok":
            self.failure = event["outcome"]
        return None


def one_round(cases: Sequence[SideCase], number: int, pace: Pace) -> None:
    """Run a process of each case. Those that can pause take turns, in a new order each time."""
    running = [case for case in cases if not case.failure]
    if number and all(case.supervisor.job["kind"] == "python" for case in running):
        running = list(_started(running, number))
    while running:
        cpu, paused = random.randrange(2**16), {}
        for case in random.sample(running, len(running)):
            case.go_on(number, cpu, pace.progress)
            if event := case.wait():
                paused[case.side] = event
            else:
                running.remove(case)
        pace.add(paused)
    if number:
        _note_busy_cards([case for case in cases if not case.failure])


def _started(cases: Sequence[SideCase], number: int) -> Iterator[SideCase]:
    """Start Python processes, one on each CPU at a time, and yield those that are ready to time."""
    cases, cpus = random.sample(cases, len(cases)), len(os.sched_getaffinity(0))
    for batch in (cases[first : first + cpus] for first in range(0, len(cases), cpus)):
        for cpu, case in enumerate(batch):
            case.go_on(number, cpu, 0)
        yield from (case for case in batch if case.wait())


def _note_busy_cards(cases: Sequence[SideCase]) -> None:
    """Mark the round's processes if their card is in use, now that none of them is there."""
    busy = {card for card in {case.card for case in cases} if card and nvml.is_in_use(card)}
    for case in (case for case in cases if case.card in busy):
        process, protocol = case.draft.processes[-1], case.supervisor.job["protocol"]
        process.lost["gpu"] = 1.0
        process.disturbed = is_disturbed(process.lost, protocol["disturbance"])
