"""Merges bundles into a study. Merging the same bundle again changes nothing."""

import contextlib
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from provenbench.analysis.points import grouped
from provenbench.bundles.published_study import Forms, PublishedStudy
from provenbench.bundles.reproducing import require_inputs, unpack_study, whole_or_nothing
from provenbench.bundles.verifying import Bundle, verified
from provenbench.files.digests import digest
from provenbench.files.disk import write_whole
from provenbench.model.errors import Problem
from provenbench.provenance.variables import is_withheld
from provenbench.provenance.versions import belongs_to_study, version_now
from provenbench.records import merged
from provenbench.records.evidence import Entry, stores_of
from provenbench.records.merged import device_name, equivalence_key
from provenbench.records.record import HARDWARE, Record, age_order
from provenbench.records.store import exclude
from provenbench.study import revisions
from provenbench.study.loading import Study
from provenbench.study.request import StudyFolder

Equivalents = dict[str, tuple[str, str]]
"""Maps a published value's key to its local name and digest. See `records.merged.Origin`."""


def merge_bundles(folder: StudyFolder, paths: Sequence[Path]) -> list[str]:
    """Verify every bundle, and store all their records or none. Return a line for each target."""
    with contextlib.ExitStack() as stack:
        bundles = [stack.enter_context(verified(path)) for path in paths]
        if is_new := not folder.has_config:
            with whole_or_nothing(folder.root) as stage:
                unpack_study(bundles[0], stage)
            require_inputs(bundles[0], folder.root)
        study = folder.load()
        stack.enter_context(study.results.locked())
        known = equivalents_of_unpacked(study, bundles[0]) if is_new else {}
        with contextlib.ExitStack() as undo:
            done = [pair for bundle in bundles for pair in _merge(study, bundle, known, undo)]
            undo.pop_all()
        lines = [line + _outcome(study, origin) for line, origin in done]  # by their final names
        heading = [f"Made a study of {paths[0]}, whose code runs confined."] if is_new else []
        return heading + lines


def _merge(
    study: Study, bundle: Bundle, known: Equivalents, undo: contextlib.ExitStack
) -> Iterator[tuple[str, merged.Origin | None]]:
    results = study.results
    for earlier in merged.origins(study).values():
        known = earlier.equivalents | known
    known = known | equivalents_in(study, bundle)
    for target, entries in grouped(bundle.evidence.entries, lambda entry: entry.target).items():
        origins, stores = merged.origins(study), list(stores_of(study).values())
        stored = set().union(*(store.ids() for store in stores))
        new = {e.record.id: e.record for e in entries if e.record.id not in stored}
        newest = max((entry.record for entry in entries), key=age_order)
        ids = _ids_on_same_hardware(entries, newest)
        # `current` also identifies a target whose earlier merge was cut short.
        continued = (o for o in origins.values() if ids & {*o.store(results).ids(), *o.current})
        origin = next(continued, None)
        if new and not origin and ids.isdisjoint(stores[0].ids()):
            number = 1 + max((o.number for o in origins.values()), default=0)
            device, stem = device_name(newest), bundle.bag.path.stem
            origin = merged.Origin(number=number, target=target, device=device, bundle=stem)
        if origin and (newest.date or "") >= origin.date:
            if new:
                origin.current = [e.record.id for e in entries if e.evidence == "current"]
                origin.date, origin.price = newest.date or "", bundle.index.prices.get(target)
            origin.equivalents |= needed_by([entry.record for entry in entries], known)
            _restore_on_error(origin.path(results), undo)
            origin.save(results)
        if not new:
            yield f"{bundle.bag.path}: {target}: nothing new", None
            continue
        for note in bundle.index.exclusions:
            if note.id in new:
                _restore_on_error(results.exclusions / f"{note.id}.json", undo)
                exclude(results, note)
        store = origin.store(results) if origin else stores[0]
        for record in new.values():
            _restore_on_error(store.path(record), undo)
            store.add(record)
        yield f"{bundle.bag.path}: {target}: {len(new)} new records", origin


