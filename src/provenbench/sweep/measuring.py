"""Measures a group of one workload's cases on one target, and stores each record as it is ready."""

import contextlib
import json
import os
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from provenbench.disk import locked
from provenbench.environments.runtimes import runtime_of
from provenbench.environments.runtimes.base import Launch, stopped_early
from provenbench.errors import MachineFault
from provenbench.provenance import key
from provenbench.provenance.machine import machine_facts
from provenbench.provenance.nvml import Sensors
from provenbench.provenance.probe import Facts, wants_gpu
from provenbench.records.record import Process
from provenbench.records.standing import Standing
from provenbench.records.store import Store
from provenbench.study.loading import Study
from provenbench.sweep.progress import Progress
from provenbench.sweep.recording import Draft, without_local_paths
from provenbench.worker import selection


def measure_group(
    study: Study, facts: Facts, group: list[Standing], label: str | None, progress: Progress
) -> None:
    """The caller holds the machine alone."""
    _check_unchanged(study, group[0])
    drafts = {index: Draft(standing) for index, standing in enumerate(group)}
    sensors = Sensors(facts.device)
    with _launch(study, facts, group) as launch:
        events = runtime_of(study, group[0].target).events(launch)
        with contextlib.closing(events):
            for event in events:
                draft = drafts[event["case"]]
                if event["event"] == "begin":
                    sensors.begin()
                elif event["event"] == "backend":
                    draft.backend = event["backend"]
                elif event["event"] == "use":
                    draft.used(event["use"], event["version"])
                elif event["status"] == "fault":
                    raise MachineFault(f"{group[0].target}: {event['reason']}")
                else:
                    gpu = sensors.end() if draft.backend != "numpy" else None
                    outcome = without_local_paths(event, study.root, launch.scratch)
                    _take(study, facts, draft, outcome, gpu, label)
                    progress.advance(draft.standing.case.name, event["round"], last=event["last"])
                    if event["last"]:
                        del drafts[event["case"]]
        if drafts:
            raise stopped_early(launch, f"measuring {group[0].workload} on {group[0].target}")


def _take(
    study: Study, facts: Facts, draft: Draft, outcome: dict[str, Any], gpu: Any, label: str | None
) -> None:
    if process := outcome.get("process"):
        draft.about = process.pop("about")
        draft.processes.append(Process(**process, load=round(os.getloadavg()[0], 2), gpu=gpu))
    if outcome["last"]:
        _check_unchanged(study, draft.standing, draft.disturbed_by)
        Store(study.results).add(draft.record(study, facts, outcome, label))


def _check_unchanged(study: Study, standing: Standing, disturbed_by: str | None = None) -> None:
    """A record must not be stored under a key that no longer describes what ran."""
    now = key.machine_conditions(machine_facts(study.root))
    now |= key.workload_conditions(study, study.workloads[standing.workload])
    changes = key.differences(standing.conditions, standing.conditions | now)
    if changes or disturbed_by:
        raise MachineFault(
            f"{standing.workload} on {standing.target}: something changed during the sweep "
            f"({'; '.join(changes) or disturbed_by}), so no result was stored; run it again"
        )


@contextlib.contextmanager
def _launch(study: Study, facts: Facts, group: list[Standing]) -> Iterator[Launch]:
    target, workload = study.config.targets[group[0].target], study.workloads[group[0].workload]
    allowance = facts.machine["allowance"]
    job = {
        "study": str(study.root),
        "home": str(Path.home()),
        "source": workload.source.locator,
        "cases": [standing.case.stated for standing in group],
        "protocol": workload.protocol,
        "selector": target.selector,
        "device": selection.identity(facts.device),
        "memory_limit_bytes": allowance["memory_limit_bytes"],
    }
    paths = [study.root / name for name in workload.entry.files]
    if source := workload.source.locator.get("file"):
        paths += [(study.root / source).parent, study.root / source]
    # A link out of the study needs its destination in the container too.
    places = [place for path in paths for place in (Path(os.path.normpath(path)), path.resolve())]
    readable = [study.root, *(place for place in places if not place.is_relative_to(study.root))]
    # The worker ends when this lock is released, however this process dies.
    with tempfile.TemporaryDirectory(prefix="provenbench-") as folder, locked(Path(folder)):
        file = Path(folder, "job.json")
        file.write_text(json.dumps(job))
        words = ["supervisor", str(file)]
        yield Launch(words, Path(folder), target.env, readable, wants_gpu(target), allowance)
