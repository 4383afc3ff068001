"""Measures the candidates of `provenbench judge`, as the cases of a `torch-model` workload."""

import contextlib
import os
import shutil
import statistics
import sys
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal, NamedTuple

from provenbench.analysis.compare.side_by_side import SideBySide
from provenbench.analysis.intervals import ClockName
from provenbench.analysis.profiles.explanation import Explanation, explained
from provenbench.environments import offline
from provenbench.environments.lockfile import HOST, find_definition
from provenbench.files.digests import path_digest
from provenbench.files.disk import machine_lock, scratch_folder
from provenbench.measure import ad_hoc
from provenbench.measure.budget import Budget
from provenbench.measure.draft import LEAST_SHORT_ROUNDS, Draft, new_session
from provenbench.measure.engine import Round, measure
from provenbench.measure.explain.profiling import DEFAULT_S, for_profiling, profile_sides
from provenbench.measure.launch import launch
from provenbench.measure.settling import Question, UntilSettled
from provenbench.measure.targets import Targets
from provenbench.model.disturbance import TOLERATED, is_disturbed, least_disturbed, share_of
from provenbench.model.errors import Problem
from provenbench.model.facts import file_use, package_use
from provenbench.model.job import ResolvedProtocol
from provenbench.model.judging import BASELINES, CANDIDATE_AXIS, PROBLEM_AXIS, REFERENCE, JudgeJob
from provenbench.model.measurement import DEVICE_TURNS, Failure, Measurement, Outcome
from provenbench.provenance import unpinned
from provenbench.records.record import Record
from provenbench.study.config import Selector
from provenbench.study.loading import Study
from provenbench.study.problems import files_of, judged_case, sources_of
from provenbench.worker.observation import libraries
from provenbench.workloads import JUDGING

_TARGET, _WORKLOAD = "local", "judge"
_LEAST_CONFIRMING, _MOST_CONFIRMING = 3, 12
"""How many processes may confirm a difference on a CPU."""
_USES = ("library:python", *map(package_use, ("numpy", "torch", "triton")))


