"""The evidence class of every stored record, and which records are in today's tables."""

import collections
import fnmatch
import heapq
import itertools
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Literal

from provenbench import __version__
from provenbench.files.digests import digest, path_digest
from provenbench.files.layout import CONFIG, PUBLISHED
from provenbench.files.versioned import Stored
from provenbench.model.axes import Value
from provenbench.model.errors import MachineFault, warn_once
from provenbench.model.suites import BENCHMARK_AXIS
from provenbench.provenance.probe import stored_probe
from provenbench.records import merged
from provenbench.records.planned import planned_cases
from provenbench.records.record import (
    WITH_FIGURES,
    Record,
    age_order,
    case_keys,
    is_same_result,
    key_of_values,
)
from provenbench.records.store import Exclusion, Store, exclusions
from provenbench.study.cases import Case, case_name
from provenbench.study.config import Carried
from provenbench.study.loading import Study, StudyWorkload
from provenbench.study.scaling import CaseSeries, SeriesRule

CLASSES = ("current", "carried-forward", "historical", "excluded")


@dataclass(frozen=True)
class Entry:
    """A record, with its evidence class and its names in one study."""

    record: Record
    target: str
    """The target's name in this study. A merged target's records may hold a different name."""
    evidence: str
    spelling: dict[str, Value] = field(default_factory=dict)
    """The case's name and axes as today's config writes them, whose order may have changed."""
    withdrawn: str | None = None
    """The reason for its exclusion, if it is excluded."""
    scaling: SeriesRule | None = None
    """The rule of its series, if it is a current result of a scaling study."""

    @property
    def is_saved(self) -> bool:
        """Whether `time`, `bench` or `judge` saved the record, and nobody has excluded it."""
        return self.evidence == "historical" and "side" in self.record.about

    @property
    def workload(self) -> str:
        return self.record.workload

    @property
    def metrics(self) -> Collection[str]:
        return self.record.metrics

    @property
    def case(self) -> str:
        record = self.record
        if record.is_imported and not record.case:  # hyperfine's, which has only parameters
            return case_name(record.axes)
        return str(self.spelling.get("case", record.case))

    @property
    def axes(self) -> Mapping[str, Value]:
        """The values of its axes, in today's order."""
        if not self.spelling:
            return self.record.axes
        return _axes_in(self.spelling | self.record.axes | self.spelling)

    @property
    def place(self) -> tuple[str, ...]:
        """The target, workload and case: a key that all records of one case on one target share."""
        return _place(self, key_of_values(self.record.values))


def _place(entry: Entry, case: object) -> tuple[str, ...]:
    record = entry.record
    # An import has a separate record for each metric.
    metrics = map(record.quantity_name, record.metrics if record.is_imported else ())
    return entry.target, record.workload, repr(case), *metrics


def places_among(entries: Iterable[Entry]) -> Callable[[Entry], Hashable]:
    """Make a function like `Entry.place`, but equal before and after an axis was added."""
    key = case_keys(entry.record for entry in entries)
    return lambda entry: _place(entry, key(entry.record))


@dataclass(frozen=True)
class Gap:
    """A case of today's config that has no current record."""

    target: str
    workload: str
    spelling: dict[str, Value]
    metrics: list[str]
    status: str
    reason: str
    scaling: SeriesRule | None = None

    @property
    def case(self) -> str:
        return str(self.spelling["case"])

    @property
    def axes(self) -> Mapping[str, Value]:
        return _axes_in(self.spelling)


Line = Entry | Gap
"""What the tables list: a record, or a case that lacks one."""


@dataclass(frozen=True)
class Evidence:
    """The lines of today's tables, and every other stored record."""

    today: list[Line]
    others: list[Entry]

    @property
    def entries(self) -> list[Entry]:
        return [line for line in self.today if isinstance(line, Entry)] + self.others


def evidence_of(study: Study, *, everything: bool = True) -> Evidence:
    """Classify the stored records, without probing. `others` is empty unless `everything`."""
    origins, local = merged.origins(study), merged.local_targets(study)
    # A target of the config that only other machines have measured is listed under their names.
    names = [n for n in dict.fromkeys([*study.config.targets, *origins]) if n in {*local, *origins}]
    today = [line for name in names for line in target_lines(study, name, origins.get(name))]
    order = {name: index for index, name in enumerate(study.workloads)}
    today.sort(key=lambda line: order[line.workload])
    if not everything and not study.config.carry_forward:
        return Evidence(today, [])

    others = list(others_than(today, study))
    named = _carried(study.config.carry_forward, others)
    carried = {entry.record.id: entry for entry in named}
    today += [replace(entry, evidence="carried-forward") for entry in carried.values()]
    return Evidence(today, [e for e in others if everything and e.record.id not in carried])


