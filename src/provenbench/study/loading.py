"""Reads a study's config, and checks everything that can be checked before anything runs."""

import fnmatch
import functools
import glob
import os
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

from provenbench.files.layout import CONFIG, Results, require_study
from provenbench.files.shipped import ROOT
from provenbench.model.errors import Problem, suggest
from provenbench.model.job import ResolvedProtocol
from provenbench.model.suites import BENCHMARK_AXIS, SUITE_UNITS
from provenbench.study import received
from provenbench.study.cases import (
    COMPARATOR_AXIS,
    MAX_CASES,
    Case,
    axis_values,
    check_texts,
    expand,
    placeholders_of,
    warn_of_likely_mistakes,
)
from provenbench.study.commands import MetricRule
from provenbench.study.config import (
    Config,
    Dataset,
    WorkloadEntry,
    protocol_of_load,
    resolved_protocol,
)
from provenbench.study.document import Document, Yaml
from provenbench.study.figures import figure_faults
from provenbench.study.problems import Problems, judged_case, problems_of, with_problems_listed
from provenbench.study.ranks import rank_faults
from provenbench.study.request import NO_OVERRIDES, Overrides
from provenbench.study.revisions import with_ranges_listed
from provenbench.study.scaling import scaling_faults, why_ineffective
from provenbench.study.sources import Source, find_source
from provenbench.study.stacks import read_config

SHIPPED_DATA = {path.stem: path for path in ROOT.glob("datasets/*.yaml")}


class AxisValue(NamedTuple):
    axis: str
    value: str  # as typed


@dataclass(frozen=True)
class StudyWorkload:
    """An entry under `workloads`, with its source, cases, targets and protocol resolved."""

    name: str
    entry: WorkloadEntry
    source: Source
    cases: list[Case]
    """Those of a suite lack the axis `benchmark`, whose values only the built suite can list."""
    targets: list[str]
    protocol: ResolvedProtocol
    datasets: dict[str, Dataset]
    problems: Problems | None = None
    benchmarks: Sequence[str] = ()
    """The shell patterns that narrow a suite."""

    @property
    def metrics(self) -> dict[str, MetricRule]:
        if self.entry.suite:
            return {"time": MetricRule(unit=SUITE_UNITS[self.entry.suite])}
        default = {self.source.declaration.metric: MetricRule()}
        return self.entry.metric or self.entry.metrics or default

    def selects(self, benchmark: str) -> bool:
        """Tell whether a suite's benchmark is one of the workload's."""
        return any(_matches(benchmark, pattern) for pattern in self.benchmarks or ["*"])

    def why_unmatched(self, listed: Collection[str]) -> str | None:
        """Name the first of the workload's patterns that selects none of the listed benchmarks."""
        for pattern in self.benchmarks:
            if not any(_matches(benchmark, pattern) for benchmark in listed):
                return f"no benchmark matches `{pattern}`; {suggest(pattern, listed)}"
        return None

    def with_case(self, name: str, without: str | None) -> "StudyWorkload | None":
        """Narrow the workload to the cases that have a name, once an axis is left out of it."""
        if cases := [case for case in self.cases if case.name_without(without) == name]:
            return replace(self, cases=cases)
        if not (self.entry.suite and name.startswith(start := f"{BENCHMARK_AXIS}=")):
            return None
        for rest in {case.name_without(without) for case in self.cases}:
            if not rest or name.endswith(f",{rest}"):
                benchmark = name.removeprefix(start).removesuffix(rest and f",{rest}")
                narrowed = self.with_case(rest, without) or self
                return replace(narrowed, benchmarks=[glob.escape(benchmark)])
        return None

    @property
    def paths(self) -> list[str]:
        """The files that the values of the workload's axes refer to."""
        files = self.source.declaration.files
        return sorted({name for case in self.cases for name in files(case.axes)})


def _matches(benchmark: str, pattern: str) -> bool:
    # A name such as `test_sort[10]` is meant as it is, although it reads as a pattern too.
    return benchmark == pattern or fnmatch.fnmatchcase(benchmark, pattern)


@dataclass(frozen=True, eq=False)
class Study:
    """A study's folder with its checked config."""

    root: Path
    config: Config
    workloads: dict[str, StudyWorkload]
    document: Document
    overrides: Overrides = NO_OVERRIDES

    @functools.cached_property
    def results(self) -> Results:
        return Results(self.root / "results")

    @property
    def title(self) -> str:
        names = ", ".join(list(self.workloads)[:5])
        default = f"Benchmark results: {names}" if names else "Benchmark results"
        return self.config.publication.title or default

    def workloads_on(self, target: str) -> list[StudyWorkload]:
        return [workload for workload in self.workloads.values() if target in workload.targets]


