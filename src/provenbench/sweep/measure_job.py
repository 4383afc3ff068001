"""The job of the rule `measure`: one workload, on the due targets that share a machine.

A target that meets a problem is left out from then on, and the other targets go on.
"""

import contextlib
import logging
from collections.abc import Iterator, Sequence
from pathlib import Path

from provenbench.environments import datasets
from provenbench.files.disk import machine_lock, slurm_node
from provenbench.measure.builds import Builder
from provenbench.measure.draft import Draft, new_session
from provenbench.model.errors import Problem, fault_of
from provenbench.model.placeholders import names_in
from provenbench.provenance.observed import modification_times
from provenbench.provenance.probe import Facts, stored_probe
from provenbench.records.planned import PlannedCase
from provenbench.study.loading import StudyWorkload
from provenbench.sweep import cluster, plan, workfiles
from provenbench.sweep.jobs import RuleJob
from provenbench.sweep.measuring import measure_group
from provenbench.sweep.progress import Progress
from provenbench.sweep.suites import ListedSuites


class MeasureJob:
    """Builds and measures a workload's cases, a group at a time."""

    def __init__(self, job: RuleJob, workload: StudyWorkload) -> None:
        self._job, self._study, self._workload = job, job.study, workload
        self._facts: dict[str, Facts] = {}
        """The targets that have cases to measure, and have met no problem."""
        self._problems: list[Problem] = []
        self._suites: dict[str, ListedSuites] = {}

    def run(self) -> None:
        """Measure what can be measured, and then raise the problems that the targets have met."""
        with self._isolated(self._job.target):
            self._run()
        if self._problems:
            gravest = max(self._problems, key=lambda problem: problem.exit_status)
            raise type(gravest)("\n".join(dict.fromkeys(map(str, self._problems))))

    def _run(self) -> None:
        job, study, workload = self._job, self._study, self._workload
        probes = {target: Path(plan.probe_output(target)) for target in study.config.targets}
        job.require_inputs(path for path in job.inputs if path not in probes.values())
        due: dict[str, list[PlannedCase]] = {}
        for target, probe in probes.items():
            if target == job.target or probe in job.inputs:
                with self._isolated(target):
                    if target != job.target:
                        job.log_to(Path(plan.measure_log(target, workload)))
                    for message in (failed := workfiles.problems([probe])):
                        logging.getLogger(__name__).debug(message)  # the sweep's end reports it
                    if not failed:
                        due[target] = self._due_on(target)
        if not self._facts:
            return
        counts = {target: len(due[target]) for target in self._facts}
        progress = Progress(counts, workload.name, 1 + workload.protocol["processes"]["min"])
        with contextlib.closing(progress):
            for name, data in workload.datasets.items():
                datasets.fetch(name, data, study.root)  # its rule has fetched it; this checks it
            self._measure([case for cases in due.values() for case in cases], progress)

    def _due_on(self, target: str) -> list[PlannedCase]:
        probe = stored_probe(self._study, target)
        cases = plan.to_measure(self._study, target, self._workload, probe, self._job.request)
        if cases and probe.facts:
            if slurm_node():
                probe.facts = cluster.facts_of_job(self._study, target, probe.facts)
            self._facts[target] = probe.facts
            if self._workload.entry.suite:
                suites = ListedSuites(self._builder(target), probe, self._job.request)
                self._suites[target] = suites
                if not (cases := suites.due_after_listing(cases)):
                    del self._facts[target]
        return cases

    def _measure(self, cases: list[PlannedCase], progress: Progress) -> None:
        builders = {target: self._builder(target) for target in self._facts}
        groups = plan.in_groups(
            cases, plan.comparator_axes(self._workload), is_suite=bool(self._suites)
        )
        for index, group in enumerate(groups):
            with progress.paused(), machine_lock(timed=False):
                drafts = self._drafts(group, builders)
            if why := _why_apart(drafts):
                message = "Measuring %s on one target at a time, since %s"
                logging.getLogger(__name__).warning(message, self._workload.name, why)
                left = [case for later in groups[index:] for case in later]
                for target in builders:
                    self._measure([case for case in left if case.target == target], progress)
                return
            if drafts:
                with progress.holding(machine_lock(timed=True)):
                    measure_group(drafts, progress, self._leave_out)

    def _builder(self, target: str) -> Builder:
        request, output = self._job.request, plan.measure_output(target, self._workload)
        is_forced = request.force or output in request.forced_outputs
        redone = self._study.root / workfiles.RUNNING / "rebuilt" if is_forced else None
        return Builder(self._study, target, self._workload, self._facts[target], redone)

    def _drafts(self, group: Sequence[PlannedCase], builders: dict[str, Builder]) -> list[Draft]:
        """Build the cases of a group, which then share a session."""
        session, label, drafts = new_session(), self._job.request.label, []
        for case in group:
            if facts := self._facts.get(case.target):
                with self._isolated(case.target):
                    if suites := self._suites.get(case.target):
                        drafts.append(suites.draft(case, session))
                        continue
                    built = builders[case.target].built(case.case.stated)
                    drafts.append(Draft(self._study, facts, case, session, built, label))
        return [draft for draft in drafts if draft.planned.target in self._facts]

    @contextlib.contextmanager
    def _isolated(self, target: str) -> Iterator[None]:
        try:
            yield
        except (Problem, OSError) as error:
            self._leave_out(target, error)

    def _leave_out(self, target: str, error: Problem | OSError) -> None:
        self._problems.append(error if isinstance(error, Problem) else fault_of(error))
        self._facts.pop(target, None)


def _why_apart(drafts: Sequence[Draft]) -> str | None:
    """Say why the cases cannot be interleaved, if one target might run another target's build."""
    builds = [draft.built for draft in drafts if draft.built]
    if not builds or len({draft.planned.target for draft in drafts}) < 2:
        return None
    remedy = "To compare the targets by pairs, build into `{build}` and run the program from there"
    for built in builds:
        now = modification_times(map(Path, built.written_outside))
        for name, written_ns in built.written_outside.items():
            if now.get(name) != written_ns:
                return f"several of its builds write `{name}`. {remedy}"
    entry = drafts[0].workload.entry
    named = names_in(" ".join([*(entry.command or ()), entry.working_folder or ""]))
    named += entry.env_placeholders
    if entry.command and "build" not in named and any(built.gaps for built in builds):
        return f"the files that its builds write are not known. {remedy}"
    return None
