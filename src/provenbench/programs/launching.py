"""Hands a worker its job, in a scratch folder that lives as long as this process."""

import contextlib
import json
import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from provenbench.environments.runtimes import runtime_of
from provenbench.environments.runtimes.base import Launch
from provenbench.files.disk import scratch_folder
from provenbench.model.errors import MachineFault
from provenbench.model.events import Event
from provenbench.model.facts import Machine
from provenbench.model.job import BuildJob, Job
from provenbench.model.judging import JudgeJob
from provenbench.provenance.probe import wants_gpu
from provenbench.study.loading import Study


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

    `paths` are what it reads, which may lie outside the study.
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
    # A link out of the study needs its destination in the container too.
    places = [place for path in paths for place in (Path(os.path.normpath(path)), path.resolve())]
    readable = [root, *(p for p in places if not p.is_relative_to(root) and p.exists())]
    # The worker ends when the folder's file lock is released, however this process dies.
    with scratch_folder() as folder:
        file = folder / "job.json"
        file.write_text(json.dumps({**job, "file": str(file)}))
        words, allowance = [module, str(file)], machine["allowance"]
        started = Launch(
            words, folder, target.env, readable, wants_gpu(target), allowance, writable
        )
        with contextlib.closing(runtime_of(study, target_name).events(started)) as events:
            yield started, handled(events)