def load_study(
    root: Path, overrides: Overrides = NO_OVERRIDES, setting: AxisValue | None = None
) -> Study:
    """Read and check a study's config, and expand its cases.

    `setting` fixes one axis to one value, in every workload that has that axis.
    """
    root = root.resolve()
    document, plain = read_layers(root, overrides)
    config = read_config(document, plain)
    for source in config.imports:
        received.require_listed(root, root / Path(source.file).expanduser())
    workloads: dict[str, StudyWorkload] = {}
    count = 0
    for name in config.workloads:
        workloads[name] = _workload(root, config, name, document, setting)
        count += len(workloads[name].cases)
        if count > MAX_CASES:
            raise document.problem(["workloads"], f"past the limit of {MAX_CASES:,} cases")
    return Study(root, config, workloads, document, overrides)


def bare_study(root: Path, environment: str = "host") -> Study:
    """Make a study with one target and no workloads, to list devices outside any study."""
    return Study(root.resolve(), Config.bare(environment), {}, Document(CONFIG))


def _workload(
    root: Path, config: Config, name: str, document: Document, setting: AxisValue | None
) -> StudyWorkload:
    def complain(place: tuple[str | int, ...], why: str) -> Problem:
        return document.problem(("workloads", name, *place), why)

    entry = config.workloads[name]
    for index, target in enumerate(entry.targets or []):
        if target not in (known := [*config.stacks, *config.targets]):
            why = f"no such target `{target}`; {suggest(target, known)}"
            raise complain(("targets", index), why)
    try:
        source = find_source(entry.uses, root) if entry.uses else Source(open=True)
    except ValueError as error:
        raise complain(("uses",), str(error)) from None
    for index, file in enumerate(entry.files):
        if not (root / file).exists():
            raise complain(("files", index), f"no such file or folder `{file}` in the study")
        if (root / "results").is_relative_to((root / file).resolve()):
            raise complain(("files", index), f"`{file}` holds the results, which always change")
    if setting:
        entry = _with_value(entry, source, setting)
    entry = with_ranges_listed(entry, root, complain)
    if problems := problems_of(entry, root, complain):
        entry = with_problems_listed(entry, problems)
    benchmarks: list[str] = []
    if entry.suite:
        axes = dict(entry.axes)
        benchmarks = axes.pop(BENCHMARK_AXIS, [])
        entry = entry.model_copy(update={"axes": axes})
    cases = expand(entry, source, complain)
    if problems:
        try:
            for case in cases:
                judged_case(problems, entry, case, root)
        except ValueError as error:
            raise complain(("cases" if entry.cases else "axes",), str(error)) from None
    warn_of_likely_mistakes(name, entry, source, document)
    protocol = resolved_protocol(config.protocol, entry.protocol)
    if default_s := source.declaration.load_seconds:
        for key in sorted(entry.protocol.model_fields_set - {"seconds", "timeout", "disturbance"}):
            raise complain(
                ("protocol", key), "a checkup is one process for each check; set `seconds`"
            )
        protocol = protocol_of_load(protocol, entry.protocol, default_s)
    if entry.command and protocol["cache"] == "cold":
        raise complain(("protocol", "cache"), "a command's caches are its own; say `cache: warm`")
    if entry.command or entry.library or entry.build or entry.env:
        check_texts(entry, cases, root, complain)
    loaders = source.declaration.library_implementations
    loads_library = (case.axes[COMPARATOR_AXIS] in loaders for case in cases)
    if entry.library and not setting and not any(loads_library):
        hint = f"add `{COMPARATOR_AXIS}: {'` or `'.join(loaders[:2])}`"
        raise complain(("library",), f"no case loads it; {hint}")
    for index, dataset in enumerate(entry.data):
        if dataset not in config.datasets and dataset not in SHIPPED_DATA:
            hint = suggest(dataset, [*config.datasets, *SHIPPED_DATA])
            raise complain(("data", index), f"no such data set `{dataset}`; {hint}")
    targets = config.expanded(entry.targets or config.targets)
    needed = (*source.declaration.datasets, *entry.data)
    datasets = {dataset: _dataset(config, dataset, document) for dataset in needed}
    workload = StudyWorkload(
        name, entry, source, cases, targets, protocol, datasets, problems, benchmarks
    )
    for why in rank_faults(entry, cases, workload.metrics, {t: config.targets[t] for t in targets}):
        raise complain(("ranks",), why)
    if entry.scaling and not setting:
        for key, why in scaling_faults(entry.scaling, [c.axes for c in cases], workload.metrics):
            raise complain(("scaling", key), why)
        if ineffective := why_ineffective(entry, placeholders_of(entry)):
            raise complain(("scaling", "axis"), ineffective)
    if entry.figures and not setting:
        values = axis_values(cases) | {"target": targets}
        values |= {BENCHMARK_AXIS: benchmarks} if entry.suite else {}
        for index, figure in enumerate(entry.figures):
            for key, why in figure_faults(figure, values, list(workload.metrics)):
                raise complain(("figures", index, key), why)
            if figure.hue == "target" and (several := config.stacks.get(figure.baseline or "")):
                why = f"a baseline is one target; choose `{'` or `'.join(several)}`"
                raise complain(("figures", index, "baseline"), why)
    for path in workload.paths:
        if not (root / path).is_file():
            raise complain(("axes",), f"`{path}` is neither a shipped name nor a file of the study")
    return workload


