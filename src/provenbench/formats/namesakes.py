"""Keeps apart, or names, the results of one file that would share an identity."""

import collections
from collections.abc import Iterator, Sequence
from dataclasses import replace

from provenbench.formats.result import ImportedResult, Remark
from provenbench.records.identity import key_of_values
from provenbench.records.record import Record


def for_one_workload(results: list[ImportedResult]) -> list[ImportedResult]:
    """Put the workloads' names into the cases, if only those names tell some results apart."""
    workloads = collections.defaultdict(set)
    for result in results:
        case = result.system, result.case, key_of_values(result.axes), result.metric, result.unit
        workloads[case].add(result.workload)
    if all(len(names) == 1 for names in workloads.values()):
        return results
    return [replace(r, case=",".join(filter(None, (r.workload, r.case)))) for r in results]


def namesakes_in(records: Sequence[Record]) -> Iterator[Remark]:
    """Name each case that has several results, which no date or label tells apart."""
    ids = collections.defaultdict(list)
    for record in records:
        name = " ".join(filter(None, (record.workload, record.case)))
        case = key_of_values(record.values), *record.metrics
        ids[name, record.target, case, record.date, record.label].append(record.id)
    for (name, target, *_), own in ids.items():
        shared = f"warning: {len(own)} results on {target} have the same name, `{name[:200]}`"
        if len(set(own)) > 1:
            yield Remark(f"{shared}. `compare` cannot pair them; give each a name of its own")
        elif len(own) > 1:
            yield Remark(f"{shared}, and the same figures, so they are stored as one")
