"""Joins bundles into a study. Merging one again changes nothing."""

import contextlib
from collections.abc import Iterator, Sequence
from pathlib import Path

from provenbench.analysis.points import grouped
from provenbench.bundles.equivalents import (
    Equivalents,
    equivalents_in,
    equivalents_of_unpacked,
    needed_by,
)
from provenbench.bundles.reproducing import require_inputs
from provenbench.bundles.unpacking import unpack_study, whole_or_nothing
from provenbench.bundles.verifying import Bundle, verified
from provenbench.files.disk import write_whole
from provenbench.records import exclusions, merged
from provenbench.records.evidence import Entry, stores_of
from provenbench.records.machine_names import device_name
from provenbench.records.record import Record, age_order
from provenbench.records.stack import HARDWARE, stack_of
from provenbench.study.loading import Study
from provenbench.study.overrides import StudyFolder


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
        return (
            [f"Made a study of {paths[0]}, whose code runs confined.", *lines] if is_new else lines
        )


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
        origin = next((o for o in origins.values() if _continues(o, study, entries, newest)), None)
        if new and not origin and not _shares_hardware(stores[0].ids(), entries, newest):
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
                exclusions.exclude(results, note)
        store = origin.store(results) if origin else stores[0]
        for record in new.values():
            _restore_on_error(store.path(record), undo)
            store.add(record)
        yield f"{bundle.bag.path}: {target}: {len(new)} new records", origin


def _restore_on_error(path: Path, undo: contextlib.ExitStack) -> None:
    """Arrange for a file that is about to be written to be as it was after an error."""
    if path.exists():  # by then the new records are gone, so that a full disk has room for it
        undo.callback(write_whole, path, path.read_text("utf-8"))
    else:
        undo.callback(path.unlink, missing_ok=True)


def _continues(origin: merged.Origin, study: Study, entries: list[Entry], newest: Record) -> bool:
    """Tell whether records are of a merged target, also of one whose merging was cut short."""
    ids = origin.store(study.results).ids() | set(origin.current)
    return _shares_hardware(ids, entries, newest)


def _shares_hardware(ids: set[str], entries: list[Entry], newest: Record) -> bool:
    """Tell whether some ids are of earlier records of this very target, which its name cannot."""
    known = (stack_of(e.record.conditions, HARDWARE) for e in entries if e.record.id in ids)
    return stack_of(newest.conditions, HARDWARE) in known


def _outcome(study: Study, origin: merged.Origin | None) -> str:
    if origin is None:
        return ""
    name = next(n for n, other in merged.origins(study).items() if other.number == origin.number)
    found = list(merged.matches(study, origin))
    changes = dict.fromkeys(change for match in found for change in match.changes)
    said = f", {sum(bool(match.case) for match in found)} of them current, as the target `{name}`"
    return f"{said}. Historical here, since {'; '.join(list(changes)[:5])}" if changes else said
