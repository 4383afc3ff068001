"""The executor of `provenbench judge`: one worker, which judges problem after problem."""

import base64
import contextlib
import functools
import statistics
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from provenbench.files.digests import path_digest
from provenbench.measure.draft import LEAST_SHORT_ROUNDS, Draft
from provenbench.measure.engine import Round
from provenbench.measure.launch import Worker, launch
from provenbench.model.disturbance import TOLERATED, is_disturbed, least_disturbed, share_of
from provenbench.model.errors import Problem
from provenbench.model.facts import file_use, package_use
from provenbench.model.job import Judge
from provenbench.model.judging import JudgeJob, Submitted, Task
from provenbench.model.measurement import DEVICE_TURNS, Failure, Measurement, Outcome
from provenbench.provenance import unpinned
from provenbench.study.config import Selector
from provenbench.study.problems import code_of, judged_case, sources_of
from provenbench.worker.observation import libraries

_USES = ("library:python", *map(package_use, ("numpy", "torch", "triton")))


def pair_of(case: Draft) -> tuple[Task, str]:
    """Return a case's task, and its candidate's path."""
    workload = case.workload
    assert workload.problems
    return judged_case(workload.problems, workload.entry, case.planned.case, case.study.root)


class JudgeWorker(contextlib.ExitStack):
    """The worker that has PyTorch loaded. It is started again if it dies."""

    def __init__(self, example: Draft, job: JudgeJob, readable: Sequence[Path]) -> None:
        """`example` is any of the cases, and `readable` is what the code may read besides."""
        super().__init__()
        self._study, self._target = example.study, example.planned.target
        any_device = example.target.model_copy(update={"device": Selector()})
        config = self._study.config.model_copy(update={"targets": {self._target: any_device}})
        place = replace(self._study, config=config), self._target, example.facts.machine
        self._launch = functools.partial(launch, "judging.command", job, *place, readable)
        self._worker: Worker | None = None
        self.device: tuple[str | None, str] = "no device", "none"
        self.on_gpu = False
        self.pci: str | None = None
        """The address of the NVIDIA card that it uses, if any."""

    def outcomes(self, order: Judge) -> Sequence[Outcome]:
        worker = self._worker = self._worker or self.enter_context(self._launch())
        worker.give(order)
        for event in worker.events:
            if event["event"] == "refused":
                raise Problem(event["reason"])
            if event["event"] == "device":
                self.device, self.pci = (event["device"], event["driver"]), event.get("pci")
                self.on_gpu = bool(event["device"])
            if event["event"] == "judged":
                pairs = zip(event["outcomes"], event["loaded"], strict=True)
                return [self._refusal(worker, loaded) or outcome for outcome, loaded in pairs]
        reason = f"{worker.stopped_early('the judge')}; the memory may have run out"
        self.close()
        self._worker = None
        return [Failure(status="crashed", reason=reason)] * len(order["candidates"])

    def _refusal(self, worker: Worker, loaded: list[str]) -> Failure | None:
        accesses = libraries.loaded_event(loaded)["accesses"]
        return unpinned.refusal(self._study, self._target, worker.launch, accesses)


class Entrant(NamedTuple):
    """A case, as the worker is told of it."""

    case: Draft
    is_late: bool = False
    """Whether it was named after the worker began, and so must bring its files."""

    def submitted(self) -> Submitted:
        path = pair_of(self.case)[1]
        if not self.is_late:
            return Submitted(path=path)
        files = {str(file.relative_to(Path(path).parent)): file for file in sources_of(Path(path))}
        contents = {name: base64.b64encode(f.read_bytes()).decode() for name, f in files.items()}
        return Submitted(path=path, files=contents)


class InJudge:
    """The executor of some candidates of one problem. Each round gives them new processes.

    A round that has run before is not run again, so a first look counts towards its confirmation.
    """

    def __init__(
        self, worker: JudgeWorker, entrants: Sequence[Entrant], ahead: Sequence[Entrant]
    ) -> None:
        """The candidates that are `ahead` will be judged next, and may be built beside these."""
        cases = [entrant.case for entrant in entrants]
        self._worker, self._task = worker, pair_of(cases[0])[0]
        self._submitted = {e.case.planned.case.name: e.submitted() for e in entrants}
        self._ahead = [entrant.submitted() for entrant in ahead]
        self._uses = {
            case.planned.case.name: {use: case.facts.software.get(use) for use in _USES}
            | {
                file_use(source, case.study.root, Path.home()): path_digest(source)
                for source in code_of(*pair_of(case))
            }
            for case in cases
        }
        self._outcomes: dict[int, dict[str, Outcome]] = {}

    def run(self, round_: Round) -> Iterator[Draft]:
        names = [case.planned.case.name for case in round_.cases]
        if round_.number not in self._outcomes:
            order = Judge(
                order="judge",
                task=self._task,
                candidates=[self._submitted[name] for name in names],
                ahead=[] if self._outcomes else self._ahead,
                needs_new_judge=bool(self._outcomes),
            )
            outcomes = self._worker.outcomes(order)
            self._outcomes[round_.number] = dict(zip(names, outcomes, strict=True))
        for case, name in zip(round_.cases, names, strict=True):
            outcome = self._outcomes[round_.number][name]
            if outcome["status"] == "ok" and not case.protocol["short_rounds"]:
                outcome = {"status": "ok", "measurement": _as_one(outcome["measurement"])}
            case.add_outcome(outcome, round_.number)
            yield case

    def finish(self, case: Draft) -> None:
        case.backend, case.uses = "torch", self._uses[case.planned.case.name]
        case.name_device(*self._worker.device)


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
