"""Measures the sides of `compare --measure` and `bisect`: values of an axis, or targets."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

from provenbench.analysis.intervals import ClockName, Estimate
from provenbench.files.disk import machine_lock
from provenbench.measure.budget import Budget
from provenbench.measure.builds import check_revisions
from provenbench.measure.draft import Draft, new_session
from provenbench.measure.engine import measure
from provenbench.measure.executor import InEnvironments
from provenbench.measure.settling import Question, UntilSettled, in_pairs
from provenbench.measure.suites.listing import require_every_pattern
from provenbench.measure.targets import Targets
from provenbench.model.axes import as_text
from provenbench.model.errors import Problem, suggest
from provenbench.model.suites import BENCHMARK_AXIS
from provenbench.records.evidence import Entry
from provenbench.records.record import key_of_values
from provenbench.records.store import Store
from provenbench.study.loading import AxisValue, Study, StudyWorkload, load_study
from provenbench.study.request import Request, StudyFolder

if TYPE_CHECKING:
    from provenbench.analysis.compare.selections import Selection

MOST_SIDES = 64


@dataclass(frozen=True)
class Side:
    """What one argument of `compare --measure` stands for."""

    name: str
    study: Study
    """It has only the workloads and targets of this side, under the paired protocol."""
    axis: str | None

    def where(self, case: str, workload: str | None = None, target: str | None = None) -> "Side":
        """Narrow it to a case, named without its axis, and perhaps to a workload and a target."""
        workloads = {
            name: replace(narrowed, targets=[target] if target else narrowed.targets)
            for name, whole in self.study.workloads.items()
            if workload in (None, name) and (narrowed := whole.with_case(case, self.axis))
        }
        return replace(self, study=replace(self.study, workloads=workloads))

    def with_case(self, case: str) -> "Side":
        """Narrow it to the case that `--case` names, or raise Problem."""
        if (narrowed := self.where(case)).study.workloads:
            return narrowed
        workloads = self.study.workloads.values()
        names = [found.name_without(self.axis) for w in workloads for found in w.cases]
        names += [f"{BENCHMARK_AXIS}={case}" for w in workloads if w.entry.suite]
        raise Problem(f"--case: no such case `{case}`; {suggest(case, filter(None, names))}")


@dataclass(frozen=True)
class SideRunner:
    """Measures sides of one study in pairs. The caller holds the study's file lock."""

    seconds: float | None
    """The user's limit on each call of `measure`, if there is one."""
    threshold: float
    clock: ClockName = "wall"
    _targets: Targets = field(default_factory=Targets)

    def drafts(self, side: Side, session: str = "") -> list[Draft]:
        """Build a side, and return its cases."""
        return self._targets.drafts(side.study, side.study.workloads.values(), session)

    def measure(
        self, sides: Sequence[Side], is_settled: Callable[[Estimate], bool] | None = None
    ) -> list["Selection"]:
        """Measure each side against the first, and return the records that were stored."""
        session, questions = new_session(), dict[object, Question]()
        numbers = {case: n for n, side in enumerate(sides) for case in self.drafts(side, session)}
        require_every_pattern(numbers)
        for case, number in numbers.items():
            axis, planned = sides[number].axis, case.planned
            rest = key_of_values(planned.case.identity, without=axis)
            new = Question({}, None if number else case)
            question = questions.setdefault((axis and planned.target, planned.workload, rest), new)
            question.sides[number] = case
        cases, budget = list(numbers), Budget(self.seconds)
        stop = UntilSettled([*questions.values()], budget, self.threshold, self.clock, is_settled)
        with machine_lock(timed=True), InEnvironments(cases) as executor:
            records = list(measure(cases, executor, stop))
        from provenbench.analysis.compare.selections import Selection  # it needs pandas

        measured = [Selection(side.name, [], [], side.axis, not side.axis) for side in sides]
        for (case, number), record in zip(numbers.items(), records, strict=True):
            Store(sides[0].study.results).add_measured(record, case.kept_files)
            measured[number].entries.append(Entry(record, record.target, "current"))
        return measured


def sides_of(
    words: Sequence[str], folder: StudyFolder, request: Request, asker: str = "--measure"
) -> list[Side]:
    """Read each word as `AXIS=VALUE` or as a target. `asker` is the option or the command."""
    if len(words) > MOST_SIDES:
        raise Problem(f"--measure takes up to {MOST_SIDES} sides; `run` measures any number")
    sides = [side_of(word, folder, request, asker) for word in words]
    if len({side.axis for side in sides}) > 1:
        raise Problem("a value of an axis can be compared only with another value of that axis")
    return sides


def side_of(word: str, folder: StudyFolder, request: Request, asker: str = "--measure") -> Side:
    name, is_value, value = word.partition("=")
    axis = name if is_value else None
    study = load_study(folder.root, folder.overrides, AxisValue(name, value) if axis else None)
    request = request.resolved(study)
    if several := study.config.stacks.get(word):
        raise Problem(f"a side is one target; choose `{'` or `'.join(several)}`")
    if not axis and word not in study.config.targets:
        raise Problem(
            f"{asker} takes AXIS=VALUE or a target, and there is no target `{word}`; "
            f"{suggest(word, study.config.targets)}"
        )
    workloads = {}
    for workload in study.workloads.values():
        targets = [t for t in workload.targets if request.selects(t, workload.name)]
        targets = [target for target in targets if axis or target == word]
        if targets and (not axis or _has(workload, axis)):
            if workload.source.declaration.load_seconds:
                raise Problem(
                    f"`{workload.name}` is a checkup, whose loads cannot take turns for {asker}; "
                    "choose other workloads with `--workload`"
                )
            workloads[workload.name] = replace(workload, targets=targets)
    if not workloads:
        axes = dict.fromkeys(a for w in study.workloads.values() for a in w.cases[0].axes)
        hint = f"; {suggest(axis, axes)}" if axis and axis not in axes else ""
        raise Problem(
            f"no selected workload has {'the axis' if axis else 'the target'} `{name}`{hint}"
        )
    for target in {target for workload in workloads.values() for target in workload.targets}:
        if study.config.targets[target].slurm:
            raise Problem(f"`{target}` is on a cluster, and pairs are measured on this machine")
    study = in_pairs(replace(study, workloads=workloads))
    check_revisions(study)
    return Side(word, study, axis)


def _has(workload: StudyWorkload, axis: str) -> bool:
    return all(axis in case.stated for case in workload.cases)


def listed_sides(words: Sequence[str], folder: StudyFolder) -> list[str]:
    """Replace a lone `AXIS` by its values in the config, and a range by its commits.

    A lone name that was declared with a list of environments is replaced by its targets.
    """
    listed = []
    for word in words:
        axis, _, value = word.partition("=")
        is_range = ".." in value and "/." not in f"/{value}" and folder.has_config
        if len(words) > 1 and not is_range:
            listed.append(word)
            continue
        study = load_study(folder.root, folder.overrides, AxisValue(axis, value) if value else None)
        cases = (case for workload in study.workloads.values() for case in workload.cases)
        values = dict.fromkeys(as_text(case.stated[axis]) for case in cases if axis in case.stated)
        listed += [f"{axis}={value}" for value in values] or study.config.expanded([word])
    return listed
