"""Makes the job with which a worker measures some cases of one workload on one target."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path

from provenbench.environments.datasets import folder_of
from provenbench.measure.builds.builder import Built, own_build
from provenbench.measure.draft import Draft
from provenbench.model.job import GroupJob, PythonBuild, PythonCase, PythonJob
from provenbench.model.placeholders import fill, names_in
from provenbench.provenance.probe import selector_of
from provenbench.study.loading import Study, StudyWorkload
from provenbench.study.problems import judged_case
from provenbench.worker.discovery import selection


def group_job(case: Draft) -> GroupJob:
    """Return the part of a job that commands and Python workloads share."""
    return {
        "study": str(case.study.root),
        "protocol": case.protocol,
        "selector": selector_of(case.target, case.facts.device),
        "device": selection.identity(case.facts.device),
    }


def python_job(cases: Sequence[Draft]) -> PythonJob:
    workload, machine = cases[0].workload, cases[0].facts.machine
    return {
        **group_job(cases[0]),
        "kind": "python",
        "cases": list(map(_python_case, cases)),
        "source": workload.source.locator,
        "home": str(Path.home()),
        "datasets": {name: str(folder_of(data)) for name, data in workload.datasets.items()},
        "memory_limit_bytes": machine["allowance"]["memory_limit_bytes"],
        "observed": "file" in workload.source.locator or bool(workload.problems),
        "listing_candidates": False,
    }


def _python_case(draft: Draft) -> PythonCase:
    study, workload, planned, built = draft.study, draft.workload, draft.planned, draft.built
    stated = planned.case.stated
    source, build = workload.source, workload.entry.build
    case: PythonCase = {
        "values": {a: v for a, v in stated.items() if a in source.axes or source.open},
        "build_failure": built.failure if built else None,
        "tuned": planned.tuned,
        "library": _library(study, workload, stated, built),
    }
    if workload.problems:
        case["judged"] = judged_case(workload.problems, workload.entry, planned.case, study.root)
        case["values"] = {}
    if build and built and "file" in source.locator:
        place = built.folder, built.written_outside
        case["own_build"] = own_build(study.root, workload, stated, *place)
        case["build"] = PythonBuild(
            folder=str(built.folder),
            python_path=[os.path.normpath(built.folder / name) for name in build.python_path],
            axes=list(names_in(" ".join([*build.command, build.source or "", build.ref or ""]))),
        )
    return case


def _library(
    study: Study, workload: StudyWorkload, axes: Mapping[str, object], built: Built | None
) -> str | None:
    values = {**axes, "study": study.root, "build": built and built.folder}
    typed = workload.entry.library
    return typed and os.path.normpath(study.root / fill(typed, values))


def paths_of(study: Study, workload: StudyWorkload) -> list[Path]:
    """List what a workload's processes must be able to read."""
    paths = [study.root / name for name in [*workload.entry.files, *workload.paths]]
    paths += map(folder_of, workload.datasets.values())
    if source := workload.source.locator.get("file"):
        paths += [(study.root / source).parent, study.root / source]
    if workload.entry.library and not workload.entry.build:
        paths += {Path(str(_library(study, workload, c.stated, None))) for c in workload.cases}
    return paths
