"""Runs the worker of `provenbench judge`, for one problem at a time."""

import contextlib
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from provenbench.analysis.compare.in_rounds import over_processes, timed_of
from provenbench.analysis.compare.side_by_side import Timed, ratios_to_baselines
from provenbench.environments.definition import HOST, find_definition
from provenbench.environments.runtimes import runtime_of
from provenbench.files.disk import scratch_folder
from provenbench.files.machine_lock import machine_lock
from provenbench.measure.launch import launch
from provenbench.model.errors import Problem
from provenbench.model.facts import Machine
from provenbench.model.judging import JudgeJob
from provenbench.model.measurement import InRounds
from provenbench.provenance.machine import machine_facts
from provenbench.study.loading import Study, bare_study

_CONFIRMING_PROCESSES = 6


class _Run(NamedTuple):
    """The results of one process for each candidate."""

    results: list[InRounds]
    device: str
    driver: str
    is_on_cpu: bool = False


@dataclass(frozen=True)
class Judge:
    study: Study
    """It has one target, which is named after its environment."""
    machine: Machine
    readable: Sequence[Path] = ()
    """What the code may read beside its own sources."""

    def judge(self, job: JudgeJob, names: Sequence[str], processes: int | None) -> list[Timed]:
        """Return a result for each of the job's candidates.

        On a CPU, equal code can keep another speed in each process, which no interval over one
        process's rounds shows. So by default, a difference found there is measured in more.
        """
        first = self._run(job)
        found = [[result] for result in first.results]

        def joined() -> list[Timed]:
            results = list(map(over_processes, found))
            return timed_of(names, results, first.device, first.driver)

        if not processes and first.is_on_cpu and _shows_difference(joined()):
            processes = _CONFIRMING_PROCESSES
            print(f"Confirming a difference, in {processes} processes of each…", file=sys.stderr)
        for _ in range(1, processes or 1):
            passing = [n for n, own in enumerate(found) if own[-1]["outcome"]["status"] == "ok"]
            if passing:
                again = self._run(job | {"candidates": [job["candidates"][n] for n in passing]})
                for number, result in zip(passing, again.results, strict=True):
                    found[number].append(result)
        return joined()

    def _run(self, job: JudgeJob) -> _Run:
        paths, (target,) = self.readable, self.study.config.targets
        with (
            machine_lock(timed=True),
            launch("judging.command", job, self.study, target, self.machine, paths) as worker,
        ):
            for event in worker.events:
                if event["event"] == "refused":
                    raise Problem(event["reason"])
                if event["event"] == "judged":
                    device = event["device"] or self.machine["cpu"]["model"]
                    return _Run(event["results"], device, event["driver"], not event["device"])
            reason = f"{worker.stopped_early('the judge')}; the memory may have run out"
        failed = InRounds(outcome={"status": "crashed", "reason": reason}, rounds=[])
        return _Run([failed] * len(job["candidates"]), "no device", "none")


def _shows_difference(results: Sequence[Timed]) -> bool:
    ratios = (ratio for own in ratios_to_baselines(results).values() for ratio in own.values())
    return any(ratio and ratio.verdict in ("better", "worse") for ratio in ratios)


@contextlib.contextmanager
def judge_in(environment: str, folder: Path, readable: Sequence[Path] = ()) -> Iterator[Judge]:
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
        yield Judge(study, machine_facts(folder), [path.absolute() for path in readable])
