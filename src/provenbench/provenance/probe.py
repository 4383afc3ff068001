"""What a target is now: its machine, environment and device."""

import datetime
import fnmatch
from typing import Any, Literal

from provenbench import __version__
from provenbench.environments.caller import host_variables
from provenbench.environments.lockfile import environments_of
from provenbench.environments.runtimes import runtime_name, runtime_of
from provenbench.environments.runtimes.base import Launch, stopped_early
from provenbench.files.digests import digest
from provenbench.files.disk import scratch_folder, write_whole
from provenbench.files.machine_lock import slurm_node
from provenbench.files.versioned import Stored, parse
from provenbench.model.errors import MachineFault, Problem
from provenbench.provenance import variables
from provenbench.provenance.machine import boot_id, machine_facts
from provenbench.provenance.programs import program_versions
from provenbench.study.config import Target
from provenbench.study.loading import Study
from provenbench.worker.discovery import selection


class Facts(Stored):
    environment: str
    runtime: str
    image: str | None
    machine: dict[str, Any]
    device: dict[str, Any] | None
    variables: dict[str, str]
    """Those inherited from the user's shell."""
    software: dict[str, str | None]


class Probe(Stored):
    format: Literal[1] = 1
    facts: Facts | None = None
    """From the last time that the target's device was there."""
    absent: str | None = None
    """Why the device was not found the last time, if it was not."""
    problem: str | None = None
    """Why the config does not allow what was found."""
    fingerprint: str | None = None

    @property
    def ready(self) -> bool:
        return not self.absent and not self.problem

    def settled(self) -> object:
        """Without the device's facts that drift, such as a CPU driver's share of the memory."""
        facts = self.facts and self.facts.model_dump(exclude={"device"})
        device = selection.identity(self.facts and self.facts.device)  # type: ignore[arg-type]
        return facts, device, self.absent, self.problem


def now() -> str:
    return datetime.datetime.now(datetime.UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")


def stored_probe(study: Study, name: str) -> Probe:
    """The latest probe. Its facts are dropped if the config now means something else."""
    path, target = study.results.probe(name), study.config.targets[name]
    if not path.exists():
        return Probe()
    probe = parse(Probe, path.read_bytes(), path.relative_to(study.root), "delete it")
    if facts := probe.facts:
        if target.selector is None or facts.device is None:
            same_device = target.selector is None and facts.device is None
        else:
            same_device = selection.matches(target.selector, facts.device)
        if facts.environment != target.environment or not same_device:
            probe.facts = None
    return probe


def store_probe(study: Study, name: str, probe: Probe) -> None:
    write_whole(study.results.probe(name), probe.model_dump_json(indent=1))


def wants_gpu(target: Target) -> bool:
    return target.device is not None and target.device.type != "cpu"


def is_elsewhere(target: Target) -> bool:
    return target.slurm is not None and not slurm_node()


def look(study: Study, name: str, *, devices: bool) -> dict[str, Any]:
    """Runs the worker's probe in the target's environment, which must be built."""
    target = study.config.targets[name]
    if is_elsewhere(target):
        raise Problem(
            f"`{name}` is on a cluster, and this is not its node. Use `provenbench run`, or "
            "`snakemake --workflow-profile profiles/slurm`"
        )
    with scratch_folder() as scratch:
        words = ["discovery.probe", "devices" if devices else "cpu"]
        launch = Launch(words, scratch, target.env, [study.root], wants_gpu(target))
        events = list(runtime_of(study, name).events(launch))
        if not events:
            raise stopped_early(launch, f"the probe of `{name}`")
    if events[0]["boot"] != boot_id():
        raise MachineFault(
            f"the containers of `{name}` run on another machine or in a virtual one, so this "
            "machine's facts would be false for them; set `runtime: prefix`"
        )
    return events[0]


def probe_target(study: Study, name: str) -> Probe:
    target, runtime = study.config.targets[name], runtime_of(study, name)
    image = runtime.build()
    seen = look(study, name, devices=target.device is not None)
    found = selection.chosen(target.selector or {}, seen["devices"])

    def complaint(key: str, why: str) -> str:
        return f"targets.{name}.{key}: {why}"

    if target.device and len(found) != 1:
        try:
            probe = Probe(facts=stored_probe(study, name).facts)
        except Problem:
            probe = Probe()
        if found:
            why = f"{len(found)} devices match: {selection.listing(found)}"
            probe.problem = complaint("device", f"{why}; add `name`, `exact_name` or `pci`")
        else:
            probe.absent = f"no device matches; found {selection.listing(seen['devices'])}"
            probe.problem = None if target.optional else complaint("device", probe.absent)
        return probe

    if runtime.name == "host":
        seen["software"] |= program_versions(study, name, host_variables() | target.env)
    facts = Facts(
        environment=target.environment,
        runtime=runtime.name,
        image=image,
        machine=machine_facts(study.root),
        device=dict(found[0]) if target.device else None,
        variables=variables.inherited(host_variables() if runtime.name == "host" else {}),
        software=seen["software"],
    )
    probe = Probe(facts=facts)
    for fact, pattern in target.require.model_dump(exclude_none=True).items():
        if not fnmatch.fnmatchcase(found[0][fact] or "", pattern):
            why = f"wants `{pattern}`, but found `{found[0][fact]}` on {selection.listing(found)}"
            probe.problem = complaint(f"require.{fact}", why)
    if runtime.name != "host" and not wants_gpu(target):
        probe.fingerprint = fingerprint(study, name)
    return probe


def fingerprint(study: Study, name: str) -> str:
    """All that can change what a pinned environment sees of a CPU. It is cheap to read."""
    environment = environments_of(study)[name]
    return digest(
        [
            __version__,
            boot_id(),
            machine_facts(study.root),
            environment and environment.digest,
            runtime_name(study, name),
            study.config.targets[name].model_dump(exclude={"price", "watts"}),
        ]
    )
