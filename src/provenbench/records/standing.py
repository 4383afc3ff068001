"""Where each case of today's config stands: its basis, and its current record if it has one."""

from dataclasses import dataclass

from provenbench.digests import digest
from provenbench.provenance import key
from provenbench.provenance.probe import Probe
from provenbench.records.record import Record
from provenbench.records.store import Store
from provenbench.study.cases import Case
from provenbench.study.loading import Study, StudyWorkload
from provenbench.worker.uses import version_now


@dataclass(frozen=True)
class Standing:
    target: str
    workload: str
    case: Case
    shared: key.Conditions | None
    """The conditions but for the case. None until the target's device has been seen."""
    basis: str | None
    record: Record | None

    @property
    def conditions(self) -> key.Conditions:
        return {**(self.shared or {}), "case": self.case.identity}


def standings(study: Study, target: str, workload: StudyWorkload, probe: Probe) -> list[Standing]:
    facts = probe.facts
    if facts is None:
        return [Standing(target, workload.name, case, None, None, None) for case in workload.cases]
    store = Store(study.results)
    paths = store.by_basis(target, workload.name)
    shared = key.target_conditions(study, target, facts) | key.workload_conditions(study, workload)
    shared_digest = digest(shared)
    versions: dict[str, str | None] = {}

    def holds(record: Record) -> bool:
        for use in record.uses.keys() - versions.keys():
            versions[use] = version_now(use, study.root, facts.software)
        return record.uses.items() <= versions.items()

    found = []
    for case in workload.cases:
        basis = digest([shared_digest, case.identity])
        candidates = store.read(paths.get(basis[:16], []))
        current = [record for record in candidates if record.basis == basis and holds(record)]
        newest = max(current, key=lambda record: record.date, default=None)
        found.append(Standing(target, workload.name, case, shared, basis, newest))
    return found


def reasons_to_measure(study: Study, pending: list[Standing], probe: Probe) -> list[str]:
    """For cases of one workload on one target: what has changed since each was last measured."""
    if not pending or probe.facts is None:
        return ["not measured yet"] * len(pending)
    records = Store(study.results).of(pending[0].target, pending[0].workload)
    last = {
        digest(record.conditions.get("case")): record
        for record in sorted(records, key=lambda record: record.date)
    }
    reasons = []
    for standing in pending:
        changes = []
        if record := last.get(digest(standing.case.identity)):
            uses = {use: version_now(use, study.root, probe.facts.software) for use in record.uses}
            changes = key.differences(record.conditions | record.uses, standing.conditions | uses)
        reasons.append("; ".join(changes) or "not measured yet")
    return reasons
