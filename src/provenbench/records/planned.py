"""Finds the current record, if any, of each case of today's config."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace

from provenbench.environments.lockfile import environments_of
from provenbench.files.digests import digest
from provenbench.model.errors import warn_once
from provenbench.model.facts import Conditions
from provenbench.model.suites import BENCHMARK_AXIS
from provenbench.provenance import key
from provenbench.provenance.locked_versions import packages_text
from provenbench.provenance.probe import Probe
from provenbench.provenance.versions import Versions, belongs_to_machine
from provenbench.records.listings import Listing, current_listing
from provenbench.records.record import FAILURES, Record, age_order
from provenbench.records.store import Exclusion, Store, exclusions
from provenbench.records.tuned import as_text, read_tuned
from provenbench.study.cases import Case
from provenbench.study.loading import Study, StudyWorkload

_MOST_CHANGES = 8


@dataclass(frozen=True)
class PlannedCase:
    """A case on a target, with its current record if it has one."""

    target: str
    workload: str
    case: Case
    shared: Conditions | None = None
    """The case's conditions without its axes. None until a probe has found the target's device."""
    basis: str | None = None
    record: Record | None = None
    withdrawn: Exclusion | None = None
    """The exclusion of the case's newest record. No older record becomes current in its place."""
    tuned: dict[str, object] = field(default_factory=dict)

    @property
    def is_settled(self) -> bool:
        """Whether a sweep can skip the case: its record has known inputs and no passing failure."""
        about = self.record.about if self.record else {}
        return bool(self.record) and not about.get("transient") and not about.get("inputs_unknown")

    @property
    def why_unmeasured(self) -> str:
        if self.record and self.record.about.get("inputs_unknown"):
            why = self.record.about["unobserved"][0]
            return f"its inputs are not known, since {why}; list them under `files`"
        if self.record and not self.is_settled:
            why = self.record.reason or min(
                self.record.about.get("unread", {}).values(), default=""
            )
            return f"the cause of its last failure may have passed: {why}"
        note = self.withdrawn
        return f"its result {note.id} was excluded: {note.reason}" if note else "not measured yet"

    @property
    def conditions(self) -> Conditions:
        return {**(self.shared or {}), "case": self.case.identity}

    def for_benchmarks(self, names: Iterable[str]) -> list["PlannedCase"]:
        """Return the cases of some benchmarks of the suite that this case runs."""
        shared, cases = digest(self.shared), map(self.case.with_benchmark, names)
        return [replace(self, case=c, basis=digest([shared, c.identity])) for c in cases]

    def under(self, conditions: Conditions) -> "PlannedCase":
        """Return the case with further or changed conditions, and so with another basis."""
        shared = (self.shared or {}) | conditions
        basis = digest([digest(shared), self.case.identity])
        return replace(self, shared=shared, basis=basis, record=None)


def planned_cases(
    study: Study, target: str, workload: StudyWorkload, probe: Probe, *, finds_records: bool = True
) -> list[PlannedCase]:
    facts = probe.facts
    if facts is None:
        return [PlannedCase(target, workload.name, case) for case in workload.cases]
    store = Store(study.results)
    paths = store.by_basis(target, workload.name) if finds_records else {}
    shared = key.target_conditions(study, target, facts) | key.workload_conditions(study, workload)
    shared_digest = digest(shared)
    versions = Versions(study.root, facts.software)
    planned, withdrawn = [], exclusions(study.results)
    tuned = read_tuned(study.results, target, workload.name)

    cases = workload.cases
    if workload.entry.suite and finds_records:
        bases = (digest([shared_digest, case.identity]) for case in cases)
        cases = _benchmarks(workload, [current_listing(study.results, b, versions) for b in bases])
    for case in cases:
        parameters = tuned.parameters(shared, case.identity)
        conditions = shared | {"tuned": as_text(parameters)} if parameters else shared
        basis = digest([digest(conditions) if parameters else shared_digest, case.identity])
        candidates = store.by_age(paths.get(basis[:16], []), reverse=True)
        current = (r for r in candidates if r.basis == basis and versions.are_current(r.uses))
        newest = next(current, None)
        note = withdrawn.get(newest.id) if newest else None
        record = None if note else newest
        planned.append(
            PlannedCase(target, workload.name, case, conditions, basis, record, note, parameters)
        )
    return planned


def _benchmarks(workload: StudyWorkload, listings: Sequence[Listing | None]) -> list[Case]:
    """Put the benchmarks of each listed suite in the place of its case."""
    cases = []
    for case, listing in zip(workload.cases, listings, strict=True):
        names = filter(workload.selects, listing.names if listing else ())
        cases += list(map(case.with_benchmark, names)) or [case]
    listed = {name: None for listing in listings if listing for name in listing.names}
    has_results = any(map(workload.selects, listed))  # without any, the rows name the pattern
    if all(listings) and has_results and (why := workload.why_unmatched(listed)):
        warn_once(f"warning: {workload.name}: {why}")
    return cases


def add_machine_uses(study: Study, target: str, probe: Probe) -> None:
    """Add the versions of this machine's files to a probe: a login node may not see them."""
    if facts := probe.facts:
        store, workloads = Store(study.results), study.workloads_on(target)
        records = (record for w in workloads for record in store.for_workload(target, w.name))
        uses = {use for record in records for use in record.uses if belongs_to_machine(use)}
        facts.software |= Versions(study.root, facts.software).read(uses)


def last_records(study: Study, cases: list[PlannedCase]) -> list[Record | None]:
    """Return each case's newest record, current or not. All share a workload and target."""
    records = Store(study.results).for_workload(cases[0].target, cases[0].workload) if cases else []
    swept = sorted((record for record in records if record.is_swept), key=age_order)
    last = {digest(record.conditions.get("case")): record for record in swept}
    # A suite that must be listed again is stood for by a benchmark's record, a failed one if any.
    if cases and study.workloads[cases[0].workload].entry.suite:
        for record in sorted(last.values(), key=lambda r: (r.status in FAILURES, age_order(r))):
            last[digest({a: v for a, v in record.identity.items() if a != BENCHMARK_AXIS})] = record
    return [last.get(digest(planned.case.identity)) for planned in cases]


def reasons_to_measure(study: Study, pending: list[PlannedCase], probe: Probe) -> list[str]:
    """Say what has changed since each case was last measured. All share a workload and target."""
    if not pending or probe.facts is None:
        return ["not measured yet"] * len(pending)
    reasons, versions = [], Versions(study.root, probe.facts.software)
    pinned = environments_of(study)[pending[0].target]
    packages = packages_text(pinned.packages) if pinned else None
    for planned, record in zip(pending, last_records(study, pending), strict=True):
        changes = []
        if record:
            uses = versions.updated(record.uses)
            then, now = record.conditions | record.uses, planned.conditions | uses
            now["case"] = then.get("case")  # a benchmark's record may stand for its whole suite
            changes = key.differences(then, now, (record.provenance.get("packages"), packages))
        if len(changes) > _MOST_CHANGES:
            changes[_MOST_CHANGES:] = [f"and {len(changes) - _MOST_CHANGES} more"]
        reasons.append("; ".join(changes) or planned.why_unmeasured)
    return reasons
