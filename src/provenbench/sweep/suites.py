"""Finds out which of a suite's benchmarks a sweep has to measure. That takes the built suite."""

from collections.abc import Sequence
from dataclasses import replace

from provenbench.files.disk import machine_lock
from provenbench.measure.builds import Builder
from provenbench.measure.draft import Draft, new_session
from provenbench.measure.suites.listing import draft_in, list_benchmarks
from provenbench.model.errors import MachineFault
from provenbench.model.suites import BENCHMARK_AXIS
from provenbench.provenance.probe import Probe
from provenbench.provenance.versions import Versions
from provenbench.records.listings import Listing, forget_listing, store_listing
from provenbench.records.planned import PlannedCase, planned_cases
from provenbench.study.request import Request
from provenbench.sweep import plan


class ListedSuites:
    """The builds of one suite on one target, with their benchmarks."""

    def __init__(self, builder: Builder, probe: Probe, request: Request) -> None:
        self._builder, self._probe, self._request = builder, probe, request
        self._suites: dict[str, Draft] = {}
        """The draft of each whole suite, by the name of its case."""

    def due_after_listing(self, due: Sequence[PlannedCase]) -> list[PlannedCase]:
        """Build and list the suites of the due cases, and return the cases that are due then."""
        builder, request = self._builder, self._request
        place = builder.study, builder.target, builder.workload
        wanted = set(map(_suite_of, due))
        for whole in planned_cases(*place, self._probe, finds_records=False):
            if whole.case.name in wanted:
                self._list(whole)
        cases = [c for c in planned_cases(*place, self._probe) if _suite_of(c) in wanted]
        names = {case.case.name for case in plan.due_among(cases, *place, request)}
        # The retry of a whole suite that failed goes on to the benchmarks that it now lists.
        whole_suites = {case.case.name for case in due}
        names |= {c.case.name for c in cases if not c.is_settled and _suite_of(c) in whole_suites}
        return [case for case in cases if case.case.name in names]

    def _list(self, whole: PlannedCase) -> None:
        study, facts = self._builder.study, self._builder.facts
        with machine_lock(timed=False):
            built = self._builder.built(whole.case.stated)
            suite = Draft(study, facts, whole, new_session(), built, self._request.label)
            list_benchmarks(suite)
        self._suites[whole.case.name], basis = suite, str(whole.basis)
        if suite.listed and (not suite.failure or suite.failure["status"] == "skipped"):
            names = list(suite.listed.names)
            store_listing(study.results, Listing(basis=basis, uses=suite.uses, names=names))
        else:
            forget_listing(study.results, basis, Versions(study.root, facts.software))

    def draft(self, case: PlannedCase, session: str) -> Draft:
        suite = self._suites[_suite_of(case)]
        if suite.failure:
            return replace(suite, session=session)
        if BENCHMARK_AXIS not in case.case.stated:
            raise MachineFault(
                f"{case.workload} on {case.target}: something changed while the suite was listed, "
                "so no result was stored; run it again"
            )
        return draft_in(suite, case, session)


def _suite_of(planned: PlannedCase) -> str:
    return planned.case.name_without(BENCHMARK_AXIS)
