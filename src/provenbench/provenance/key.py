"""The key: a digest of everything that a figure depends on.

The conditions are known before a case runs, and their digest is its basis. The key adds what the
case turned out to use (`provenbench.model.uses`). Left out is what drifts by itself: the date,
load, temperature and present clock.
"""

import shlex
from collections.abc import Mapping
from typing import Any

from provenbench.environments.datasets import digest_of
from provenbench.environments.lockfile import environments_of
from provenbench.environments.runtimes import CONTAINERS, runtime_name
from provenbench.files.digests import digest, path_digest
from provenbench.provenance import variables
from provenbench.provenance.probe import Facts
from provenbench.study.config import WorkloadEntry
from provenbench.study.loading import Study, StudyWorkload
from provenbench.worker import METHOD
from provenbench.worker.discovery import selection

Conditions = dict[str, Any]


def machine_conditions(machine: Mapping[str, Any]) -> Conditions:
    cpu = machine["cpu"]
    return {
        "cpu": cpu["model"],
        "cpu signature": cpu["signature"],
        "cpu features": cpu["features"],
        "microcode": cpu["microcode"],
        "usable cpus": "+".join(str(kind["usable_cpus"]) for kind in cpu["core_types"]),
        "cpu quota": machine["allowance"]["cpu_quota"],
        "governor": cpu["governor"],
        "mitigations": digest(cpu["mitigations"])[:12],
        "memory GiB": machine["memory_gib"],
        "memory limit": machine["allowance"]["memory_limit_bytes"],
        "board": machine["board"],
        "kernel": machine["kernel"],
    }


def target_conditions(study: Study, target: str, facts: Facts) -> Conditions:
    """Today's config, with the target's latest probe."""
    environment = environments_of(study)[target]
    runtime = runtime_name(study, target) or facts.runtime
    device = selection.identity(facts.device) or {}
    settings = facts.variables | variables.stated(study.config.targets[target].env)
    return {
        **machine_conditions(facts.machine),
        **{_DEVICE_NAMES.get(fact, fact): value for fact, value in device.items()},
        "lock": environment and environment.digest,
        "runtime": runtime,
        "libc": None if runtime in CONTAINERS else facts.machine["libc"],
        **{f"variable {name}": value for name, value in settings.items()},
    }


_DEVICE_NAMES = {"name": "device", "type": "device type", "memory_gib": "device memory GiB"}


def workload_conditions(study: Study, workload: StudyWorkload) -> Conditions:
    protocol = dict(workload.protocol)
    return {
        "method": METHOD,
        **(_command_conditions(workload) if workload.entry.command else _source(workload)),
        **{f"file {name}": path_digest(study.root / name) for name in workload.entry.files},
        **{f"data {name}": digest_of(dataset) for name, dataset in workload.datasets.items()},
        "protocol processes": "{min} to {max}".format(**protocol.pop("processes")),
        **{f"protocol {name}": value for name, value in protocol.items()},
    }


def _source(workload: StudyWorkload) -> Conditions:
    entry, source = workload.entry, workload.source
    library = {"library": entry.library, **_build_conditions(entry)} if entry.library else {}
    return {"source": digest([source.locator["class"], *source.digests()]), **library}


def _command_conditions(workload: StudyWorkload) -> Conditions:
    entry = workload.entry
    metrics = {name: rule.model_dump(exclude_none=True) for name, rule in workload.metrics.items()}
    return {
        "command": shlex.join(entry.command or []),
        "metric": digest(metrics),
        "check": digest([check.model_dump(exclude_defaults=True) for check in entry.check or []]),
        "confirm_device": entry.confirm_device,
        **_build_conditions(entry),
    }


def _build_conditions(entry: WorkloadEntry) -> Conditions:
    return {
        "build": entry.build and shlex.join(entry.build.command),
        "build source": entry.build and entry.build.source,
        "build ref": entry.build and entry.build.ref,
    }


def key_of(basis: str, uses: Mapping[str, str | None]) -> str:
    return digest([basis, uses])


def differences(old: Mapping[str, Any], new: Mapping[str, Any]) -> list[str]:
    """Such as `driver 580.1 → 590.2`."""

    def shown(value: Any) -> str:
        text = "none" if value is None else str(value)
        return text[:8] if len(text) == 64 and " " not in text else text

    return [
        f"{name.replace(':', ' ', 1)} {shown(old.get(name))} → {shown(new.get(name))}"
        for name in {**old, **new}
        if old.get(name) != new.get(name)
    ]