class Judged(NamedTuple):
    problem: str
    records: list[Record]
    """One for each candidate, the reference first."""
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

    def measure(self, folder: Path, *, save: bool) -> Iterator[Judged]:
        """Judge each problem."""
        self._copy_environments(folder)
        # The judge finds its device through PyTorch, so the probe need not look for one.
        study = ad_hoc.study_with(folder, self._config(folder, on_gpu=False, lists_files=save))
        with offline.borrowed(folder, lender=Path()):
            cases = Targets().drafts(study, study.workloads.values(), new_session())
        on_gpu = False
        for first in range(0, len(cases), len(self.candidates)):
            of_problem = cases[first : first + len(self.candidates)]
            with machine_lock(timed=True), InJudge(of_problem, self) as executor:
                records = self._judged(of_problem, executor)
            if save:
                on_gpu |= executor.on_gpu
                config = self._config(folder, on_gpu=on_gpu, lists_files=True)
                ad_hoc.save_study(study, config, records)
            name = str(records[0].axes.get(PROBLEM_AXIS, self.problem.stem))
            yield Judged(name, records, executor.pci)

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
            problem = judged.records[0].axes.get(PROBLEM_AXIS)
            cases = [case for case in cases if case.planned.case.axes.get(PROBLEM_AXIS) == problem]
            if not cases:
                raise Problem("--explain: the probe does not find the card that PyTorch used")
            named = zip(cases, judged.records, strict=True)
            (reference, _), *others = ((c, passed[r.case]) for c, r in named if r.case in passed)
            for candidate, name in others or [(reference, REFERENCE)]:
                baseline = reference.in_study(study, reference.session)
                sides = {baseline: REFERENCE} | ({candidate: name} if others else {})
                found = explained(name, profile_sides(sides, DEFAULT_S), {})
                yield replace(found, workload=judged.problem)

    def _judged(self, cases: Sequence[Draft], executor: "InJudge") -> list[Record]:
        """Measure one problem's candidates.

        On a CPU, equal code can keep another speed in each process, which no interval over one
        process's rounds shows. So by default, a difference found there is measured in more.
        """

        def in_processes(least: int, most: int) -> list[Record]:
            protocol = cases[0].protocol | {"processes": {"min": least, "max": most}}
            protocol |= {"paired": least < most, "short_rounds": most == 1}
            study, session = _with_protocol(cases[0].study, protocol), new_session()
            drafts = [case.in_study(study, session) for case in cases]
            ad_hoc.name_sides(drafts, list(self.candidates), self.clock)
            question = _AgainstBaselines.among(drafts, warms_up=False)
            stop = UntilSettled([question], Budget(None), clock=self.clock, least_pairs=least)
            return list(measure(drafts, executor, stop))

        records = in_processes(self.processes or 1, self.processes or 1)
        if self.processes or executor.on_gpu or not SideBySide(records).differs_from_a_baseline:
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
        workload: dict[str, object] = {
            "uses": JUDGING,
            "problem": os.path.relpath(self.problem, root),
            "set": dict(self.settings),
            "files": [os.path.relpath(path, root) for path in self.readable if lists_files],
            "axes": {CANDIDATE_AXIS: candidates, **self.axes},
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


class InJudge(contextlib.ExitStack):
    """The executor of one problem. Each round is a new judge, with a process for each candidate.

    A round that has run before is not run again, so a first look counts towards its confirmation.
    """

    def __init__(self, cases: Sequence[Draft], asked: Judging) -> None:
        super().__init__()
        study, workload, facts = cases[0].study, cases[0].workload, cases[0].facts
        assert workload.problems
        judged = [
            judged_case(workload.problems, workload.entry, case.planned.case, study.root)
            for case in cases
        ]
        job = JudgeJob(
            task=judged[0][0],
            candidates=[candidate for _, candidate in judged],
            device=asked.device,
            seconds=asked.seconds,
            timeout_s=asked.timeout_s,
        )
        self._study = study
        self._names = [case.planned.case.name for case in cases]
        self._uses = [
            {use: facts.software.get(use) for use in _USES}
            | {
                file_use(source, study.root, Path.home()): path_digest(source)
                for file in files_of(task["problem"], candidate)
                for source in sources_of(file)
            }
            for task, candidate in judged
        ]
        self._outcomes: dict[int, dict[int, Outcome]] = {}
        self._device: tuple[str | None, str] = "no device", "none"
        self.on_gpu = False
        self.pci: str | None = None
        any_device = cases[0].target.model_copy(update={"device": Selector()})
        config = study.config.model_copy(update={"targets": {_TARGET: any_device}})
        place = replace(study, config=config), _TARGET, facts.machine
        readable = [path.absolute() for path in asked.readable]
        self._worker = self.enter_context(launch("judging.command", job, *place, readable))

    def run(self, round_: Round) -> Iterator[Draft]:
        indices = [self._names.index(case.planned.case.name) for case in round_.cases]
        if round_.number not in self._outcomes:
            self._outcomes[round_.number] = dict(zip(indices, self._judge(indices), strict=True))
        for case, index in zip(round_.cases, indices, strict=True):
            outcome = self._outcomes[round_.number][index]
            if outcome["status"] == "ok" and not case.protocol["short_rounds"]:
                outcome = {"status": "ok", "measurement": _as_one(outcome["measurement"])}
            case.add_outcome(outcome, round_.number)
            yield case

    def finish(self, case: Draft) -> None:
        case.backend, case.uses = "torch", self._uses[self._names.index(case.planned.case.name)]
        case.name_device(*self._device)

    def _judge(self, indices: list[int]) -> Sequence[Outcome]:
        self._worker.give({"order": "judge", "candidates": indices})
        for event in self._worker.events:
            if event["event"] == "refused":
                raise Problem(event["reason"])
            if event["event"] == "device":
                self._device, self.pci = (event["device"], event["driver"]), event.get("pci")
                self.on_gpu = bool(event["device"])
            if event["event"] == "judged":
                return list(map(self._unless_unpinned, event["outcomes"], event["loaded"]))
        reason = f"{self._worker.stopped_early('the judge')}; the memory may have run out"
        return [Failure(status="crashed", reason=reason)] * len(indices)

    def _unless_unpinned(self, outcome: Outcome, loaded: list[str]) -> Outcome:
        accesses = libraries.loaded_event(loaded)["accesses"]
        return unpinned.refusal(self._study, _TARGET, self._worker.launch, accesses) or outcome


def _as_one(measurement: Measurement) -> Measurement:
    """Base a process on its least disturbed short rounds, which become its turns."""
    rounds = measurement["rounds"]
    kept = least_disturbed(
        rounds,
        LEAST_SHORT_ROUNDS,
        lambda turn: (is_disturbed(turn["lost"], TOLERATED), share_of(turn["lost"])),
    )

    def median(turn: Measurement, times_ms: list[float]) -> float | None:
        return statistics.median(times_ms) if times_ms and turn in kept else None

    turns = {"time": [median(turn, turn["samples"]["time"]) for turn in rounds]}
    if measurement["device_ms"]:
        turns[DEVICE_TURNS] = [median(turn, turn["device_ms"]) for turn in rounds]
    return measurement | {
        "samples": {"time": [ms for turn in kept for ms in turn["samples"]["time"]]},
        "device_ms": [ms for turn in kept for ms in turn["device_ms"]],
        "lost": max((turn["lost"] for turn in kept), key=share_of),
        "turns": turns,
    }
