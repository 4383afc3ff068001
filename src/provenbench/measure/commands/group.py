"""The caller's half of measuring a command: the worker's job, and the check of each run."""

import collections
import hmac
import secrets
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import get_args

from provenbench.files.digests import path_digest
from provenbench.files.layout import Results
from provenbench.measure.builds import Built, own_build
from provenbench.measure.commands.checking import check_run, purpose_of
from provenbench.measure.commands.rapl import EnergyMeter
from provenbench.model import measurement, placeholders
from provenbench.model.events import CommandRan, CommandRun, RanksSeen
from provenbench.model.job import CommandJob, GroupJob, JobCase, Purpose, Ranks
from provenbench.model.measurement import Background, Counter, Description, Outcome
from provenbench.model.parallelism import Parallelism
from provenbench.model.workload import Skip, Unavailable
from provenbench.provenance.key import Axes, case_uses
from provenbench.provenance.probe import Facts
from provenbench.provenance.versions import Versions
from provenbench.study.loading import StudyWorkload
from provenbench.worker.failures import failure_of
from provenbench.worker.supervision.command_cases import is_locale_variable

BACKGROUND_NOTES: dict[Background, str] = {
    "waited for": "the command left processes running, and its wall time lasts until they ended",
    "killed": "the command left processes running that did not end; their work is not timed",
}


