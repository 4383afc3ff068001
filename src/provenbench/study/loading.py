"""Reads a study's config, and checks everything that can be checked before anything runs."""

import functools
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from provenbench.errors import Problem, suggest
from provenbench.layout import CONFIG, Results, require_study
from provenbench.study.cases import MOST_CASES, Case, expand
from provenbench.study.command_texts import check_texts
from provenbench.study.commands import MetricRule
from provenbench.study.config import Config, Target, WorkloadEntry, resolved_protocol
from provenbench.study.document import Document
from provenbench.study.sources import Source, find_source


@dataclass(frozen=True)
class StudyWorkload:
    name: str
    entry: WorkloadEntry
    source: Source
    cases: list[Case]
    targets: list[str]
    protocol: dict[str, Any]

    @property
    def metrics(self) -> dict[str, MetricRule]:
        return self.entry.metric or self.entry.metrics or {"time": MetricRule()}


@dataclass(frozen=True, eq=False)
class Study:
    root: Path
    config: Config
    workloads: dict[str, StudyWorkload]
    document: Document

    @property
    def results(self) -> Results:
        return Results(self.root / "results")

    @property
    def title(self) -> str:
        names = ", ".join(list(self.workloads)[:5])
        return self.config.publication.title or "Benchmark results" + f": {names}" * bool(names)

    def workloads_on(self, target: str) -> list[StudyWorkload]:
        return [workload for workload in self.workloads.values() if target in workload.targets]


def load_study(root: Path) -> Study:
    root = root.resolve()
    require_study(root)
    document = Document(CONFIG)
    config = document.read(root / CONFIG, Config)
    workloads: dict[str, StudyWorkload] = {}
    count = 0
    for name in config.workloads:
        workloads[name] = _workload(root, config, name, document)
        count += len(workloads[name].cases)
        if count > MOST_CASES:
            raise document.problem(["workloads"], f"past the limit of {MOST_CASES:,} cases")
    return Study(root, config, workloads, document)


def bare_study(root: Path) -> Study:
    """For looking at this machine from a folder that is no study."""
    config = Config.model_construct(targets={"host": Target()}, workloads={})
    return Study(root.resolve(), config, {}, Document(CONFIG))


def _complain(document: Document, name: str, place: tuple[str | int, ...], why: str) -> Problem:
    return document.problem(("workloads", name, *place), why)


def _workload(root: Path, config: Config, name: str, document: Document) -> StudyWorkload:
    entry = config.workloads[name]
    complain = functools.partial(_complain, document, name)
    for index, target in enumerate(entry.targets or []):
        if target not in config.targets:
            why = f"no such target `{target}`; {suggest(target, config.targets)}"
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
    cases = expand(entry, source, complain)
    protocol = resolved_protocol(config.protocol, entry.protocol)
    if entry.command and protocol["cache"] == "cold":
        raise complain(("protocol", "cache"), "a command's caches are its own; say `cache: warm`")
    if entry.command:
        check_texts(entry, cases, root, complain)
    return StudyWorkload(
        name,
        entry,
        source,
        cases,
        list(dict.fromkeys(entry.targets or config.targets)),
        protocol,
    )
