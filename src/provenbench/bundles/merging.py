"""Joins bundles into a study. Merging one again changes nothing."""

import collections
import contextlib
from collections.abc import Iterator, Sequence
from pathlib import Path

from provenbench.bundles.reproducing import require_inputs, unpack_study
from provenbench.bundles.verifying import Bundle, verified
from provenbench.files.layout import CONFIG
from provenbench.records import exclusions, merged
from provenbench.records.evidence import Entry
from provenbench.records.record import Record, age_order
from provenbench.records.store import Store
from provenbench.study.loading import Study, load_study
from provenbench.study.overrides import Overrides


def merge_bundles(root: Path, overrides: Overrides, paths: Sequence[Path]) -> list[str]:
    """Verify every bundle, then store their records. Return a line about each target."""
    with contextlib.ExitStack() as stack:
        bundles = [stack.enter_context(verified(path)) for path in paths]
        if not overrides and not (root / CONFIG).exists():
            unpack_study(bundles[0], root)
            require_inputs(bundles[0], root)
        study = load_study(root, overrides)
        stack.enter_context(study.results.locked())
        return [line for bundle in bundles for line in _merge(study, bundle)]


def _merge(study: Study, bundle: Bundle) -> Iterator[str]:
    by_target = collections.defaultdict(list)
    for entry in bundle.evidence.entries:
        by_target[entry.target].append(entry)
    for target, entries in by_target.items():
        origins = merged.origins(study)
        stores = [Store(study.results), *(o.store(study.results) for o in origins.values())]
        known = set().union(*(store.ids() for store in stores))
        new = {e.record.id: e.record for e in entries if e.record.id not in known}
        if not new:
            yield f"{bundle.bag.path}: {target}: nothing new"
            continue
        newest = max((entry.record for entry in entries), key=age_order)
        origin = None
        if not _continues(stores[0], entries, newest):
            earlier = (
                o for o in origins.values() if _continues(o.store(study.results), entries, newest)
            )
            number = 1 + max((o.number for o in origins.values()), default=0)
            origin = next(earlier, merged.Origin(number=number, target=target))
            if (newest.date or "") >= origin.date:
                origin.current = [e.record.id for e in entries if e.evidence == "current"]
                origin.date, origin.price = newest.date or "", bundle.index.prices.get(target)
            origin.save(study.results)
        for note in bundle.index.exclusions:
            if note.id in new:
                exclusions.exclude(study.results, note)
        for record in new.values():
            (origin.store(study.results) if origin else stores[0]).add(record)
        yield f"{bundle.bag.path}: {target}: {len(new)} new records{_outcome(study, origin)}"


def _continues(store: Store, entries: list[Entry], newest: Record) -> bool:
    """Whether a store holds this same target's earlier records. A name alone does not say."""
    shared = store.ids() & {entry.record.id for entry in entries}
    return any(e.record.id in shared and e.record.hardware == newest.hardware for e in entries)


def _outcome(study: Study, origin: merged.Origin | None) -> str:
    if origin is None:
        return ""
    name = next(n for n, other in merged.origins(study).items() if other.number == origin.number)
    found = list(merged.matches(study, origin))
    changes = dict.fromkeys(change for match in found for change in match.changes)
    said = f", {sum(bool(match.case) for match in found)} of them current, as the target `{name}`"
    return said + f". Historical here, since {'; '.join(list(changes)[:5])}" * bool(changes)
