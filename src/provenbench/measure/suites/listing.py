"""Asks a built suite for its benchmarks, and makes a draft for each."""

import collections
import contextlib
import functools
from collections.abc import Iterable

from provenbench.measure.draft import Draft, Listed
from provenbench.measure.group import Group
from provenbench.measure.suites import HARNESSES
from provenbench.measure.suites.harness import Harness, Output
from provenbench.measure.suites.reading import unreadable
from provenbench.model.errors import Problem
from provenbench.model.measurement import Failure
from provenbench.model.suites import Invocation
from provenbench.records.planned import PlannedCase
from provenbench.study.cases import MAX_CASES


class _Failed(Exception):
    def __init__(self, failure: Failure) -> None:
        self.failure = failure


def list_benchmarks(suite: Draft) -> None:
    """Give the draft of a whole suite its listing, and a failure if it has no benchmark to run."""
    harness = HARNESSES[str(suite.workload.entry.suite)](suite.workload.entry)
    with contextlib.ExitStack() as stack:
        group = Group([suite], stack, None)
        try:
            suite.listed = _listed(suite, harness, group)
            suite.failure = _nothing_to_run(suite, harness)
        except _Failed as failed:
            suite.failure = failed.failure
        except ValueError as error:
            suite.failure = unreadable(harness, error)
        group.finish(suite)


def _listed(suite: Draft, harness: Harness, group: Group) -> Listed:
    durations_s = []

    def run(invocation: Invocation, *, is_observed: bool) -> Output:
        ran = group.run_suite(suite, invocation | {"is_listing": True}, is_observed=is_observed)
        if ran.outcome["status"] != "ok":
            raise _Failed(ran.outcome)
        durations_s.append(ran.wall_s)
        return ran.output

    # The second listing is not slowed by the observer, and so shows what a start costs.
    first, names = (harness.names(functools.partial(run, is_observed=o)) for o in (True, False))
    if changing := set(first) ^ set(names):
        reason = f"the name of a benchmark differs between processes, as `{min(changing)}` does"
        raise _Failed({"status": "crashed", "reason": reason})
    if len(names) > MAX_CASES:
        reason = f"it has {len(names):,} benchmarks, past the limit of {MAX_CASES:,}"
        raise _Failed({"status": "crashed", "reason": reason})
    return Listed(dict(zip(numbered(names), names, strict=True)), min(durations_s), harness)


def numbered(names: Iterable[str]) -> list[str]:
    """Tell benchmarks of one name apart, as `NAME`, `NAME #2` and so on."""
    counts, distinct = collections.Counter[str](), []
    for name in names:
        counts[name] += 1
        distinct.append(name if counts[name] == 1 else f"{name} #{counts[name]}")
    return distinct


def _nothing_to_run(suite: Draft, harness: Harness) -> Failure | None:
    assert suite.listed
    if not (names := suite.listed.names):
        reason = f"the command lists no benchmarks; it must pass its flags on to {harness.title}"
        return {"status": "crashed", "reason": reason}
    if not any(map(suite.workload.selects, names)):
        reason = str(suite.workload.why_unmatched(names))
        return {"status": "skipped", "reason": reason, "transient": True}  # no key holds patterns
    return None


def benchmark_drafts(suite: Draft) -> list[Draft]:
    """List a suite, and return a draft for each selected benchmark, or the suite's if it failed."""
    list_benchmarks(suite)
    if suite.failure or not suite.listed:
        return [suite]
    names = filter(suite.workload.selects, suite.listed.names)
    return [draft_in(suite, case, suite.session) for case in suite.planned.for_benchmarks(names)]


def require_every_pattern(cases: Iterable[Draft]) -> None:
    """Raise Problem for a pattern that selects nothing on any side: it would hide a regression."""
    suites = {id(suite): suite for case in cases if (suite := case.suite or case).listed}
    for name in dict.fromkeys(suite.workload.name for suite in suites.values()):
        own = [suite for suite in suites.values() if suite.workload.name == name]
        listed = {benchmark: None for s in own if s.listed for benchmark in s.listed.names}
        if len(own) > 1 and listed and (why := own[0].workload.why_unmatched(listed)):
            raise Problem(f"{name}: {why}")


def draft_in(suite: Draft, benchmark: PlannedCase, session: str) -> Draft:
    draft = Draft(suite.study, suite.facts, benchmark, session, suite.built, suite.label)
    draft.suite, draft.failure = suite, suite.built.test_failure if suite.built else None
    return draft
