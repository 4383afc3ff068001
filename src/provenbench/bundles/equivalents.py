"""Finds what the values in a bundle's records stand for in the study that merges it.

A published record has its command without credentials, and a digest of only the packed part of a
source. The same study, published from here, would have the same values.
"""

import contextlib
import tempfile
from collections.abc import Iterable
from pathlib import Path

from provenbench.bundles.published_study import Forms, PublishedStudy
from provenbench.bundles.verifying import Bundle
from provenbench.files.digests import digest
from provenbench.model.errors import Problem
from provenbench.model.withheld import is_withheld
from provenbench.provenance.versions import belongs_to_study, version_now
from provenbench.records.merged import equivalence_key
from provenbench.records.record import Record
from provenbench.study import revisions
from provenbench.study.loading import Study

Equivalents = dict[str, tuple[str, str]]
"""As in `records.merged.Origin`."""


def equivalents_in(study: Study, bundle: Bundle) -> Equivalents:
    """Map the published form of each of a study's conditions, cases and uses to its local form."""
    found = {}
    # A study that cannot be published, say for want of a lock, still matches unchanged values.
    with tempfile.TemporaryDirectory() as scratch, contextlib.suppress(Problem):
        published = PublishedStudy(study, bundle.evidence, Path(scratch), commits=False)
        redactor = published.redactor
        named = (use for use in published.gathered.declared if use.startswith("commit:"))
        renamed = [use for use in named if redactor.name(use) != use]
        commits = {use: Forms(*[version_now(use, study.root, {})] * 2) for use in renamed}
        for workload in study.workloads.values():
            forms = [*(published.conditions[workload.name] | published.uses | commits).items()]
            forms += [
                ("case", Forms(c.identity, published.axes(c.identity))) for c in workload.cases
            ]
            for name, (local, shown) in forms:
                if shown is not None and (redactor.name(name), shown) != (name, local):
                    key = equivalence_key(workload.name, redactor.name(name), shown)
                    found[key] = name, digest(local)
    return found


def equivalents_of_unpacked(study: Study, bundle: Bundle) -> Equivalents:
    """Map the digests of a bundle's sources and folders to those of their unpacked copies."""
    current = (entry.record for entry in bundle.evidence.entries if entry.evidence == "current")
    given = {(record.workload, *use) for record in current for use in record.uses.items()}
    local = {
        use: digest(version_now(use, study.root, {}))
        for use in {use for _, use, _ in given}
        if belongs_to_study(use) and _is_packed_whole(use, bundle)
    }
    return {
        equivalence_key(workload, use, version): (use, local[use])
        for workload, use, version in given
        if use in local and version and not is_withheld(version)
    }


def _is_packed_whole(use: str, bundle: Bundle) -> bool:
    """Tell whether a use is of a folder or a source of which the bundle holds all that is used."""
    kind, _, name = use.partition(":")
    homes = ("" if name == "." else f"{name}/", f"{revisions.frozen_name(name, None)}/")
    is_folder = kind == "source" or (
        kind == "file" and bool(bundle.bag.under(f"data/study/{name}/"))
    )
    return is_folder and not any(f"{left}/".startswith(homes) for left in bundle.index.withheld)


def needed_by(records: Iterable[Record], equivalents: Equivalents) -> Equivalents:
    """Pick the equivalents of the values that some records hold."""
    keys = {
        equivalence_key(record.workload, name, value)
        for record in records
        for name, value in (record.conditions | record.uses).items()
    }
    return {key: equivalents[key] for key in sorted(keys & equivalents.keys())}
