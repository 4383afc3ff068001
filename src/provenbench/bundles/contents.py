"""Tells the publisher what a bundle holds, and what was left out of it."""

from collections.abc import Collection, Iterator

from provenbench.analysis.points import grouped
from provenbench.bundles.published_study import PublishedStudy
from provenbench.model.numerals import counted
from provenbench.records.evidence import Evidence

_MOST_PACKED, _MOST_LEFT_OUT = 500, 50
"""How many files are named in one list. The bundle's manifest names all that it holds."""


def contents_lines(published: PublishedStudy, evidence: Evidence, *, logs: bool) -> Iterator[str]:
    gathered = published.gathered
    failed = sum(bool(entry.record.log) for entry in evidence.entries)
    records = counted(len(evidence.entries), "record")
    yield f"Packed {records}, the tables, the report, the figures, and:"
    packed = {gathered.labels.get(name, name) for name in published.files}
    yield from _listed(packed, _MOST_PACKED)
    if logs:
        yield f"  {counted(failed, 'log')} of failed cases, scrubbed of known secrets"
    if published.rewritten:
        yield "Written with `~` for the home folder, so a reader will not find the paths in them:"
        yield from _listed({gathered.labels.get(n, n) for n in published.rewritten}, _MOST_LEFT_OUT)

    yield "Left out:"
    spare = (f for f in gathered.left_out.values() if not f.is_needed and f.label not in packed)
    for why, files in grouped(spare, lambda file: file.why).items():
        yield from _listed({f"{file.label} ({why})" for file in files}, _MOST_LEFT_OUT)
    yield "  the study's other files (nothing used them)"
    yield "  the values of the shell's variables, and the config's comments"
    if failed and not logs:
        yield f"  {counted(failed, 'log')} of failed cases (`--logs` adds logs)"

    needed = {f"{file.label} ({file.why})" for file in gathered.left_out.values() if file.is_needed}
    needed |= {f"{place} (a credential)" for place in published.redacted}
    if needed:
        yield "Left out, but needed to reproduce the results:"
        yield from _listed(needed, _MOST_PACKED)


def _listed(lines: Collection[str], most: int) -> Iterator[str]:
    yield from (f"  {line}" for line in sorted(lines)[:most])
    if len(lines) > most:
        yield f"  and {len(lines) - most:,} more"