def _restore_on_error(path: Path, undo: contextlib.ExitStack) -> None:
    """Register an undo step that puts a file back as it is now, before it is written."""
    if path.exists():  # the new records are removed first, so this also works on a full disk
        undo.callback(write_whole, path, path.read_text("utf-8"))
    else:
        undo.callback(path.unlink, missing_ok=True)


def _ids_on_same_hardware(entries: list[Entry], newest: Record) -> set[str]:
    """Return the ids by which a target's hardware is recognised, since names can collide."""
    hardware = newest.stack(HARDWARE)
    return {e.record.id for e in entries if e.record.stack(HARDWARE) == hardware}


def _outcome(study: Study, origin: merged.Origin | None) -> str:
    """Describe how many of a merged target's records are current, and why the others are not."""
    if origin is None:
        return ""
    name = next(n for n, known in merged.origins(study).items() if known.number == origin.number)
    matches = list(merged.matches(study, origin))
    changes = dict.fromkeys(change for match in matches for change in match.changes)
    text = f", {sum(bool(match.case) for match in matches)} of them current, as the target `{name}`"
    return f"{text}. Historical here, since {'; '.join(list(changes)[:5])}" if changes else text


def equivalents_in(study: Study, bundle: Bundle) -> Equivalents:
    """Map the published form of each of a study's conditions, cases and uses to its local form.

    A published record has its command without credentials, and a digest of only the packed part of
    a source. It is current here if publishing this study would give the same values.
    """
    equivalents = {}
    # A study that cannot be published, say for want of a lock, still matches unchanged values.
    with tempfile.TemporaryDirectory() as scratch, contextlib.suppress(Problem):
        published = PublishedStudy(study, bundle.evidence, Path(scratch), commits=False)
        redactor = published.redactor
        named = (use for use in published.gathered.declared if use.startswith("commit:"))
        renamed = [use for use in named if redactor.name(use) != use]
        commits = {use: Forms(*[version_now(use, study.root, {})] * 2) for use in renamed}
        for workload in study.workloads.values():
            forms = [*(published.conditions[workload.name] | published.uses | commits).items()]
            identities = (case.identity for case in workload.cases)
            forms += [("case", Forms(axes, published.axes(axes))) for axes in identities]
            for name, (local, shown) in forms:
                if shown is not None and (redactor.name(name), shown) != (name, local):
                    key = equivalence_key(workload.name, redactor.name(name), shown)
                    equivalents[key] = name, digest(local)
    return equivalents


def equivalents_of_unpacked(study: Study, bundle: Bundle) -> Equivalents:
    """Map the digests of a bundle's sources and folders to those of their unpacked copies."""
    current = (entry.record for entry in bundle.evidence.entries if entry.evidence == "current")
    given = {(record.workload, *use) for record in current for use in record.uses.items()}
    whole = {use for _, use, _ in given if belongs_to_study(use) and _is_packed_whole(use, bundle)}
    local = {use: digest(version_now(use, study.root, {})) for use in whole}
    return {
        equivalence_key(workload, use, version): (use, local[use])
        for workload, use, version in given
        if use in local and version and not is_withheld(version)
    }


def _is_packed_whole(use: str, bundle: Bundle) -> bool:
    """Tell whether a use names a folder or source, and the bundle has all its needed files."""
    kind, _, name = use.partition(":")
    prefixes = ("" if name == "." else f"{name}/", f"{revisions.frozen_name(name, None)}/")
    is_folder = kind == "source" or (kind == "file" and bundle.bag.under(f"data/study/{name}/"))
    lacks_files = any(f"{file}/".startswith(prefixes) for file in bundle.index.withheld)
    return bool(is_folder) and not lacks_files


def needed_by(records: Iterable[Record], equivalents: Equivalents) -> Equivalents:
    """Return only the equivalents of values that occur in these records."""
    values = ((r.workload, *item) for r in records for item in (r.conditions | r.uses).items())
    keys = {equivalence_key(*value) for value in values}
    return {key: equivalents[key] for key in sorted(keys & equivalents.keys())}
