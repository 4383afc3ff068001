"""Measures the candidates of `provenbench judge`, as the cases of a `torch-model` workload."""

import itertools
import os
import shutil
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal, NamedTuple

from provenbench.analysis.compare.side_by_side import SideBySide
from provenbench.analysis.intervals import ClockName
from provenbench.analysis.profiles.explanation import Explanation, explained
from provenbench.environments import offline
from provenbench.environments.lockfile import HOST, find_definition
from provenbench.files.disk import machine_lock, scratch_folder
from provenbench.measure import ad_hoc
from provenbench.measure.budget import Budget
from provenbench.measure.draft import Draft, new_session
from provenbench.measure.engine import measure
from provenbench.measure.explain.profiling import DEFAULT_S, for_profiling, profile_sides
from provenbench.measure.in_judge import Entrant, InJudge, JudgeWorker, pair_of
from provenbench.measure.settling import Question, UntilSettled
from provenbench.measure.targets import Targets
from provenbench.model.axes import BACKWARD, FORWARD, PASS_AXIS
from provenbench.model.errors import Problem
from provenbench.model.job import ResolvedProtocol
from provenbench.model.judging import (
    BASELINES,
    CANDIDATE_AXIS,
    PROBLEM_AXIS,
    REFERENCE,
    JudgeJob,
    Task,
)
from provenbench.records.record import Record
from provenbench.report.text.progress import with_progress
from provenbench.study.loading import Study
from provenbench.workloads import JUDGING

_TARGET, _WORKLOAD = "local", "judge"
_LEAST_CONFIRMING, _MOST_CONFIRMING = 3, 12
"""How many processes may confirm a difference on a CPU."""
_MOST_AHEAD = 7
"""Each candidate that is built ahead holds a context on the GPU until its turn."""


class Judged(NamedTuple):
    problem: str
    records: list[Record]
    """One for each candidate, the reference first."""
    task: Task
    pci: str | None
    """The address of the NVIDIA card that they ran on, if any."""


