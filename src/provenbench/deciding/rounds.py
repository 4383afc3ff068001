"""Takes one case of every side through a round: a process each, as close in time as can be."""

import contextlib
import json
import os
import random
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from provenbench.model.disturbance import is_disturbed
from provenbench.model.events import End, Event, Paused
from provenbench.model.job import ORDERS, Order, ResolvedProtocol
from provenbench.model.measurement import Failure
from provenbench.sweep.measuring import GroupRun
from provenbench.sweep.recording import Draft
from provenbench.worker import nvml


@dataclass(frozen=True)
class Supervisor:
    """A running directed supervisor, for one side's cases of a workload on a target."""

    run: GroupRun
    protocol: ResolvedProtocol
    gpu: str | None
    events: Iterator[Event]
    pipe: int

    def follow(self, order: Order) -> End | Paused:
        """Give an order, and wait until its process has ended or paused."""
        os.write(self.pipe, f"{json.dumps(order)}\n".encode())
        return next(e for e in self.events if e["event"] == "end" or e["event"] == "paused")


@contextlib.contextmanager
def directed(run: GroupRun) -> Iterator[Supervisor]:
    job = run.job()
    with run.launched("supervision.directed", job) as (started, events):
        os.mkfifo(started.scratch / ORDERS)
        pipe = os.open(started.scratch / ORDERS, os.O_RDWR)  # so opening waits for no reader
        try:
            yield Supervisor(run, job["protocol"], job["gpu"], events, pipe)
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


def one_round(cases: Sequence[SideCase], number: int) -> None:
    """Run a process of each case. Those that can pause take turns, in a new order each time."""
    running, progress = [case for case in cases if not case.failure], 0.0
    while running:
        cpu, spent = random.randrange(2**16), [progress]
        for case in random.sample(running, len(running)):
            order = Order(case=case.index, round=number, cpu=cpu, progress=progress)
            event = case.supervisor.follow(order)
            if event["event"] == "paused":
                spent.append(event["spent_s"] / max(case.supervisor.protocol["seconds"], 1e-9))
                continue
            running.remove(case)
            if event["outcome"]["status"] != "ok":
                case.failure = event["outcome"]
        progress = max(spent)
    if number:
        _note_busy_cards([case for case in cases if not case.failure])


def _note_busy_cards(cases: Sequence[SideCase]) -> None:
    """Mark the round's processes if their card is in use, now that none of them is there."""
    on_cards = [case for case in cases if case.supervisor.gpu and not case.draft.on_cpu]
    busy = set(filter(nvml.is_in_use, {case.supervisor.gpu for case in on_cards}))
    for case in (case for case in on_cards if case.supervisor.gpu in busy):
        process = case.draft.processes[-1]
        process.lost["gpu"] = 1.0
        process.disturbed = is_disturbed(process.lost, case.supervisor.protocol["disturbance"])
