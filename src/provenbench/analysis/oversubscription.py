"""Marks a result that lacked cores, if it was measured before its workload had `scaling`."""

from collections.abc import Mapping

from provenbench.model.axes import Value
from provenbench.model.parallelism import OVERSUBSCRIBED, Parallelism, usable_cores
from provenbench.model.placeholders import fill, names_in
from provenbench.records.evidence import Entry
from provenbench.study.scaling import count_in


def details_with_oversubscription(entry: Entry) -> Mapping[str, Value]:
    """Return a record's details, with the scaling axis counted as each rank's threads."""
    record, rule = entry.record, entry.scaling
    details = record.about.get("details", {})
    if not (rule and (machine := record.provenance.get("machine"))):
        return details
    stated_ranks = str(record.conditions.get("ranks") or 1)
    if OVERSUBSCRIBED in details or rule.axis in names_in(stated_ranks):
        return details
    ranks = int(fill(stated_ranks, record.axes))
    nodes = min(ranks, len(record.provenance.get("nodes", ())) or 1)
    threads = count_in(record.axes, rule.axis) or 1
    text = Parallelism(threads, usable_cores(machine), ranks, nodes).oversubscription
    return details | {OVERSUBSCRIBED: text} if text else details