def lines_of(study: Study, *, everything: bool = False) -> Iterator[Line]:
    """Yield today's lines, and with `everything` the other records, reading them one by one."""
    today = evidence_of(study, everything=False).today
    return itertools.chain(today, others_than(today, study) if everything else ())


def target_lines(study: Study, target: str, origin: merged.Origin | None) -> Iterator[Line]:
    """Yield a line for each of today's cases on a target. `origin` is set if it was merged."""
    # By workload and case. A suite's benchmarks are also listed under the case of the whole suite.
    brought: dict[tuple[str, str], dict[str, Entry]] = collections.defaultdict(dict)
    if origin:
        withdrawn = exclusions(study.results)
        for match in merged.matches(study, origin):
            if match.case and match.record.id not in withdrawn:
                entry = Entry(match.record, target, "current", _spelling(match.case))
                axis = BENCHMARK_AXIS if "suite" in match.record.conditions else None
                for name in (match.case.name, match.case.name_without(axis)):
                    brought[match.record.workload, name][match.case.name] = entry

    def brought_for(workload: StudyWorkload, case: Case) -> list[Entry]:
        return [entry for _, entry in sorted(brought.get((workload.name, case.name), {}).items())]

    def workload_lines(workload: StudyWorkload) -> Iterator[Line]:
        if target not in study.config.targets or target not in workload.targets:
            yield from (entry for case in workload.cases for entry in brought_for(workload, case))
            return
        probe = stored_probe(study, target)
        absent = probe.is_too_new or (probe.absent and study.config.targets[target].optional)
        for planned in planned_cases(study, target, workload, probe):
            spelling = _spelling(planned.case)
            if planned.record:
                yield Entry(planned.record, target, "current", spelling)
            elif entries := brought_for(workload, planned.case):
                yield from entries
            else:
                status = "skipped" if absent else "pending"
                reason = probe.problem or probe.absent or planned.why_unmeasured
                yield Gap(target, workload.name, spelling, list(workload.metrics), status, reason)

    for workload in study.workloads.values():
        yield from with_series(workload, _with_unprinted(workload, workload_lines(workload)))


def _with_unprinted(workload: StudyWorkload, lines: Iterable[Line]) -> Iterator[Line]:
    """Add a line for each metric that a command did not give, although it gave others.

    A metric that no case prints has a mistaken pattern, and is `wrong`.
    """
    if len(workload.metrics) < 2:
        yield from lines
        return
    lines = list(lines)
    passed = [x for x in lines if isinstance(x, Entry) and x.record.status in WITH_FIGURES]
    printed = {metric for entry in passed for metric in entry.metrics}
    for line in lines:
        yield line
        if not isinstance(line, Entry):
            continue
        for name in workload.metrics:
            if name not in line.metrics:
                status, where = ("skipped", "this") if name in printed else ("wrong", "any")
                pattern = workload.metrics[name].pattern
                reason = f"the metric's pattern `{pattern}` does not match in {where} case"
                if unread := line.record.about.get("unread", {}).get(name):
                    status, reason = "skipped", unread
                yield Gap(line.target, workload.name, line.spelling, [name], status, reason)


def with_series(workload: StudyWorkload, lines: Iterable[Line]) -> Iterable[Line]:
    """Give each line of a scaling study the rule of its series, as today's config defines it."""
    if not workload.entry.scaling:
        return lines
    series = CaseSeries(workload.entry.scaling, [case.axes for case in workload.cases])
    return (replace(line, scaling=series.rule_for(line.axes)) for line in lines)


def marked(name: str, evidence: str) -> str:
    """Return a name, followed by its evidence class unless that is `current`."""
    return name if evidence == "current" else f"{name} ({evidence})"


def newest_of_each_case(entries: Iterable[Entry], *, each_label: bool = False) -> list[Entry]:
    """Return each case's newest record, or several where date and label do not order them."""
    ordered = sorted(entries, key=lambda entry: age_order(entry.record))
    place = places_among(ordered)
    newest: dict[object, list[Entry]] = {}
    for entry in ordered:
        record = entry.record
        tied = newest.setdefault((place(entry), record.label if each_label else None), [])
        if tied and age_order(tied[-1].record)[:2] != age_order(record)[:2]:
            tied.clear()
        if not (tied and is_same_result(tied[-1].record, record)):
            tied.append(entry)
    return [entry for tied in newest.values() for entry in tied]


