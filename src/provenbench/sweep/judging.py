"""Runs the worker of `provenbench judge`, for one problem at a time."""

import contextlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from provenbench.analysis.compare.in_rounds import timed_of
from provenbench.analysis.compare.side_by_side import Timed
from provenbench.environments.definition import HOST, find_definition
from provenbench.environments.runtimes import runtime_of
from provenbench.environments.runtimes.base import stopped_early
from provenbench.files.disk import scratch_folder
from provenbench.files.machine_lock import machine_lock
from provenbench.model.errors import Problem
from provenbench.model.facts import Machine
from provenbench.model.judging import BASELINES, JudgeJob
from provenbench.model.measurement import InRounds
from provenbench.programs.launching import launch
from provenbench.provenance.machine import machine_facts
from provenbench.study.loading import Study, bare_study


@dataclass(frozen=True)
class Judge:
    study: Study
    """It has one target, which is named after its environment."""
    machine: Machine

    def judge(self, job: JudgeJob, names: Sequence[str]) -> list[Timed]:
        """Return a result for each of the job's candidates."""
        files = [job["task"]["problem"], *(c for c in job["candidates"] if c not in BASELINES)]
        paths, (target,) = [Path(file).parent for file in files], self.study.config.targets
        with (
            machine_lock(timed=True),
            launch("judging.command", job, self.study, target, self.machine, paths) as launched,
        ):
            started, events = launched
            for event in events:
                if event["event"] == "refused":
                    raise Problem(event["reason"])
                if event["event"] == "judged":
                    device = event["device"] or self.machine["cpu"]["model"]
                    return timed_of(names, event["results"], device, event["driver"])
            reason = f"{stopped_early(started, 'the judge')}; the memory may have run out"
        failed = InRounds(outcome={"status": "crashed", "reason": reason}, rounds=[])
        return timed_of(names, [failed] * len(names), "no device", "none")


@contextlib.contextmanager
def judge_in(environment: str, folder: Path) -> Iterator[Judge]:
    """Build an environment, which may be one of a folder's own. Nothing is written there."""
    try:
        if environment != HOST:
            find_definition(environment, folder)
    except LookupError as error:
        raise Problem(f"--environment: {error}") from None
    with scratch_folder() as scratch:
        for name in ("envs", "containers"):
            if (folder / name).is_dir():
                (scratch / name).symlink_to((folder / name).resolve())
        study = bare_study(scratch, environment)
        with machine_lock(timed=False):
            runtime_of(study, environment).build()
        yield Judge(study, machine_facts(folder))
