"""Times commands with no study of the user's: writes one in a scratch folder, and measures it."""

import hashlib
import os
import shlex
import subprocess
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import yaml

from provenbench.analysis.compare.side_by_side import Timed
from provenbench.analysis.points import points_of
from provenbench.analysis.summary import Row
from provenbench.files.disk import scratch_folder, write_whole
from provenbench.files.layout import CONFIG
from provenbench.files.machine_lock import machine_lock
from provenbench.measure.commands.group import BACKGROUND_NOTES
from provenbench.model.disturbance import STAYED_DISTURBED
from provenbench.model.measurement import TOO_LONG_TO_COMPARE
from provenbench.model.placeholders import escaped
from provenbench.provenance.probe import probe_target, store_probe
from provenbench.records.evidence import Entry
from provenbench.records.planned import planned_cases
from provenbench.records.store import Store
from provenbench.study.loading import load_study
from provenbench.sweep.measuring import GroupRun
from provenbench.worker.supervision.command_cases import is_locale_variable

_TARGET, _WORKLOAD = "local", "time"
EMPTY_SHA256 = hashlib.sha256().hexdigest()


@dataclass(frozen=True)
class Commands:
    """Commands that do one job, each as its words, and how to check and repeat them."""

    words: Sequence[Sequence[str]]
    prepare: Sequence[str] | None
    check_stdout: str | None
    stdout_sha256: str | None
    runs: int | None
    timeout_s: float
    locale: Mapping[str, str]
    """The locale's environment variables."""
    servers: bool = False

    def write_study(self, folder: Path, cwd: str) -> None:
        checks = [{"stdout": escaped(self.check_stdout)}] if self.check_stdout else []
        checks += [{"stdout_sha256": self.stdout_sha256}] if self.stdout_sha256 else []
        cases = [{"number": n, "command": shlex.join(w)} for n, w in enumerate(self.words, 1)]
        workload = {"command": ["{*command}"], "cases": cases, "cwd": escaped(cwd)}
        workload |= {"prepare": list(map(escaped, self.prepare))} if self.prepare else {}
        workload |= {"servers": True} if self.servers else {}
        protocol = {"processes": self.runs or {"min": 10, "max": 30}, "noise": 0.01}
        config = {
            "targets": {_TARGET: {"environment": "host", "env": dict(self.locale)}},
            "workloads": {_WORKLOAD: workload | {"check": checks or "none"}},
            "protocol": protocol | {"timeout": self.timeout_s},
        }
        write_whole(folder / CONFIG, yaml.safe_dump(config, sort_keys=False, allow_unicode=True))

    def first_output(self) -> str:
        """Return the hash of what the first command that succeeds prints."""
        variables = {n: value for n, value in os.environ.items() if not is_locale_variable(n)}
        for words in self.words:
            try:
                for step in filter(None, (self.prepare, words)):
                    done = subprocess.run(
                        step,
                        stdin=subprocess.DEVNULL,
                        capture_output=True,
                        env=variables | dict(self.locale),
                        timeout=self.timeout_s,
                        check=True,
                    )
            except (OSError, subprocess.SubprocessError):
                continue
            return hashlib.sha256(done.stdout).hexdigest()
        return EMPTY_SHA256

    def measure(self, names: Sequence[str]) -> list[Timed]:
        """Run the commands in the current folder, interleaved, as a sweep's probe and job do."""
        with scratch_folder() as folder:
            self.write_study(folder, str(Path.cwd()))
            study = load_study(folder)
            with machine_lock(timed=True):
                store_probe(study, _TARGET, probe := probe_target(study, _TARGET))
                assert probe.facts
                cases = planned_cases(study, _TARGET, study.workloads[_WORKLOAD], probe)
                GroupRun(study, probe.facts, cases, [None] * len(cases)).run(None, None)
            records = sorted(Store(study.results).all(), key=lambda r: int(r.axes["number"]))
        points = points_of(Entry(record, _TARGET, "current") for record in records)
        return [
            Timed(
                name,
                point.row,
                _notes(point.row),
                point.measured.processes,
                frozenset(point.record.about.get("stdout_sha256", ())),
            )
            for name, point in zip(names, points, strict=True)
        ]


def user_locale() -> dict[str, str]:
    """Return the locale variables that this process was started with.

    They are not taken from `os.environ`, where Python replaces the C locale by C.UTF-8.
    """
    started_with = os.fsdecode(Path("/proc/self/environ").read_bytes()).split("\0")
    variables = (entry.partition("=") for entry in sorted(started_with))
    found = {name: value for name, _, value in variables if value and is_locale_variable(name)}
    return found or {"LANG": "C"}


def unlike_outputs(results: Sequence[Timed]) -> str | None:
    """Say why the outputs of unchecked commands do not show that they do the same job."""
    timed = [result for result in results if result.row.median is not None]
    if len(timed) < 2:
        return None
    if long := next((r for r in timed if TOO_LONG_TO_COMPARE in r.outputs), None):
        return f"the output of `{long.name}` is too long to compare"
    if other := next((r for r in timed if r.outputs != timed[0].outputs), None):
        return f"the outputs of `{timed[0].name}` and `{other.name}` differ"
    return None


def _notes(row: Row) -> list[str]:
    """Keep what bears on the time. What a command depends on matters only to a study."""
    if row.median is None:
        return []
    notes = [n for fate, n in BACKGROUND_NOTES.items() if fate == row.details.get("background")]
    return [*notes, STAYED_DISTURBED] if row.is_disturbed else notes
