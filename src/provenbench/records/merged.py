"""Targets that were merged from other machines' bundles. Each has a separate store of records."""

import collections
import itertools
import re
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path
from typing import Literal, NamedTuple

from pydantic import Field

from provenbench.files.digests import digest
from provenbench.files.disk import write_whole
from provenbench.files.layout import Results
from provenbench.files.versioned import Stored, parse
from provenbench.model.suites import BENCHMARK_AXIS
from provenbench.provenance import key
from provenbench.provenance.probe import stored_probe
from provenbench.provenance.versions import belongs_to_study, version_now
from provenbench.records.record import Record
from provenbench.records.store import Store
from provenbench.study.cases import Case
from provenbench.study.loading import Study


class Origin(Stored):
    """A merged target, as stored in `results/merged/NUMBER/target.json`."""

    format: Literal[1] = 1
    number: int
    """Counts from 1, in the order of merging."""
    target: str
    """The target's name in the study that it came from."""
    current: list[str] = Field(default_factory=list)
    """The records that were current on its machine."""
    date: str = ""
    """The date of its newest record."""
    price: float | None = None
    device: str | None = None
    """None in a file of release 0.2, whose target keeps its numbered name."""
    bundle: str = ""
    """The stem of the file that it first came from."""
    equivalents: dict[str, tuple[str, str]] = Field(default_factory=dict)
    """Maps the `equivalence_key` of each published condition or use to its name in this study,
    and to the digest of its value here at the time of merging."""

    def local_form(self, workload: str, name: str, value: object) -> tuple[str, str]:
        """Return the name that a record's condition or use has here, and its value's digest."""
        return self.equivalents.get(equivalence_key(workload, name, value), (name, digest(value)))

    def store(self, results: Results) -> Store:
        return Store(results, results.merged / str(self.number) / "records")

    def path(self, results: Results) -> Path:
        return results.merged / str(self.number) / "target.json"

    def save(self, results: Results) -> None:
        write_whole(self.path(results), self.model_dump_json())


class MergedMachine(NamedTuple):
    device: str
    target: str
    bundle: str
    number: int


def equivalence_key(workload: str, name: str, value: object) -> str:
    return digest([workload, name, value])[:16]


def origins(study: Study) -> dict[str, Origin]:
    """Return the merged targets by name. Those that share a name take their devices' names."""
    numbered = _numbered(study)
    shared = {origin.target for name, origin in numbered.items() if name != origin.target}
    machines = [
        MergedMachine(origin.device, origin.target, origin.bundle, origin.number)
        for origin in numbered.values()
        if origin.device and origin.target in shared
    ]
    names = machine_names(machines, {*study.config.targets, *numbered})
    return {names.get(origin.number, name): origin for name, origin in numbered.items()}


def local_targets(study: Study) -> list[str]:
    """Return the config's targets, less those that only other machines have measured."""
    merged = _numbered(study)
    return [name for name in study.config.targets if name not in merged]


def _numbered(study: Study) -> dict[str, Origin]:
    """Name the merged targets `gpu`, `gpu-2` and so on. Those stored with no device keep these."""
    stored = [
        parse(Origin, path.read_bytes(), path.relative_to(study.root), "merge its bundle again")
        for path in study.results.merged.glob("*/target.json")
    ]
    if not stored:
        return {}
    taken = {name for name in study.config.targets if stored_probe(study, name).facts}
    taken |= Store(study.results).targets()
    named = {}
    for origin in sorted(stored, key=lambda origin: origin.number):
        numbered = (f"{origin.target}-{n}" for n in itertools.count(2))
        free = (n for n in numbered if n not in taken and n not in study.config.targets)
        name = next(free) if origin.target in taken else origin.target
        taken.add(name)
        named[name] = origin
    return named


def device_name(record: Record) -> str:
    """Name the device of a record's target, without its trade marks and frequency."""
    provenance = record.provenance
    if record.is_imported:
        return record.device or record.target
    device = provenance["device"]
    name = provenance["machine"]["cpu"]["model"]
    if device and device["type"] != "cpu":
        name = device["name"]
    return " ".join(re.sub(r"\((R|TM)\)|( CPU)? @ [\d.]+ ?GHz", "", name, flags=re.I).split())


def machine_names(machines: Collection[MergedMachine], taken: Collection[str]) -> Mapping[int, str]:
    """Name each machine by its device, adding its target, bundle or number as far as needed."""
    names: dict[int, str] = {}
    for form in ("", " ({target})", " ({bundle})", " ({target}, {bundle})", " ({number})"):
        tried = {m.number: m.device + form.format(**m._asdict()) for m in machines}
        counts = collections.Counter([*tried.values(), *taken])
        names = {number: name for number, name in tried.items() if counts[name] == 1} | names
    return names


def prices(study: Study) -> dict[str, float]:
    """Return each target's price. The config's price overrides a merged one."""
    brought = {name: origin.price for name, origin in origins(study).items() if origin.price}
    stated = study.config.targets.items()
    return brought | {name: target.price for name, target in stated if target.price}


class Match(NamedTuple):
    """A merged record, compared with today's config."""

    record: Record
    case: Case | None
    """Today's case, if the record is a measurement of it."""
    changes: list[str]
    """What differs from today's config, if `case` is None."""


def matches(study: Study, origin: Origin) -> Iterator[Match]:
    """Compare each record that was current on its machine with today's config."""
    today = {
        name: (key.workload_conditions(study, w), {digest(c.identity): c for c in w.cases})
        for name, w in study.workloads.items()
    }
    versions: dict[str, str | None] = {}
    current = set(origin.current)
    for record in origin.store(study.results).all():
        if record.id not in current:
            continue
        conditions, cases = today.get(record.workload, ({}, {}))
        identity = record.identity
        benchmark = identity.pop(BENCHMARK_AXIS, None) if "suite" in conditions else None
        case = cases.get(origin.local_form(record.workload, "case", identity)[1])
        if case and benchmark is not None:
            is_selected = study.workloads[record.workload].selects(str(benchmark))
            case = case.with_benchmark(str(benchmark)) if is_selected else None
        if case is None:
            yield Match(record, None, [f"the config has no such case of `{record.workload}`"])
            continue
        given = {n: v for n, v in record.conditions.items() if n in conditions or n[:5] == "file "}
        given |= {use: version for use, version in record.uses.items() if belongs_to_study(use)}
        then, now = {}, dict[str, object](conditions)
        for published, value in given.items():
            name, expected = origin.local_form(record.workload, published, value)
            if published in record.uses:
                if name not in versions:
                    versions[name] = version_now(name, study.root, {})
                now[name] = versions[name]
            then[name] = now.get(name) if digest(now.get(name)) == expected else value
        changes = key.differences(then, now)
        yield Match(record, None if changes else case, changes)
