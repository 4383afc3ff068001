"""Probes a target: finds its machine, device and software, and stores what was found."""

import contextlib
import datetime
import fnmatch
from typing import Literal, Self

from pydantic import Field, model_validator

from provenbench import __version__
from provenbench.environments.gpus import nvidia
from provenbench.environments.gpus.drivers import amd_and_intel_drivers
from provenbench.environments.gpus.unseen import unseen_cards, why_no_cuda
from provenbench.environments.lockfile import environments_of
from provenbench.environments.runtimes import runtime_name, runtime_of
from provenbench.environments.runtimes.base import Launch, stopped_early
from provenbench.environments.user_variables import shell_variables
from provenbench.files.digests import digest, path_digest
from provenbench.files.disk import machine_lock, scratch_folder, slurm_node, write_whole
from provenbench.files.shipped import PACKAGE
from provenbench.files.versioned import AsDict, Stored, parse, require_keys
from provenbench.model.errors import MachineFault, Problem
from provenbench.model.facts import Device, Discovery, Machine, Node, Software
from provenbench.provenance import confining, nodes, variables
from provenbench.provenance.gpu import with_settings
from provenbench.provenance.machine import boot_id, machine_facts
from provenbench.provenance.versions import probed_here
from provenbench.study.config import Target, ThisMachine
from provenbench.study.loading import Study
from provenbench.worker import METHOD
from provenbench.worker.discovery import selection


class Facts(Stored):
    """What a probe found on a target."""

    environment: str
    runtime: str
    image: str | None
    machine: AsDict[Machine]
    device: AsDict[Device] | None
    variables: dict[str, str]
    """The variables that jobs inherit from the user's shell, each as its value or a digest."""
    software: Software
    nodes: list[AsDict[Node]] = Field(default_factory=list)
    """Each node's facts, if the target has several."""

    @model_validator(mode="after")
    def _is_complete(self) -> Self:
        require_keys(Machine, self.machine, "machine")
        if self.device is not None:
            require_keys(Device, self.device, "device")
        return self


class Probe(Stored):
    """The outcome of a target's latest probe, as stored in `results/probes/`."""

    format: Literal[1] = 1
    facts: Facts | None = None
    """The facts from the last probe that found the target's device."""
    absent: str | None = None
    """Why the latest probe did not find the device, if it did not."""
    is_too_new: bool = False
    """Whether the target is absent because its environment needs a newer driver."""
    problem: str | None = None
    """Why the config does not allow what was found."""
    fingerprint: str | None = None
    """The target needs no new probe while `fingerprint()` returns this value."""

    @property
    def ready(self) -> bool:
        return not self.absent and not self.problem

    def stable_facts(self) -> object:
        """Return a value for comparing probes, without facts that drift, such as free memory."""
        facts = self.facts and self.facts.model_dump(exclude={"device", "nodes"})
        device = self.facts and selection.identity(self.facts.device)
        return facts, device, self.absent, self.problem


