"""Hands a worker its job, in a scratch folder that lives as long as this process."""

import contextlib
import json
import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import cast

from provenbench.environments.runtimes import runtime_of
from provenbench.environments.runtimes.base import Launch
from provenbench.files.disk import scratch_folder
from provenbench.measure.confined_events import ConfinedEvents
from provenbench.model.errors import MachineFault
from provenbench.model.events import Event
from provenbench.model.facts import Machine
from provenbench.model.job import BuildJob, CommandJob, Job
from provenbench.model.judging import JudgeJob
from provenbench.provenance import confining
from provenbench.provenance.probe import wants_gpu
from provenbench.study import received
from provenbench.study.loading import Study
from provenbench.study.problems import files_of


@contextlib.contextmanager
def launch(
    module: str,
    job: Job | BuildJob | JudgeJob,
    study: Study,
    target_name: str,
    machine: Machine,
    paths: Sequence[Path],
    writable: Sequence[Path] = (),
) -> Iterator[tuple[Launch, Iterator[Event]]]:
    """Run a worker module until the block ends, and give its events. A fault among them is raised.

    `paths` are what it reads, which may lie outside the study. The worker is confined if it judges
    candidates, or if the study came from a bundle.
    """

    def handled(events: Iterator[Event]) -> Iterator[Event]:
        for event in events:
            if event["event"] == "fault":
                raise MachineFault(f"{target_name}: {event['reason']}")
            if event["event"] == "waiting":
                Path(event["file"]).touch()
            else:
                yield event

    root, target = study.root, study.config.targets[target_name]
    runtime, pairs = runtime_of(study, target_name), _judged_pairs(job)
    judged = [file for pair in pairs for file in files_of(*pair)]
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
    with scratch_folder() as folder:
        file = folder / "job.json"
        file.write_text(json.dumps({**job, "file": str(file)}))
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
            events = stack.enter_context(contextlib.closing(runtime.events(started)))
            if confinement:
                guard = ConfinedEvents(started, runtime.software(started), root, _command_in(job))
                if received.is_received(root):
                    guard.require_readable([*paths, *judged])
                events = stack.enter_context(contextlib.closing(guard.filtered(events)))
            yield started, handled(events)


def _judged_pairs(job: Job | BuildJob | JudgeJob) -> list[tuple[str, str]]:
    """List the problem and the candidate of each of a job's cases, if it judges any."""
    match job:
        case {"task": {"problem": str(problem)}, "candidates": list(candidates)}:
            return [(problem, candidate) for candidate in candidates]
        case {"kind": "python", "cases": list(cases)}:
            return [(c["judged"][0]["problem"], c["judged"][1]) for c in cases if "judged" in c]
    return []


def _command_in(job: Job | BuildJob | JudgeJob) -> CommandJob | None:
    return cast(CommandJob, job) if job.get("kind") == "command" else None
