"""Starts a worker on a job, and connects this process to it: orders go in, and events come out."""

import contextlib
import json
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import cast

from provenbench.environments.runtimes import runtime_of
from provenbench.environments.runtimes.base import Launch, Runtime, stopped_early
from provenbench.environments.runtimes.local import Host
from provenbench.environments.user_variables import slurm_variables
from provenbench.files.disk import scratch_folder
from provenbench.measure.confined_events import ConfinedEvents
from provenbench.model.errors import MachineFault, Problem
from provenbench.model.events import Event
from provenbench.model.facts import Machine
from provenbench.model.job import ORDERS, Allocation, BuildJob, CommandJob, Job, Order
from provenbench.model.judging import BASELINES, JudgeJob, Task, files_of
from provenbench.provenance import confining, nodes
from provenbench.provenance.probe import wants_gpu
from provenbench.study import received
from provenbench.study.loading import Study
from provenbench.worker.mpi import steps
from provenbench.worker.supervision import children


@dataclass(frozen=True)
class Worker:
    """A running worker."""

    launch: Launch
    events: Iterator[Event]
    """The worker's events, which end when the worker does. A fault among them is raised."""
    orders: int
    """The descriptor of the pipe that carries the orders."""

    def give(self, order: Order) -> None:
        line = f"{json.dumps(order)}\n".encode()
        with contextlib.suppress(BrokenPipeError):  # the end of the events reports a dead worker
            while line:
                line = line[os.write(self.orders, line) :]

    def stopped_early(self, what: str) -> MachineFault:
        return stopped_early(self.launch, what)


@contextlib.contextmanager
def launch(
    module: str,
    job: Job | BuildJob | JudgeJob,
    study: Study,
    target_name: str,
    machine: Machine,
    paths: Sequence[Path],
    writable: Sequence[Path] = (),
) -> Iterator[Worker]:
    """Run a worker module until the block ends.

    `paths` are what it reads, which may lie outside the study. The worker is confined if it judges
    candidates, or if the study came from a bundle.
    """
    root, target = study.root, study.config.targets[target_name]
    runtime, pairs = runtime_of(study, target_name), _judged_pairs(job)
    judged = [
        Path(name)
        for task, candidate in pairs
        for name in (*files_of(task), candidate)
        if name not in BASELINES
    ]
    confinement = (
        confining.for_candidates(study, target_name, pairs, paths)
        if pairs
        else confining.for_study(study)
    )
    named = dict.fromkeys([*paths, *(file.parent for file in judged)])
    # A link out of the study needs its destination in the container too.
    places = [place for path in named for place in (Path(os.path.normpath(path)), path.resolve())]
    readable = [root, *(p for p in places if not p.is_relative_to(root) and p.exists())]
    # The worker ends when the folder's file lock is released, however this process dies.
    command = _command_in(job)
    spans_nodes = target.nodes > 1 and bool(command and "ranks" in command["cases"][0])
    scratch = nodes.shared_scratch_folder(root) if spans_nodes else scratch_folder()
    with scratch as folder, children.adopting_orphans() as end_orphans:
        file = folder / "job.json"
        started = Launch(
            words=[module, str(file)],
            scratch=folder,
            variables=target.env,
            readable=[*readable, *confinement.readable] if confinement else readable,
            gpu=wants_gpu(target),
            allowance=machine["allowance"],
            writable=writable,
            confinement=confinement,
            study=root,
        )
        with contextlib.ExitStack() as stack:
            added: dict[str, object] = {"file": str(file)}
            if spans_nodes:
                allocation = added["allocation"] = _allocation(runtime, started, machine)
                stack.callback(steps.end_ranks, allocation)  # in case the worker is stopped
                if allocation["container"]:  # the worker must stay outside, where `srun` is
                    runtime, started = Host(), replace(started, variables={})
            file.write_text(json.dumps({**job, **added}))
            os.mkfifo(folder / ORDERS)
            # This reader lets orders be written before the worker has opened the pipe.
            reader = os.fdopen(os.open(folder / ORDERS, os.O_RDONLY | os.O_NONBLOCK))
            stack.enter_context(reader)
            stack.callback(os.close, orders := os.open(folder / ORDERS, os.O_WRONLY))
            events = stack.enter_context(contextlib.closing(runtime.events(started)))
            if confinement:
                guard = ConfinedEvents(started, runtime.software(started), root, command)
                if received.is_received(root):
                    guard.require_readable([*paths, *judged])
                events = stack.enter_context(contextlib.closing(guard.filtered(events)))

            def without_faults() -> Iterator[Event]:
                for event in events:
                    reader.close()
                    if event["event"] == "fault":
                        raise MachineFault(f"{target_name}: {event['reason']}")
                    yield event
                end_orphans()  # a worker that was killed could not end its processes

            yield Worker(started, without_faults(), orders)


def _allocation(runtime: Runtime, started: Launch, machine: Machine) -> Allocation:
    """Describe this Slurm job to a worker that starts ranks on its nodes."""
    if started.confinement:
        raise Problem(
            "confined code cannot reach Slurm, so it cannot start ranks on several nodes. To run "
            "it with all your permissions, add `--unconfined`, or set PROVENBENCH_UNCONFINED=1"
        )
    if "SLURM_JOB_ID" not in (variables := slurm_variables()):
        raise Problem("ranks on several nodes need a Slurm job; use `provenbench run`")
    return {
        "srun": nodes.srun(),
        "variables": variables,
        "cpus_per_node": int(os.environ.get("SLURM_CPUS_ON_NODE") or machine["cpu"]["usable_cpus"]),
        "container": runtime.container_for_ranks(started),
    }


def _judged_pairs(job: Job | BuildJob | JudgeJob) -> list[tuple[Task, str]]:
    """List the problem and the candidate of each of a job's cases, if it judges any."""
    match job:
        case {"pairs": list(pairs)}:
            return pairs
        case {"kind": "python", "cases": list(cases)}:
            return [case["judged"] for case in cases if "judged" in case]
    return []


def _command_in(job: Job | BuildJob | JudgeJob) -> CommandJob | None:
    return cast(CommandJob, job) if job.get("kind") == "command" else None
