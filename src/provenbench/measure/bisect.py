"""Finds the first commit that is slower, or wrong.

The search may take a wrong turn on a noisy machine. So a commit is only named once a comparison
with its parent has confirmed it.
"""

import functools
import logging
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Literal

from provenbench.analysis.compare.comparison import Comparison, compare
from provenbench.analysis.compare.selections import Selection
from provenbench.analysis.intervals import Estimate
from provenbench.measure.sides import Side, SideRunner, side_of
from provenbench.model.errors import Problem, raise_if_disk_was_full
from provenbench.model.medians import is_part
from provenbench.model.numerals import rounded
from provenbench.records.record import FAILURES, WITH_FIGURES
from provenbench.report.text.wording import span
from provenbench.study import revisions
from provenbench.study.request import Request, StudyFolder
from provenbench.study.revisions import repository_of

_log = logging.getLogger(__name__)
_MOST_SEARCHES = 3


@dataclass
class Culprit:
    """The result of `bisect`. docs/commits.md explains each field."""

    status: Literal["found", "no-change", "inconclusive"] = "inconclusive"
    commit: str | None = None
    subject: str | None = None
    kind: Literal["slower", "wrong"] | None = None
    ratio: float | None = None
    ci_low: float | None = None
    ci_high: float | None = None
    skipped: list[str] = field(default_factory=list)
    candidates: list[str] = field(default_factory=list)
    workload: str | None = None
    case: str | None = None
    target: str | None = None
    metric: str | None = None
    reason: str | None = None
    explain: str | None = None