def now() -> str:
    return datetime.datetime.now(datetime.UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")


def stored_probe(study: Study, name: str) -> Probe:
    """Read a target's latest probe, without its facts if the config now names another device."""
    path, target = study.results.probe(name), study.config.targets[name]
    if not path.exists():
        return Probe()
    probe = parse(Probe, path.read_bytes(), path.relative_to(study.root), "delete it")
    if facts := probe.facts:
        if target.selector is None or facts.device is None:
            same_device = target.selector is None and facts.device is None
        else:
            same_device = selection.matches(target.selector, facts.device)
        same_device = same_device or isinstance(target, ThisMachine)
        if facts.environment != target.environment or not same_device:
            probe.facts = None
    return probe


def store_probe(study: Study, name: str, probe: Probe) -> None:
    study.results.require_replaceable([study.results.probe(name)])
    write_whole(study.results.probe(name), probe.model_dump_json(indent=1))


def wants_gpu(target: Target) -> bool:
    return target.device is not None and target.device.type != "cpu"


def needs_cluster_node(target: Target) -> bool:
    """Say whether the target runs on a cluster while this process is outside a Slurm job."""
    return target.slurm is not None and not slurm_node()


def discover(study: Study, name: str, *, devices: bool) -> Discovery:
    """Ask a worker what it sees in the target's environment, which must be built."""
    target = study.config.targets[name]
    if needs_cluster_node(target):
        raise Problem(
            f"`{name}` is on a cluster, and this is not its node. Use `provenbench run`, or "
            "`snakemake --workflow-profile profiles/slurm`"
        )
    with scratch_folder() as scratch:
        words = ["discovery.probe", "devices" if devices else "cpu"]
        gpu, confinement = wants_gpu(target), confining.for_study(study)
        launch = Launch(words, scratch, target.env, [study.root], gpu, confinement=confinement)
        events = [e for e in runtime_of(study, name).events(launch) if e["event"] == "seen"]
        if not events:
            raise stopped_early(launch, f"the probe of `{name}`")
    if events[0]["boot"] != boot_id():
        raise MachineFault(
            f"the containers of `{name}` run on another machine or in a virtual one, so this "
            "machine's facts would be false for them; set `runtime: prefix`"
        )
    return events[0]


def build_and_discover(study: Study, name: str) -> Discovery:
    """Build a target's environment, and ask which devices it sees."""
    with machine_lock(timed=False):
        runtime_of(study, name).build()
        return discover(study, name, devices=True)


def too_new(study: Study, name: str) -> str | None:
    """Say that a target's CUDA is too new for this machine's driver, if that is so."""
    target, environment = study.config.targets[name], environments_of(study)[name]
    is_here = wants_gpu(target) and not needs_cluster_node(target)
    return nvidia.too_new(environment) if environment and is_here else None


def lacks_card(study: Study, name: str) -> str | None:
    """Say that a target has CUDA and wants a card for it, which this machine cannot give."""
    target, environment = study.config.targets[name], environments_of(study)[name]
    if not (environment and target.device and nvidia.cuda_version_of(environment)):
        return None
    is_for_cuda = target.device.type == "gpu" and not amd_and_intel_drivers()
    is_for_cuda |= "nvidia" in " ".join((target.selector or {}).values()).lower()
    why = is_for_cuda and not needs_cluster_node(target) and why_no_cuda()
    return f"`{environment.name}` is for CUDA, and {why}" if why else None


def why_unseen(study: Study, name: str, discovery: Discovery) -> str:
    """Explain the cards that the machine has and a target does not see, each after a full stop."""
    if not wants_gpu(study.config.targets[name]):
        return ""
    environment, runtime = environments_of(study)[name], runtime_of(study, name).name
    return "".join(f". {sentence}" for sentence in unseen_cards(environment, runtime, discovery))


def matching(target: Target, devices: list[Device]) -> list[Device]:
    """List the devices that match a target's selector."""
    if isinstance(target, ThisMachine):
        return selection.best(devices)
    return selection.chosen(target.selector or {}, devices) if target.device else []


def probe_target(study: Study, name: str) -> Probe:
    """Probe a target on this machine, and on the other nodes of its job if it has several."""
    probe = probe_this_machine(study, name)
    if probe.ready and probe.facts and study.config.targets[name].nodes > 1:
        probe.facts.nodes = nodes.probe_nodes(study, name)
    return probe


def probe_this_machine(study: Study, name: str) -> Probe:
    """Build a target's environment, find its device, and check that against `require`."""
    target, runtime = study.config.targets[name], runtime_of(study, name)
    if why_skipped := too_new(study, name):
        return Probe(absent=why_skipped, is_too_new=True)
    if why_absent := lacks_card(study, name):
        return _without_device(study, name, why_absent, is_absent=True)
    image = runtime.build()
    has_device = bool(target.device) or isinstance(target, ThisMachine)
    discovery = discover(study, name, devices=has_device)
    matches = one_of_identical(target, matching(target, discovery["devices"]))
    key = study.document.key(("targets", name))
    where = f" in `{name}`" if key != f"targets.{name}" else ""  # one of a list of environments
    if target.device and not matches:
        found = selection.listing(discovery["devices"]) + why_unseen(study, name, discovery)
        why = f"no device matches{where}; found {found}"
        return _without_device(study, name, why, is_absent=True)
    if target.device and matches[1:]:
        why = f"{len(matches)} devices match{where}: {selection.listing(matches)}"
        why += "; add `name`, `exact_name` or `pci`"
        return _without_device(study, name, why, is_absent=False)

    is_host = runtime.name == "host"
    discovery["software"] |= probed_here(shell_variables() | target.env if is_host else {})
    salt = variables.salt_of(study.results)
    facts = Facts(
        environment=target.environment,
        runtime=runtime.name,
        image=image,
        machine=machine_facts(study.root),
        device=with_settings(matches[0]) if matches else None,
        variables=variables.inherited(confining.inherited_in(study), salt) if is_host else {},
        software=discovery["software"],
    )
    probe = Probe(facts=facts)
    for fact, pattern in target.require.model_dump(exclude_none=True).items():
        value = matches[0].get(fact)
        if not fnmatch.fnmatchcase(str(value or ""), pattern):
            why = f"wants `{pattern}`, but found `{value}`{where} on {selection.listing(matches)}"
            probe.problem = f"{key}.require.{fact}: {why}"
    if runtime.name != "host" and not wants_gpu(target):
        probe.fingerprint = fingerprint(study, name)
    return probe


def _without_device(study: Study, name: str, why: str, *, is_absent: bool) -> Probe:
    """Return the probe of a target that has no one device. It keeps the last probe's facts."""
    probe = Probe(absent=why if is_absent else None)
    with contextlib.suppress(Problem):
        probe.facts = stored_probe(study, name).facts
    if not (is_absent and study.config.targets[name].optional):
        probe.problem = f"{study.document.key(('targets', name))}.device: {why}"
    return probe


def fingerprint(study: Study, name: str) -> str:
    """Digest everything that could change the probe of a CPU target in a pinned environment."""
    environment = environments_of(study)[name]
    software = [environment and environment.digest, runtime_name(study, name)]
    target = study.config.targets[name].model_dump(exclude={"price", "watts"})
    code = [__version__, METHOD, path_digest(PACKAGE / "worker/discovery")]
    return digest([*code, boot_id(), machine_facts(study.root), *software, target])


def one_of_identical(target: Target, devices: list[Device]) -> list[Device]:
    """Choose the lowest PCI address if a Slurm target matches several identical cards.

    A job that has a whole node sees all of the node's cards.
    """
    addresses = {device["pci"] for device in devices} - {None}
    kinds = [{**(selection.identity(device) or {}), "pci": None} for device in devices]
    if target.slurm and len(addresses) == len(devices) and all(kind == kinds[0] for kind in kinds):
        return sorted(devices, key=lambda device: device["pci"] or "")[:1]
    return devices


def selector_of(target: Target, probed: Device | None) -> dict[str, str]:
    """Return the selector with which a measuring process finds the probed card again."""
    if isinstance(target, ThisMachine) and probed:
        names = {"platform": probed["platform"], "exact_name": probed["name"], "pci": probed["pci"]}
        return {key: value for key, value in names.items() if value}
    pci = probed["pci"] if target.slurm and probed else None
    return (target.selector or {}) | ({"pci": pci} if pci else {})