@dataclass(eq=False)
class CommandGroup:
    """Cases of one command that are measured together, and the files that they depend on."""

    root: Path
    workload: StudyWorkload
    facts: Facts
    cases: Sequence[tuple[Axes, Built | None]]

    def __post_init__(self) -> None:
        self._uses = [case_uses(self.workload.entry, axes, self.root) for axes, _ in self.cases]
        self._first = self._versions({use for uses in self._uses for use in uses})
        self._last = dict(self._first)
        self._runs = [0] * len(self.cases)
        self._background: dict[int, Background] = {}
        self._outputs: dict[int, set[str]] = collections.defaultdict(set)
        self._output_key = secrets.token_bytes(16)
        self.hashes_output = False
        """Whether outputs get the plain hash that a check needs, in place of a keyed digest."""
        self._counter: Counter | None = None
        self._metrics: dict[tuple[int, Purpose], set[str]] = {}
        """The metrics that the first run of each case gave."""
        self.ranks_seen: dict[int, RanksSeen] = {}
        self._meter: EnergyMeter | Skip | None = None
        """The meter of the latest run for `energy`, or why there is none."""
        self._is_metering = False
        self._without_energy: dict[int, Skip] = {}
        rules = self.workload.metrics
        self._energy_metrics = [name for name in rules if rules[name].measure == "energy"]
        self._changes: collections.Counter[tuple[int, str]] = collections.Counter()

    @property
    def paths(self) -> list[Path]:
        files = [self.root / use[5:] for use in self._first if use.startswith("file:")]
        names = [check.against or "" for check in self.workload.entry.check or []]
        for axes, folder in ((axes, built.folder) for axes, built in self.cases if built):
            values = {**axes, "study": self.root, "build": folder}
            files += [self.root / placeholders.fill(n, values) for n in names if "{build}" in n]
        return [*files, self._cwd] if self._cwd else files

    @property
    def writable(self) -> list[Path]:
        """The builds that a suite runs in. Cargo, for one, takes a lock in its build."""
        builds = (built for _, built in self.cases if built and self.workload.entry.suite)
        results = Results(self.root / "results")
        return list({results.checkout_holding(built.folder) for built in builds})

    @property
    def _cwd(self) -> Path | None:
        """The working folder, unless that is new each time or lies in the case's build."""
        cwd = self.workload.entry.working_folder
        if not cwd or "build" in placeholders.names_in(cwd):
            return None
        return (self.root / placeholders.fill(cwd, {"study": "."})).resolve()

    def job(
        self, common: GroupJob, variables: Mapping[str, str], spreads: Sequence[Parallelism]
    ) -> CommandJob:
        """Make the worker's job. `variables` are the target's `env`, and `spreads` are by case."""
        entry, checks = self.workload.entry, self.workload.entry.check or []
        check_commands = [check.command for check in checks if check.command]
        texts = [*(entry.command or []), *(word for words in check_commands for word in words)]
        texts += entry.prepare or []
        texts += [check.stdout or "" for check in checks]
        texts += [rule.pattern or "" for rule in self.workload.metrics.values()]
        texts += ["{device_name}", entry.confirm_device] if entry.confirm_device else []
        named = {name for text in texts for name in placeholders.names_in(text)}
        purposes = set(map(purpose_of, self.workload.metrics.values()))
        return {
            **common,
            "kind": "command",
            "allocation": None,  # the launch adds one
            "command": entry.command or [],
            "cwd": placeholders.escaped(str(self._cwd)) if self._cwd else entry.working_folder,
            "stdin": entry.stdin,
            "prepare": entry.prepare,
            "locale": {n: value for n, value in variables.items() if is_locale_variable(n)},
            "check_commands": check_commands,
            "checked_files": [check.file for check in checks if check.file],
            "kept_patterns": entry.keep,
            "device_placeholders": [name for name in placeholders.DEVICE if name in named],
            "cpu_name": self.facts.machine["cpu"]["model"],
            "runs": [purpose for purpose in get_args(Purpose) if purpose in purposes],
            "limits_output": self.hashes_output or any(check.stdout_sha256 for check in checks),
            "cases": [
                self._job_case(*case, p) for case, p in zip(self.cases, spreads, strict=True)
            ],
        }

    def _job_case(self, axes: Axes, built: Built | None, parallelism: Parallelism) -> JobCase:
        values = {**axes, "study": str(self.root), "build": str(built and built.folder)}
        case: JobCase = {
            "values": values,
            "variables": self.workload.entry.variables(values),
            "build_failure": (built.failure or built.test_failure) if built else None,
        }
        if self.workload.entry.ranks:
            case["ranks"] = Ranks(
                count=parallelism.ranks,
                nodes=parallelism.nodes,
                per_node=parallelism.ranks_per_node,
                cpus_per_rank=max(1, int(parallelism.cores // parallelism.ranks_per_node)),
                is_oversubscribed=bool(parallelism.oversubscription),
            )
        if built and self.workload.entry.suite:  # the benchmarks that failed are listed too
            case["build_failure"] = built.failure
        if built:
            place = built.folder, built.written_outside
            case["own_build"] = own_build(self.root, self.workload, axes, *place)
        return case

    def read_meter(self) -> None:
        """Start the energy meter before a command, or stop the meter after the command."""
        self._is_metering = not self._is_metering
        if self._is_metering:
            try:
                self._meter = EnergyMeter()
            except Skip as why:
                self._meter = why
        elif isinstance(self._meter, EnergyMeter):
            self._meter.stop()

    def check(self, case: int, ran: CommandRan, *, is_listing: bool = False) -> Outcome:
        """Check a run's output, and read its metrics. A suite's listing has neither."""
        now = self._versions({use for use in self._uses[case] if use.startswith("file:")})
        self._runs[case] += 1
        self._changes.update((case, use) for use in now if now[use] != self._last[use])
        self._last |= now
        run, folder = ran["result"], Path(ran["folder"])
        if run["status"] != "ok":
            if run["status"] == "crashed":
                run["reason"] += self._hint(self.cases[case][0])
            return run
        if is_listing:
            return {"status": "ok", "measurement": {"samples": {}}}
        if run["purpose"] == "energy":
            try:
                if not isinstance(self._meter, EnergyMeter):
                    raise self._meter or Skip("its energy was not read")
                run["energy_j"] = self._meter.joules(run["wall_ms"])
            except Skip as why:
                if len(self._energy_metrics) == len(self.workload.metrics):
                    return failure_of(why)
                self._without_energy[case] = why  # the other metrics come from other runs
                return {"status": "ok", "measurement": {"samples": {}}}
        outcome = check_run(self.workload, run, folder, self.facts, ran["devices"])
        if outcome["status"] == "ok":
            printed = set(outcome["measurement"]["samples"])
            if unsteady := printed ^ self._metrics.setdefault((case, run["purpose"]), printed):
                reason = f"only some of its processes printed the metric `{min(unsteady)}`"
                outcome = {"status": "wrong", "reason": reason}
        if not (self.workload.entry.check or self.workload.entry.suite):
            self._outputs[case].add(self._output_digest(run, folder))
        if "background" in run:
            self._background[case] = run["background"]
        if "ranks" in run:
            self.ranks_seen[case] = run["ranks"]
        if "instructions" in run:
            self._counter = run["instructions"][1]
        return outcome

    def uses(self, case: int, outputs: Collection[Path]) -> list[tuple[str, str | None]]:
        """List each named file's version before the case ran, and again now, less its outputs."""
        inputs = [use for use in self._uses[case] if not self._is_output(case, use, outputs)]
        return [*((use, self._first[use]) for use in inputs), *self._versions(set(inputs)).items()]

    def about(self, case: int) -> Description:
        entry, axes = self.workload.entry, self.cases[case][0]
        about: Description = {
            "command": placeholders.fill_words(entry.command or [], axes),
            "build": None,
            "details": {} if entry.confirm_device else {"device": "unconfirmed"},
        }
        if outputs := self._outputs.get(case):
            about["stdout_sha256"] = sorted(outputs)
        if self._counter:
            about["details"]["counted_by"] = self._counter
        if why := self._without_energy.get(case):
            about["unread"] = dict.fromkeys(self._energy_metrics, str(why))
            if isinstance(why, Unavailable):
                about["transient"] = True
        if background := self._background.get(case):
            about["details"]["background"] = background
            about["notes"] = [BACKGROUND_NOTES[background]]
        return about

    def _output_digest(self, run: CommandRun, folder: Path) -> str:
        """Digest what a run printed. The random key keeps a short output from being guessed."""
        if run["truncated"]:
            return measurement.TOO_LONG_TO_COMPARE
        if self.hashes_output:
            return str(path_digest(folder / "stdout"))
        return hmac.digest(self._output_key, (folder / "stdout").read_bytes(), "sha256").hex()[:16]

    def _is_output(self, case: int, use: str, outputs: Collection[Path]) -> bool:
        """Tell whether the command writes a path: as seen, or as it appeared or kept changing."""
        path = self.root / use.removeprefix("file:")
        created = self._first[use] is None and self._last[use] is not None
        seen = any(output.is_relative_to(path) for output in outputs)
        return seen or created or self._changes[case, use] == self._runs[case]

    def _versions(self, uses: set[str]) -> dict[str, str | None]:
        return Versions(self.root, self.facts.software).read(uses)

    def _hint(self, axes: Axes) -> str:
        if (entry := self.workload.entry).suite:
            return ""
        built_bare = entry.build.command if entry.build and not entry.build.source else []
        for word in (placeholders.fill(w, axes) for w in [*(entry.command or []), *built_bare]):
            if 0 < len(word) < 100 and word[0] not in "./" and (self.root / word).is_file():
                return f". It runs in an empty folder: name the study's file as `{{study}}/{word}`"
        return ""
