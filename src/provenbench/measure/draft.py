"""A case while it is being measured, and the record that it becomes."""

import collections
import copy
import functools
import os
import secrets
import statistics
from collections.abc import Collection
from dataclasses import dataclass, field

from provenbench import __version__
from provenbench.environments.lockfile import environments_of
from provenbench.measure.builds import Built
from provenbench.measure.suites.harness import Harness
from provenbench.model.disturbance import (
    DISTURBED,
    is_disturbed,
    least_disturbed,
    main_causes,
    share_of,
)
from provenbench.model.events import DeviceNamed, RanksSeen
from provenbench.model.job import COUNTED, NAMED, Parameters, ResolvedProtocol
from provenbench.model.judging import THEIR_RULE
from provenbench.model.measurement import (
    LOWERED_CLOCK,
    SHORT_ROUNDS,
    Description,
    Failure,
    Measurement,
    Outcome,
    Side,
    Status,
)
from provenbench.model.parallelism import OVERSUBSCRIBED, Parallelism
from provenbench.model.precisions import SEEN_PRECISION, coarsest
from provenbench.model.profile import Profile, Profiling
from provenbench.model.stacks import Named
from provenbench.provenance import key
from provenbench.provenance.locked_versions import packages_text
from provenbench.provenance.parallelism import parallelism_of
from provenbench.provenance.probe import Facts, now
from provenbench.records import stacks
from provenbench.records.kept import HeldFiles
from provenbench.records.planned import PlannedCase
from provenbench.records.record import Metric, Process, Record
from provenbench.study.commands import MetricRule
from provenbench.study.config import Target, ThisMachine
from provenbench.study.loading import Study, StudyWorkload

LEAST_SHORT_ROUNDS = 6
"""A result that was timed in short rounds rests on at least so many."""


def new_session() -> str:
    """Name a set of cases that are measured interleaved, and so can be compared by pairs."""
    return secrets.token_hex(8)


@dataclass(frozen=True)
class Listed:
    """The benchmarks that a built suite has."""

    names: dict[str, str]
    """The suite's name for each, by its value on the axis. Only repeated names differ from that."""
    start_s: float
    """How long the suite takes with no benchmark to run."""
    harness: Harness
    """The harness that made the listing, and that knows how to select from it."""

    @functools.cached_property
    def counts(self) -> collections.Counter[str]:
        return collections.Counter(self.names.values())