def _spelling(case: Case) -> dict[str, Value]:
    return {"case": case.name, **case.axes}


def _axes_in(spelling: dict[str, Value]) -> dict[str, Value]:
    return {name: value for name, value in spelling.items() if name != "case"}


def stores_of(study: Study) -> dict[str, Store]:
    """Return the study's store under the name "", and each merged target's under its name."""
    brought = {name: origin.store(study.results) for name, origin in merged.origins(study).items()}
    return {"": Store(study.results), **brought}


def stored_entry(record: Record, name: str, withdrawn: Mapping[str, Exclusion]) -> Entry:
    """Classify a record that is not in today's tables. `name` is as in `stores_of`."""
    if note := withdrawn.get(record.id):
        return Entry(record, name or record.target, "excluded", withdrawn=note.reason)
    return Entry(record, name or record.target, "historical")


def others_than(today: list[Line], study: Study, only: set[str] | None = None) -> Iterator[Entry]:
    """Yield the records that are not in `today`, oldest first. `only` limits it to some files."""
    withdrawn = exclusions(study.results)
    shown = {line.record.id for line in today if isinstance(line, Entry)}

    def entries(name: str, store: Store) -> Iterator[Entry]:
        records = store.by_age(store.paths() if only is None else only.intersection(store.paths()))
        return (stored_entry(r, name, withdrawn) for r in records if r.id not in shown)

    streams = itertools.starmap(entries, stores_of(study).items())
    return heapq.merge(*streams, key=lambda entry: age_order(entry.record))


def _carried(wanted: list[Carried], others: list[Entry]) -> Iterator[Entry]:
    for selector in wanted:
        named = [
            entry
            for entry in others
            if entry.evidence == "historical"
            and selector.id in (None, entry.record.id)
            and selector.target in (None, entry.target)
            and selector.workload in (None, entry.record.workload)
            and fnmatch.fnmatchcase(entry.case, selector.case or "*")
            and selector.label in (None, entry.record.label)
            and (entry.record.date or "").startswith(selector.date or "")
        ]
        if not named:
            said = ", ".join(f"{n} {v}" for n, v in selector.model_dump(exclude_none=True).items())
            warn_once(f"{CONFIG}: carry_forward: no historical result has {said}")
        yield from newest_of_each_case(named)


class Listed(Stored):
    """An `Entry` that names its record by id."""

    id: str
    target: str
    evidence: Literal["current", "historical", "carried-forward", "excluded"]
    spelling: dict[str, Value]
    scaling: SeriesRule | None = None

    def entry(self, records: Mapping[str, Record], withdrawn: str | None = None) -> Entry:
        record = records[self.id]
        return Entry(record, self.target, self.evidence, self.spelling, withdrawn, self.scaling)


def listed(entry: Entry) -> Listed:
    fields = {name: getattr(entry, name) for name in ("target", "evidence", "spelling", "scaling")}
    return Listed(id=entry.record.id, **fields)


class _Listing(Stored):
    """Today's records: the one input from which Snakemake makes tables and the report.

    Whether a record is current follows from its key, which no file time shows. The list turns that
    into a file, and Snakemake decides from there on what is out of date.
    """

    context: str
    """A digest of whatever else the outputs show, such as history and prices."""
    lines: list[Listed | Gap]


def listing_text(study: Study, today: list[Line], target: str | None = None) -> str:
    """List today's lines: those of the whole study, or those in one target's table."""
    context: list[object] = [__version__]
    if target is None:
        context += [
            [sorted(store.ids()) for store in stores_of(study).values()],
            {name: note.reason for name, note in exclusions(study.results).items()},
            study.config.model_dump(include={"targets", "publication"}),
            {n: [f.model_dump() for f in w.figures] for n, w in study.config.workloads.items()},
            path_digest(study.root / PUBLISHED),
            merged.prices(study),
            study.title,
        ]
    lines = [
        line if isinstance(line, Gap) else listed(line)
        for line in today
        if target is None
        or (line.target == target and (isinstance(line, Gap) or line.evidence == "current"))
    ]
    return _Listing(context=digest(context), lines=lines).model_dump_json()


def read_listing(study: Study, text: str) -> list[Line]:
    """Read a list, and the records that it names."""
    lines = _Listing.model_validate_json(text).lines
    ids = {line.id for line in lines if isinstance(line, Listed)}
    records = {r.id: r for store in stores_of(study).values() for r in store.with_ids(ids)}
    if len(records) < len(ids):
        raise MachineFault("a record was deleted or damaged during the sweep; run it again")
    return [line if isinstance(line, Gap) else line.entry(records) for line in lines]