def _with_value(entry: WorkloadEntry, source: Source, setting: AxisValue) -> WorkloadEntry:
    axis, value = setting
    if entry.cases and any(axis in case for case in entry.cases):
        return entry.model_copy(update={"cases": [case | {axis: value} for case in entry.cases]})
    if axis in entry.axes or axis in source.axes or axis == entry.commit_axis:
        return entry.model_copy(update={"axes": entry.axes | {axis: [value]}})
    return entry


def _dataset(config: Config, name: str, document: Document) -> Dataset:
    """Resolve a data set. A study may change a shipped one's sources, but never its content."""
    if name not in SHIPPED_DATA:
        return config.datasets[name]
    shipped = Document(f"datasets/{name}.yaml").read(SHIPPED_DATA[name], Dataset)
    for file, changed in (config.datasets[name].files if name in config.datasets else {}).items():
        if file not in shipped.files or changed.sha256 != shipped.files[file].sha256:
            why = "this is not a file of the shipped data set; give other data another name"
            raise document.problem(("datasets", name, "files", file), why)
        shipped.files[file] = changed
    return shipped


def read_layers(root: Path, overrides: Overrides) -> tuple[Document, Yaml]:
    """Merge `config/config.yaml`, `--configfile` and `--config` into one unvalidated config.

    Later layers change earlier ones key by key, as in Snakemake. A file that has both `targets`
    and `workloads` is a complete config, and replaces the layers before it.
    """
    layers = list(_overriding_layers(root, overrides))
    if (keys := overrides.keys) is not None:
        layers = [(layer, {k: v for k, v in data.items() if k in keys}) for layer, data in layers]
    files = enumerate(layers[: len(overrides.files)])
    complete = [index for index, (_, data) in files if "targets" in data and "workloads" in data]
    merged: Yaml
    if complete or (layers and (overrides.replace or not (root / CONFIG).exists())):
        (document, merged), *layers = layers[max(complete, default=0) :]
    else:
        require_study(root)
        document = Document(CONFIG)
        merged = document.plain(root / CONFIG)
    for layer, data in layers:
        merged = _merged(merged, data)
        document.overlays.append(layer)
    return document, merged


def _overriding_layers(
    root: Path, overrides: Overrides
) -> Iterator[tuple[Document, dict[str, Yaml]]]:
    for file in overrides.files:
        document = Document(os.path.relpath(file, root))
        data = document.plain(Path(file)) or {}
        if not isinstance(data, dict):
            raise document.problem((), "expected keys and values here")
        yield document, data
    for assignment in overrides.values:
        key, equals, value = assignment.partition("=")
        if not equals:
            raise Problem(f"--config: expected KEY=VALUE, found `{assignment}`")
        document = Document("--config", lines={(key,): 0})
        data = {key: document.parse(os.fsencode(value), (key,))}
        document.lines = dict.fromkeys(document.lines, 0)  # it has no line numbers
        yield document, data


def _merged(old: Yaml, new: Yaml) -> Yaml:
    if not (isinstance(old, dict) and isinstance(new, dict)):
        return new
    return old | {key: _merged(old.get(key), value) for key, value in new.items()}