@dataclass(eq=False)
class Draft:
    """A case's record while its processes are still being measured."""

    study: Study
    facts: Facts
    planned: PlannedCase
    session: str
    built: Built | None = None
    label: str | None = None
    warmup: Process | None = None
    processes: list[Process] = field(default_factory=list)
    failure: Failure | None = None
    is_abandoned: bool = False
    """Whether a fault of its target has ended the case, which then gets no record."""
    kept_rounds: Collection[int | None] | None = None
    """The rounds that the result rests on, where the sides of a comparison must share them."""
    backend: str | None = None
    named_device: DeviceNamed | None = None
    """The device and driver, where the workload names others than the target's."""
    uses: dict[str, str | None] = field(default_factory=dict)
    changed_uses: set[str] = field(default_factory=set)
    """The uses that changed between two processes, which then measured different things."""
    about: Description = field(default_factory=Description)
    tunable: list[Parameters] = field(default_factory=list)
    """The parameters that the workload offers for tuning, if the job asked for them."""
    side: Side | None = None
    unverified: str | None = None
    """Why the checks that the case passed do not vouch for it."""
    ranks_seen: RanksSeen | None = None
    replaced_software: dict[str, str | None] = field(default_factory=dict)
    """The versions that the workload's `env` put in place of the target's. No probe sees these, so
    the key holds their observed files instead."""
    listed: Listed | None = None
    suite: "Draft | None" = None
    """For a benchmark: the draft of its whole suite, which runs the processes and is not stored."""
    profiling: Profiling | None = None
    """How the case's next process is profiled, if it is."""
    profiles: dict[int, Profile] = field(default_factory=dict)
    """By round."""
    kept_files: HeldFiles = field(default_factory=HeldFiles)
    _seen: stacks.Stack = field(default_factory=lambda: stacks.Stack({}, {}))
    _columns: dict[str, list[float]] = field(default_factory=dict)

    @property
    def workload(self) -> StudyWorkload:
        return self.study.workloads[self.planned.workload]

    @property
    def target(self) -> Target:
        return self.study.config.targets[self.planned.target]

    @property
    def protocol(self) -> ResolvedProtocol:
        return self.workload.protocol

    @functools.cached_property
    def parallelism(self) -> Parallelism:
        place = self.study, self.planned.target, self.facts
        return parallelism_of(*place, self.workload.entry, self.planned.case.axes)

    @property
    def least_kept(self) -> int:
        """How many processes the result rests on, even if that takes disturbed ones."""
        protocol = self.protocol
        return LEAST_SHORT_ROUNDS if protocol.get("short_rounds") else protocol["processes"]["min"]

    @property
    def has_run(self) -> bool:
        return bool(self.processes or self.failure)

    @property
    def undisturbed(self) -> list[Process]:
        return [process for process in self.processes if not process.disturbed]

    @property
    def on_cpu(self) -> bool:
        named = self.named_device
        return self.backend == "numpy" or bool(named and not named["device"])

    def kept(self) -> list[Process]:
        """Return the processes that the result rests on."""
        if self.kept_rounds:
            return [process for process in self.processes if process.round in self.kept_rounds]
        return least_disturbed(
            self.processes, self.least_kept, lambda p: (p.disturbed, share_of(p.lost))
        )

    def add(self, measurement: Measurement, round_number: int) -> Process:
        """Add the measurement of a process. The process of round 0 is the warm-up."""
        columns = measurement.get("about", {}).get("columns", {})
        self.about = measurement.pop("about", self.about)
        self.add_to_stack(self.about.pop("compiled_by", {}), {})
        for name, value in columns.items():
            self._columns.setdefault(name, []).append(value)
            columns[name] = statistics.median_low(self._columns[name])
        if "profile" in measurement:
            self.profiles[round_number] = measurement.pop("profile")
        process = Process.model_validate(measurement)
        process.load = round(os.getloadavg()[0], 2)
        if "quota" in process.lost and self._is_meant_to_exceed_cores:
            del process.lost["quota"]  # the case's threads used up the quota, and the row says so
        process.disturbed = is_disturbed(process.lost, self.protocol["disturbance"])
        if round_number:
            process.round = round_number
            self.processes.append(process)
        else:
            self.warmup = process
        return process

    def add_process(self, measurement: Measurement, round_number: int) -> list[Process]:
        """Add a process as it is, or as its short rounds if the protocol says so."""
        rounds = measurement.pop("rounds", None)
        if not (rounds and self.protocol.get("short_rounds")):
            return [self.add(measurement, round_number)]
        numbered = enumerate(rounds, len(self.processes) + 1)
        return [self.add(measurement | short_round, number) for number, short_round in numbered]

    def add_outcome(self, outcome: Outcome, round_number: int) -> None:
        """Add what `bench` or `judge` found, and keep the cautions of earlier processes."""
        if outcome["status"] != "ok":
            self.failure, self.about = outcome, {}
            return
        earlier = self.about
        self.add_process(copy.deepcopy(outcome["measurement"]), round_number)
        # A caution stands, even if it did not come up again.
        self.about["notes"] = list(dict.fromkeys(earlier.get("notes", []) + self.about["notes"]))
        before, latest = earlier.get("details", {}), self.about["details"]
        self.about["details"] = before | latest
        if seen := [str(d[SEEN_PRECISION]) for d in (before, latest) if SEEN_PRECISION in d]:
            self.about["details"][SEEN_PRECISION] = coarsest(*seen)
        if before.get(THEIR_RULE) is False:
            self.about["details"][THEIR_RULE] = False

    def in_study(self, study: Study, session: str) -> "Draft":
        """Start the same case afresh, under the protocol that another study gives its workload."""
        conditions = key.workload_conditions(study, study.workloads[self.planned.workload])
        return Draft(study, self.facts, self.planned.under(conditions), session)

    def name_device(self, device: str | None, driver: str) -> None:
        """Enter a device that no probe has seen in the row and in the key. None is the CPU."""
        self.named_device = {"event": "device", "device": device, "driver": driver}
        self.planned = self.planned.under({"device": device, "driver": driver})

    def name_gpu(self, device: str | None, driver: str | None) -> None:
        """Enter the GPU that a suite says it ran on, with the target's driver. None is the CPU."""
        probed = self.facts.device
        known = probed["driver"] if probed and probed["name"] == device else "unknown"
        driver = driver if device else "none"
        self.named_device = {"event": "device", "device": device, "driver": driver or known}

    def take_from_suite(self, method: str) -> None:
        """Complete a benchmark's case with what its suite's processes have shown."""
        suite, build = self.suite, self.workload.entry.build
        assert suite
        self.failure = self.failure or suite.failure
        self.uses, self._seen = dict(suite.uses), suite._seen
        details = dict(suite.about.get("details", {}))
        if self.named_device:
            details.pop("device", None)
        if build and build.test and not self.failure:
            details["checked_by"] = "the build's test"
        self.about = {**suite.about, "details": details, "method": method}

    def add_use(self, use: str, version: str | None) -> None:
        if self.uses.setdefault(use, version) != version:
            self.changed_uses.add(use)

    def add_to_stack(self, compilers: Named, libraries: Named) -> None:
        """Add compilers and libraries that the case was seen to use."""
        self._seen.compilers.update(compilers)
        self._seen.libraries.update(libraries)

    def add_note(self, detail: str, value: str | float, note: str) -> None:
        """Add a caution to the case's row: a short entry in `details`, and a sentence."""
        self.about["details"] = self.about.get("details", {}) | {detail: value}
        self.about["notes"] = [*self.about.get("notes", []), note]

    def record(self) -> Record:
        planned, facts, failure = self.planned, self.facts, self.failure
        assert planned.basis
        if self.ranks_seen and not self.ranks_seen["are_one_job"]:
            self.unverified = "it could not be seen whether its ranks joined one MPI job"
        status: Status = "ok" if self.workload.entry.is_checked else "unverified"
        if self.unverified:
            status = "unverified"
        if failure:  # earlier processes would be times of something that does not work
            status, self.warmup, self.processes = failure["status"], None, []
            self.about.pop("columns", None)
            if details := failure.get("details"):
                self.about["details"] = self.about.get("details", {}) | details
            if failure.get("transient"):
                self.about["transient"] = True
        set_aside = self._set_aside()
        self._note_lowered_clock()
        self._note_parallelism()
        self._note_replaced_software()
        self._note_kept_files()
        if self.protocol.get("short_rounds") and not failure:
            self.add_note("sampled_in", "one process", SHORT_ROUNDS)
        if self.side:
            self.about["side"] = self.side
        device, driver = self._device_and_driver()
        record = Record(
            id=secrets.token_hex(8),
            key=key.key_of(planned.basis, self.uses),
            basis=planned.basis,
            target=planned.target,
            workload=planned.workload,
            case=planned.case.name,
            axes=planned.case.axes,
            implied=planned.case.implied,
            label=self.label,
            date=now(),
            status=status,
            reason=failure["reason"] if failure else self.unverified,
            device=device,
            driver=driver,
            conditions=planned.conditions,
            uses=dict(sorted(self.uses.items())),
            provenance={
                "provenbench": __version__,
                "machine": facts.machine,
                "device": facts.device,
                "environment": facts.environment,
                "runtime": facts.runtime,
                "lock": str(planned.conditions["lock"] or "") or None,
                "image": facts.image,
                "backend": self.backend,
            },
            protocol=self.protocol,
            metrics=self._metrics(),
            about=self.about,
            warmup=self.warmup,
            processes=self.processes,
            log=(failure.get("log") or None) if failure else None,
            session=self.session,
            set_aside=set_aside,
        )
        if planned.conditions["lock"] and (pinned := environments_of(self.study)[planned.target]):
            record.provenance["packages"] = packages_text(pinned.packages)
        if facts.nodes:
            record.provenance["nodes"] = facts.nodes
        record.compilers, record.libraries = stacks.whole_stack(record, self._seen)
        return record

    def _metrics(self) -> dict[str, Metric]:
        """Describe the workload's metrics and timed parts, as far as every process gave them."""
        samples = [process.samples for process in (self.warmup, *self.processes) if process]
        parts = [name for name in samples[0] if all(name in s for s in samples)] if samples else []
        declared = {
            n: rule for n, rule in self.workload.metrics.items() if n in parts or not samples
        }
        rules = declared | {name: MetricRule() for name in parts if name not in declared}
        return {
            name: Metric.model_validate(
                {"unit": rule.unit, "better": rule.better, "method": self._method(rule)}
            )
            for name, rule in rules.items()
        }

    def _method(self, rule: MetricRule) -> str:
        if self.suite or not self.workload.entry.command:
            return self.about.get("method", "synchronised wall time of a call")
        if rule.measure == "instructions":
            counter = self.about.get("details", {}).get("counted_by")
            return next((m for name, m in COUNTED.items() if name == counter), rule.measure)
        if rule.measure:
            return NAMED[rule.measure].method
        return "printed by the command" if rule.pattern else "wall time of the process"

    def _set_aside(self) -> list[Process]:
        """Take out the processes that the result does not rest on, and return them."""
        taken, self.processes = self.processes, self.kept()
        if losses := [process.lost for process in self.processes if process.disturbed]:
            share = self._share(len(losses))
            self.add_note(
                DISTURBED,
                share,
                f"{self.planned.case.name or 'it'} stayed disturbed in {share}, by "
                f"{main_causes(losses)}, so its time may be too long",
            )
        kept = set(map(id, self.processes))
        return [process for process in taken if id(process) not in kept]

    def _note_lowered_clock(self) -> None:
        if count := sum(bool(process.lowered_clock) for process in self.processes):
            share = self._share(count)
            self.add_note("lowered_clock", share, f"{LOWERED_CLOCK}, in {share}")

    @property
    def _is_meant_to_exceed_cores(self) -> bool:
        entry = self.workload.entry
        return bool(
            (entry.env or entry.ranks or entry.scaling) and self.parallelism.oversubscription
        )

    def _note_parallelism(self) -> None:
        """Add the nodes that the case ran on, and mark a case that lacked cores."""
        parallelism, allocated = self.parallelism, self.target.nodes
        if allocated > 1:
            used = parallelism.nodes
            nodes = allocated if used == allocated else f"{used} of {allocated}"
            self.about["details"] = self.about.get("details", {}) | {"nodes": nodes}
        crowding = parallelism.oversubscription
        if not crowding and self.ranks_seen and (cpus := self.ranks_seen["cpus"]):
            crowding = Parallelism(parallelism.threads, cpus).oversubscription  # within a rank
        if crowding and not (self.failure and self.failure["status"] == "skipped"):
            note = f"{self.planned.case.name or 'it'} ran {crowding}, so they took turns"
            self.add_note(OVERSUBSCRIBED, crowding, note)

    def _note_replaced_software(self) -> None:
        for use, version in self.replaced_software.items():
            name, version = use.partition(":")[2], version or "none"
            self.add_note(name, version, f"the workload's `env` changed {name} to {version}")

    def _note_kept_files(self) -> None:
        if self.kept_files.names:
            self.about["kept"] = self.kept_files.names
        elif (patterns := self.workload.entry.keep) and not self.failure:
            note = f"its last process wrote no file that matches `{'` or `'.join(patterns)}`"
            self.add_note("kept", "nothing", note)

    def _share(self, count: int) -> str:
        what = "rounds" if self.protocol.get("short_rounds") else "processes"
        return f"{count} of {len(self.processes)} {what}"

    def _device_and_driver(self) -> tuple[str, str]:
        """Name what did the work, which need not be the target's device."""
        facts, entry = self.facts, self.workload.entry
        cpu = facts.machine["cpu"]["model"]
        if self.named_device:
            return self.named_device["device"] or cpu, self.named_device["driver"]
        is_guess = isinstance(self.target, ThisMachine) and not entry.confirm_device
        if entry.command and (not facts.device or is_guess):
            return cpu, "none"
        if entry.command and facts.device and not entry.confirm_device:
            return f"{facts.device['name']} (unconfirmed)", facts.device["driver"]
        if facts.device and self.backend != "numpy":
            return facts.device["name"], facts.device["driver"]
        return cpu, (facts.software | self.replaced_software).get("library:blas") or "none"
