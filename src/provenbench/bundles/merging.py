"""Joins bundles into a study. Merging one again changes nothing."""

import contextlib
from collections.abc import Iterator, Sequence
from pathlib import Path

from provenbench.analysis.points import grouped
from provenbench.bundles.reproducing import require_inputs
from provenbench.bundles.unpacking import unpack_study, whole_or_nothing
from provenbench.bundles.verifying import Bundle, verified
from provenbench.records import exclusions, merged
from provenbench.records.evidence import Entry, stores_of
from provenbench.records.machine_names import device_name
from provenbench.records.record import Record, age_order
from provenbench.records.stack import HARDWARE, stack_of
from provenbench.records.store import Store
from provenbench.study.loading import Study
from provenbench.study.overrides import StudyFolder


def merge_bundles(folder: StudyFolder, paths: Sequence[Path]) -> list[str]:
    """Verify every bundle, then store their records. Return a line about each target."""
    with contextlib.ExitStack() as stack:
        bundles = [stack.enter_context(verified(path)) for path in paths]
        if not folder.has_config:
            with whole_or_nothing(folder.root) as stage:
                unpack_study(bundles[0], stage)
            require_inputs(bundles[0], folder.root)
        study = folder.load()
        stack.enter_context(study.results.locked())
        done = [pair for bundle in bundles for pair in _merge(study, bundle)]
        return [line + _outcome(study, origin) for line, origin in done]  # by their final names


def _merge(study: Study, bundle: Bundle) -> Iterator[tuple[str, merged.Origin | None]]:
    for target, entries in grouped(bundle.evidence.entries, lambda entry: entry.target).items():
        origins, stores = merged.origins(study), list(stores_of(study).values())
        known = set().union(*(store.ids() for store in stores))
        new = {e.record.id: e.record for e in entries if e.record.id not in known}
        if not new:
            yield f"{bundle.bag.path}: {target}: nothing new", None
            continue
        newest = max((entry.record for entry in entries), key=age_order)
        origin = None
        if not _continues(stores[0], entries, newest):
            earlier = (
                o for o in origins.values() if _continues(o.store(study.results), entries, newest)
            )
            number = 1 + max((o.number for o in origins.values()), default=0)
            device, stem = device_name(newest), bundle.bag.path.stem
            origin = next(
                earlier, merged.Origin(number=number, target=target, device=device, bundle=stem)
            )
            if (newest.date or "") >= origin.date:
                origin.current = [e.record.id for e in entries if e.evidence == "current"]
                origin.date, origin.price = newest.date or "", bundle.index.prices.get(target)
            origin.save(study.results)
        for note in bundle.index.exclusions:
            if note.id in new:
                exclusions.exclude(study.results, note)
        for record in new.values():
            (origin.store(study.results) if origin else stores[0]).add(record)
        yield f"{bundle.bag.path}: {target}: {len(new)} new records", origin


def _continues(store: Store, entries: list[Entry], newest: Record) -> bool:
    """Tell whether a store has earlier records of this very target, which its name cannot."""
    shared = store.ids() & {entry.record.id for entry in entries}
    known = (stack_of(e.record.conditions, HARDWARE) for e in entries if e.record.id in shared)
    return stack_of(newest.conditions, HARDWARE) in known


def _outcome(study: Study, origin: merged.Origin | None) -> str:
    if origin is None:
        return ""
    name = next(n for n, other in merged.origins(study).items() if other.number == origin.number)
    found = list(merged.matches(study, origin))
    changes = dict.fromkeys(change for match in found for change in match.changes)
    said = f", {sum(bool(match.case) for match in found)} of them current, as the target `{name}`"
    return f"{said}. Historical here, since {'; '.join(list(changes)[:5])}" if changes else said