@dataclass
class Bisection:
    """One search of a commit axis. The caller holds the study's file lock."""

    folder: StudyFolder
    request: Request
    axis: str
    case: str | None
    threshold: float
    runner: SideRunner
    _answer: Culprit = field(default_factory=Culprit)
    _commits: list[str] = field(default_factory=list)
    """The good commit, and the first-parent commits after it up to the bad one."""
    _unusable: set[int] = field(default_factory=set)
    """The places of those that did not build, or could not be judged."""

    def run(self, good: str, bad: str) -> Culprit:
        answer, describe = self._answer, self._list_commits(good, bad)
        last = len(self._commits) - 1
        if not self._builds(0):
            answer.reason = f"the good commit, {good}, does not build"
            return answer
        while last and not self._builds(last):
            last -= 1
        found = self._worst(self._compare(0, last)) if last else None
        if found and answer.kind:
            self._find(last, found)
        elif last < len(self._commits) - 1:
            answer.status = "inconclusive"
            answer.reason = f"{bad} does not build, and no change was found before it"
        if answer.commit:
            answer.subject = describe(answer.commit).subject
        answer.skipped.sort(key=self._commits.index)
        return answer

    @property
    def last_pair(self) -> list[str]:
        """The short hashes of the first bad commit's parent, and of that commit."""
        place = self._commits.index(str(self._answer.commit))
        return [commit[:12] for commit in self._commits[place - 1 : place + 1]]

    def _list_commits(self, good: str, bad: str) -> Callable[[str], revisions.Commit]:
        study = side_of(f"{self.axis}={good}", self.folder, self.request).study
        entries = [workload.entry for workload in study.workloads.values()]
        if any(entry.commit_axis != self.axis for entry in entries):
            raise Problem(
                f'`{self.axis}` must be the `ref` of a build, as `ref: "{{{self.axis}}}"`'
            )
        source, *others = set(map(repository_of, entries))
        if others:
            raise Problem("the workloads are built from several repositories; choose a --workload")
        try:
            later = revisions.commits_in(study.root, source, f"{good}..{bad}")
        except ValueError as error:
            raise Problem(str(error)) from None
        first = str(revisions.commit_of(study.root, source, good))
        if not revisions.is_ancestor(study.root, source, first, later[-1]):
            raise Problem(f"`{good}` is no ancestor of `{bad}`; start from their `git merge-base`")
        self._commits = [first, *later]
        return functools.partial(revisions.described, study.root, source)

    def _worst(self, found: list[Comparison]) -> Comparison | None:
        """Choose the case to follow from a comparison of the two ends, and note its kind."""
        answer = self._answer
        usable = [item for item in found if item.a and item.a.row.status in WITH_FIGURES]
        wrong = [item for item in usable if item.b and item.b.row.status in FAILURES]
        slower = [item for item in usable if item.outcome.verdict == "worse"]
        open_ = [item for item in found if item.outcome.verdict not in ("same", "better")]
        open_ = [i for i in open_ if not all(p and p.row.status == "skipped" for p in (i.a, i.b))]
        if not (choices := wrong or slower or open_ or usable):
            answer.reason = "no case runs on this machine"
            return None
        worst = max(choices, key=_worsening)
        row = worst.either.row
        answer.workload, answer.case = row.workload, worst.case
        answer.target, answer.metric = row.target, row.metric
        self._note(worst)
        if wrong or slower:
            answer.kind = "wrong" if wrong else "slower"
        elif not open_:
            answer.status = "no-change"
        return worst

    def _find(self, last: int, ends: Comparison) -> None:
        answer, first = self._answer, 0
        for _ in range(_MOST_SEARCHES):
            boundary = min(math.log1p(self.threshold), _worsening(ends) / 2)
            good, bad = self._search(first, last, boundary)
            confirmed = self._followed(self._compare(good, bad))
            self._note(confirmed)
            passes = confirmed.a and confirmed.a.row.status in WITH_FIGURES
            fails = confirmed.b and confirmed.b.row.status in FAILURES
            if passes and (
                fails if answer.kind == "wrong" else confirmed.outcome.verdict == "worse"
            ):
                if bad == good + 1:
                    answer.status, answer.commit = "found", self._commits[bad]
                else:
                    answer.candidates = self._commits[good + 1 : bad + 1]
                    answer.reason = "all but the last of its candidates do not build or run"
                return
            if answer.kind == "wrong":
                answer.reason = "it does not fail every time"
                return
            answer.reason = (
                f"no single commit was confirmed; at {self._commits[bad][:10]}, "
                f"{confirmed.reason or 'the change is within the threshold'}"
            )
            # Small changes may have added up before the one that matters.
            ends = self._followed(self._compare(first := bad, last)) if bad < last else confirmed
            if ends.outcome.verdict != "worse":
                return

    def _search(self, first: int, last: int, boundary: float) -> tuple[int, int]:
        """Return the places of a good and a bad commit that have no usable one between them."""
        good, bad = first, last
        while between := [place for place in range(good + 1, bad) if place not in self._unusable]:
            middle = between[len(between) // 2]
            is_bad = self._is_bad(first, middle, boundary) if self._builds(middle) else None
            if is_bad is None:
                self._unusable.add(middle)
            else:
                good, bad = (good, middle) if is_bad else (middle, bad)
        return good, bad

    def _is_bad(self, first: int, place: int, boundary: float) -> bool | None:
        if self._answer.kind == "wrong":
            (measured,) = self._measure([place])
            status = measured.entries[0].record.status
            _log.info("%s: %s", self._commits[place][:10], status)
            return None if status == "skipped" else status in FAILURES

        def is_settled(found: Estimate) -> bool:
            low, high = found.interval_95
            return not (low <= boundary <= high or low <= -boundary <= high)

        found = self._followed(self._compare(first, place, is_settled))
        return _worsening(found) > boundary if found.outcome.ratio else None

    def _compare(
        self, a: int, b: int, is_settled: Callable[[Estimate], bool] | None = None
    ) -> list[Comparison]:
        baseline, candidate = self._measure([a, b], is_settled)
        found = compare(baseline, candidate, self.threshold, same_work=True)
        found = [item for item in found if not is_part(item.either.row.metric)]
        said = ", ".join(rounded(item.outcome.ratio, 4) or str(item.reason) for item in found)
        _log.info("%s against %s: %s", self._commits[b][:10], self._commits[a][:10], said)
        return found

    def _measure(
        self, places: list[int], is_settled: Callable[[Estimate], bool] | None = None
    ) -> list[Selection]:
        """Measure commits in pairs. A case that failed for a full disk ends the search."""
        measured = self.runner.measure([self._side(place) for place in places], is_settled)
        for record in (entry.record for side in measured for entry in side.entries):
            if record.status in FAILURES:
                raise_if_disk_was_full(f"{record.reason} {record.log}")
        return measured

    def _followed(self, found: list[Comparison]) -> Comparison:
        return next(item for item in found if item.either.row.metric == self._answer.metric)

    def _note(self, item: Comparison) -> None:
        answer = self._answer
        answer.ratio, answer.ci_low, answer.ci_high = item.outcome[:3]
        answer.reason = item.reason

    def _builds(self, place: int) -> bool:
        builds = [case.built for case in self.runner.drafts(self._side(place))]
        if failure := next((built.failure for built in builds if built and built.failure), None):
            _log.info("%s: %s", self._commits[place][:10], failure["reason"])
            self._answer.skipped.append(self._commits[place])
        return not failure

    def _side(self, place: int) -> Side:
        """Return a commit's side, with the case that is followed or those that were asked for."""
        side = side_of(f"{self.axis}={self._commits[place]}", self.folder, self.request)
        answer = self._answer
        if answer.workload and answer.target:
            return side.where(answer.case or "", answer.workload, answer.target)
        return side if self.case is None else side.with_case(self.case)


def _worsening(item: Comparison) -> float:
    """Return the logarithm of the ratio, above zero where B is worse."""
    return math.log(item.outcome.ratio or 1) * (-1 if item.either.row.better == "higher" else 1)


def lines_of(answer: Culprit) -> Iterator[str]:
    """Word the result of a search."""
    if answer.status == "found":
        yield f"The first {answer.kind} commit is {answer.commit}: {answer.subject}"
    elif answer.status == "no-change":
        yield "No change: the bad commit is right, and no slower than the good one."
    else:
        yield f"Inconclusive: {answer.reason}."
    name = " ".join(filter(None, (answer.workload, answer.case, f"on {answer.target}")))
    if answer.status == "found" and answer.kind == "wrong":
        yield f"{name}: {str(answer.reason).removeprefix('B is ')}"
    elif answer.ci_low and (answer.status != "inconclusive" or answer.candidates):
        before = "its parent's" if answer.status == "found" else "the last good commit's"
        ratio, interval = rounded(answer.ratio, 4), span(answer.ci_low, answer.ci_high, 4)
        yield f"{name}: its {answer.metric} is {ratio} times {before} ({interval})."
    for title, commits in (("Candidates", answer.candidates), ("Did not build", answer.skipped)):
        if commits:
            yield f"{title}: {', '.join(commit[:10] for commit in commits)}"
    if answer.explain:
        yield f"To see why: {answer.explain}"
