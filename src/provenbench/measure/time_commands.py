"""Measures the commands of `provenbench time`, as one workload with a case for each command."""

import hashlib
import os
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from provenbench.files.disk import machine_lock
from provenbench.measure import ad_hoc
from provenbench.measure.budget import Budget
from provenbench.measure.draft import Draft, new_session
from provenbench.measure.engine import StoppingPolicy, measure
from provenbench.measure.executor import InEnvironments, import_pandas_meanwhile
from provenbench.measure.settling import Question, UntilSettled, in_pairs
from provenbench.measure.stopping import OnceEach, UntilPrecise
from provenbench.measure.targets import Targets
from provenbench.model.errors import Problem
from provenbench.model.measurement import TOO_LONG_TO_COMPARE
from provenbench.model.medians import LEAST_FOR_INTERVAL
from provenbench.model.placeholders import escaped
from provenbench.records.record import Record
from provenbench.study.loading import Study
from provenbench.worker.supervision.children import OUTPUT_BYTES
from provenbench.worker.supervision.command_cases import is_locale_variable

_EMPTY_SHA256 = hashlib.sha256().hexdigest()
_UNSETTLED_RUNS, _UNSETTLED_S = 30, 3
"""An unsettled comparison ends once it has had both so many runs and so many seconds."""


@dataclass(frozen=True)
class Commands:
    """Commands that do one job, each as its words, and how to check and repeat them."""

    names: Sequence[str]
    """The commands as they were typed."""
    words: Sequence[Sequence[str]]
    prepare: Sequence[str] | None
    check_stdout: str | None
    runs: int | None
    timeout_s: float
    locale: Mapping[str, str]
    """The locale's environment variables."""
    servers: bool
    any_output: bool
    stdout_sha256: str | None = None

    def with_first_output(self, folder: Path, targets: Targets) -> "Commands":
        """Make the output of the first command that succeeds a check, unless that is empty."""
        cases = _drafts(replace(self, check_stdout=None)._study(folder), targets)
        with machine_lock(timed=True), InEnvironments(cases, "hash output") as executor:
            for record in measure(cases, executor, OnceEach()):
                if record.status == "wrong":
                    raise Problem(
                        f"--same-output: `{record.axes['command']}` prints over "
                        f"{OUTPUT_BYTES >> 20} MiB, which is too long to compare"
                    )
                if record.processes:
                    (sha256,) = record.about["stdout_sha256"]
                    return self if sha256 == _EMPTY_SHA256 else replace(self, stdout_sha256=sha256)
        return self

    def measure(self, folder: Path, targets: Targets, *, save: bool) -> list[Record]:
        """Run the commands in the current folder, interleaved, and return their records."""
        study = self._study(folder)
        import_pandas_meanwhile()
        stops_early = not self.runs and len(self.words) > 1
        cases = _drafts(in_pairs(study, stops_early=stops_early), targets)
        ad_hoc.name_sides(cases, self.names, None)
        stop: StoppingPolicy = UntilPrecise()
        if stops_early:
            stop = UntilSettled(
                [Question.among(cases)],
                Budget(None, _UNSETTLED_S),
                least_pairs=LEAST_FOR_INTERVAL,
                unhurried_pairs=_UNSETTLED_RUNS,
            )
        with machine_lock(timed=True), InEnvironments(cases) as executor:
            records = sorted(measure(cases, executor, stop), key=lambda r: int(r.axes["number"]))
        if not self.any_output and (unlike := _unlike_outputs(self.names, records)):
            advice = "if that is meant, add `--check-stdout` or `--any-output`"
            for record in records:
                record.about["side"]["withheld"] = f"{unlike}; {advice}"
        if save:
            ad_hoc.save_study(study, self._config(folder), records)
        return records

    def _study(self, folder: Path) -> Study:
        return ad_hoc.study_with(folder, self._config(folder))

    def _config(self, folder: Path) -> ad_hoc.Config:
        checks = [{"stdout": escaped(self.check_stdout)}] if self.check_stdout else []
        checks += [{"stdout_sha256": self.stdout_sha256}] if self.stdout_sha256 else []
        cases = [{"number": n, "command": shlex.join(w)} for n, w in enumerate(self.words, 1)]
        cwd = escaped(os.path.relpath(Path.cwd(), folder.resolve()))
        workload: dict[str, object] = {"command": ["{*command}"], "cases": cases, "cwd": cwd}
        workload |= {"prepare": list(map(escaped, self.prepare))} if self.prepare else {}
        workload |= {"servers": True} if self.servers else {}
        processes = self.runs or {"min": 10, "max": 30}
        return {
            "targets": {"local": {"environment": "host", "env": dict(self.locale)}},
            "workloads": {"time": workload | {"check": checks or "none"}},
            "protocol": {"processes": processes, "noise": 0.01, "timeout": self.timeout_s},
        }


def _drafts(study: Study, targets: Targets) -> list[Draft]:
    return targets.drafts(study, study.workloads.values(), new_session())


def user_locale() -> dict[str, str]:
    """Return the locale variables that this process was started with.

    They are not taken from `os.environ`, where Python replaces the C locale by C.UTF-8.
    """
    started_with = os.fsdecode(Path("/proc/self/environ").read_bytes()).split("\0")
    variables = (entry.partition("=") for entry in sorted(started_with))
    locale = {name: value for name, _, value in variables if value and is_locale_variable(name)}
    return locale or {"LANG": "C"}


def _unlike_outputs(names: Sequence[str], records: Sequence[Record]) -> str | None:
    """Say why the outputs of unchecked commands do not show that they do the same job."""
    timed = [
        (name, record.about.get("stdout_sha256", []))
        for name, record in zip(names, records, strict=True)
        if record.processes
    ]
    if len(timed) < 2:
        return None
    for name, outputs in timed:
        if TOO_LONG_TO_COMPARE in outputs:
            return f"the output of `{name}` is too long to compare"
    for name, outputs in timed:
        if outputs != timed[0][1]:
            return f"the outputs of `{timed[0][0]}` and `{name}` differ"
    return None