@dataclass(frozen=True)
class Judging:
    """What `provenbench judge` was asked to do."""

    problem: Path
    candidates: Mapping[str, str]
    """Paths or the words of `BASELINES`, by name. The reference comes first."""
    settings: Mapping[str, str]
    axes: Mapping[str, str]
    environment: str
    device: Literal["cpu", "gpu"] | None
    clock: ClockName | None
    seconds: float
    timeout_s: float
    processes: int | None
    readable: Sequence[Path]
    """What the code may read beside its own sources."""
    backward: bool = False
    one_by_one: bool = False
    """Whether each candidate is judged by itself, so that its rows come as soon as they can."""

    def measure(
        self, folder: Path, later: Iterable[tuple[str, str]] = (), *, save: bool
    ) -> Iterator[Judged]:
        """Judge each problem, and then each problem again for each name and path of `later`."""
        self._copy_environments(folder)
        targets, known = Targets(), dict(self.candidates)
        cases = self._drafts(folder, targets, lists_files=save)
        job = JudgeJob(
            pairs=list(map(pair_of, cases)),
            device=self.device,
            seconds=self.seconds,
            timeout_s=self.timeout_s,
        )
        baselines = {name: given for name, given in known.items() if given in BASELINES}
        with JudgeWorker(cases[0], job, [path.absolute() for path in self.readable]) as worker:
            for arrival in itertools.chain([None], later):
                asked = replace(self, candidates=baselines | dict([arrival])) if arrival else self
                if arrival:
                    cases = asked._drafts(folder, targets, lists_files=save)
                    known[arrival[1]] = arrival[1]
                for judged in asked._of_each_problem(cases, worker, are_late=bool(arrival)):
                    if save:
                        every = replace(self, candidates={v: v for v in known.values()})
                        config = every._config(folder, on_gpu=worker.on_gpu, lists_files=True)
                        ad_hoc.save_study(cases[0].study, config, judged.records)
                    yield judged

    def _drafts(self, folder: Path, targets: Targets, *, lists_files: bool) -> list[Draft]:
        # The judge finds its device through PyTorch, so the probe need not look for one.
        config = self._config(folder, on_gpu=False, lists_files=lists_files)
        study = ad_hoc.study_with(folder, config)
        with offline.borrowed(folder, lender=Path()):
            return targets.drafts(study, study.workloads.values(), new_session())

    def _of_each_problem(
        self, cases: Sequence[Draft], worker: JudgeWorker, *, are_late: bool
    ) -> Iterator[Judged]:
        """Judge each problem's candidates together, or else one by one beside the baselines."""
        count = len(self.candidates)
        baselines = [name for name, given in self.candidates.items() if given in BASELINES]
        others = [name for name in self.candidates if name not in baselines]
        is_split = self.one_by_one and others
        groups = [[*baselines, name] for name in others] if is_split else [list(self.candidates)]
        problems = [cases[first : first + count] for first in range(0, len(cases), count)]
        most_ahead = min(_MOST_AHEAD, len(os.sched_getaffinity(0)) - 1)
        for of_problem in with_progress(problems, lambda each: self._name_of(each[0])):
            named = zip(self.candidates, of_problem, strict=True)
            entrants = {n: Entrant(case, are_late and n in others) for n, case in named}
            for index, names in enumerate(groups):
                ahead = [entrants[group[-1]] for group in groups[index + 1 :][:most_ahead]]
                with machine_lock(timed=True):
                    records = self._judged({name: entrants[name] for name in names}, ahead, worker)
                task = pair_of(of_problem[0])[0]
                yield Judged(self._name_of(of_problem[0]), records, task, worker.pci)

    def _name_of(self, case: Draft) -> str:
        return str(case.planned.case.axes.get(PROBLEM_AXIS, self.problem.stem))

    def explanations(self, judged: Judged) -> Iterator[Explanation]:
        """Profile each candidate that passed against the reference, or else the reference alone."""
        passed = {r.case: r.about["side"]["name"] for r in judged.records if r.processes}
        if judged.records[0].case not in passed:
            return
        with scratch_folder() as folder:
            self._copy_environments(folder)
            config = self._config(folder, on_gpu=bool(judged.pci), lists_files=True, pci=judged.pci)
            study = for_profiling(ad_hoc.study_with(folder, config))
            with offline.borrowed(folder, lender=Path()):
                cases = Targets().drafts(study, study.workloads.values(), new_session())
            cases = [case for case in cases if pair_of(case)[0] == judged.task]
            if not cases:
                raise Problem("--explain: the probe does not find the card that PyTorch used")
            named = zip(cases, judged.records, strict=True)
            (reference, _), *others = ((c, passed[r.case]) for c, r in named if r.case in passed)
            for candidate, name in others or [(reference, REFERENCE)]:
                baseline = reference.in_study(study, reference.session)
                sides = {baseline: REFERENCE} | ({candidate: name} if others else {})
                found = explained(name, profile_sides(sides, DEFAULT_S), {})
                yield replace(
                    found,
                    workload=" ".join(filter(None, (judged.problem, judged.task["timed_pass"]))),
                )

    def _judged(
        self, entrants: Mapping[str, Entrant], ahead: Sequence[Entrant], worker: JudgeWorker
    ) -> list[Record]:
        """Measure some candidates of one problem, by their names.

        On a CPU, equal code can keep another speed in each process, which no interval over one
        process's rounds shows. So by default, a difference found there is measured in more.
        """
        cases = [entrant.case for entrant in entrants.values()]
        executor = InJudge(worker, list(entrants.values()), ahead)

        def in_processes(least: int, most: int) -> list[Record]:
            protocol = cases[0].protocol | {"processes": {"min": least, "max": most}}
            protocol |= {"paired": least < most, "short_rounds": most == 1}
            study, session = _with_protocol(cases[0].study, protocol), new_session()
            drafts = [case.in_study(study, session) for case in cases]
            ad_hoc.name_sides(drafts, list(entrants), self.clock)
            question = _AgainstBaselines.among(drafts, warms_up=False)
            stop = UntilSettled([question], Budget(None), clock=self.clock, least_pairs=least)
            return list(measure(drafts, executor, stop))

        records = in_processes(self.processes or 1, self.processes or 1)
        if self.processes or worker.on_gpu or not SideBySide(records).differs_from_a_baseline:
            return records
        print("Confirming a difference, in new processes…", file=sys.stderr)
        return in_processes(_LEAST_CONFIRMING, _MOST_CONFIRMING)

    def _copy_environments(self, folder: Path) -> None:
        """Give the study the current folder's environments, if it uses one."""
        if self.environment == HOST:
            return
        try:
            find_definition(self.environment, Path())
        except LookupError as error:
            raise Problem(f"--environment: {error}") from None
        for name in ("envs", "containers"):
            if Path(name).is_dir() and not os.path.lexists(folder / name):
                shutil.copytree(name, folder / name, ignore_dangling_symlinks=True)

    def _config(
        self, folder: Path, *, on_gpu: bool, lists_files: bool, pci: str | None = None
    ) -> ad_hoc.Config:
        root, candidates = folder.resolve(), list[str]()
        for given in self.candidates.values():
            value = given if given in BASELINES else os.path.relpath(given, root)
            while given not in BASELINES and value in (*BASELINES, *candidates):
                value = f"./{value}"  # each candidate must be a case of its own
            candidates.append(value)
        passes = {PASS_AXIS: [FORWARD, BACKWARD]} if self.backward else {}
        workload: dict[str, object] = {
            "uses": JUDGING,
            "problem": os.path.relpath(self.problem, root),
            "set": dict(self.settings),
            "files": [os.path.relpath(path, root) for path in self.readable if lists_files],
            "axes": {**passes, CANDIDATE_AXIS: candidates, **self.axes},
        }
        gpu = {"type": "gpu", "pci": pci} if pci else {"type": "gpu"}
        target = {"environment": self.environment, "device": on_gpu and gpu}
        protocol = {"seconds": self.seconds, "timeout": self.timeout_s}
        return {
            "targets": {_TARGET: {key: value for key, value in target.items() if value}},
            "workloads": {_WORKLOAD: {key: value for key, value in workload.items() if value}},
            "protocol": protocol | ({"processes": self.processes} if self.processes else {}),
        }


def _with_protocol(study: Study, protocol: ResolvedProtocol) -> Study:
    workload = replace(study.workloads[_WORKLOAD], protocol=protocol)
    return replace(study, workloads={_WORKLOAD: workload})


class _AgainstBaselines(Question):
    def compared(self) -> list[tuple[Draft, Draft]]:
        baselines = (c for c in self.passing if c.planned.case.axes[CANDIDATE_AXIS] in BASELINES)
        return [(a, b) for a in baselines for b in self.passing if a != b]
