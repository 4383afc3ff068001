"""Chooses the devices of a checkup, and writes a target for each."""

from dataclasses import dataclass, field
from pathlib import Path

from provenbench.environments.lockfile import HOST, find_definition
from provenbench.measure import ad_hoc
from provenbench.model.errors import Problem
from provenbench.model.facts import Device
from provenbench.provenance import probe
from provenbench.provenance.machine import machine_facts
from provenbench.worker.discovery import selection

Target = dict[str, object]
"""A target, as `config.yaml` would hold it."""
_PINNED_CPU: Target = {"environment": "pocl-7", "runtime": "prefix"}
_SEARCH = "checkup"


@dataclass
class Chosen:
    targets: dict[str, Target] = field(default_factory=dict)
    models: list[str] = field(default_factory=list)
    """The name of each target's device. A CPU's is its maker's, and not the driver's."""
    unreached: list[tuple[str, str]] = field(default_factory=list)
    """The devices that cannot be checked, each with the reason."""


def chosen_devices(folder: Path, environment: str | None, name: str | None) -> Chosen:
    """Take each device once: the GPUs and then the CPU, or those that `name` selects."""
    cpu_model, chosen = machine_facts(folder)["cpu"]["model"], Chosen()

    def model_of(device: Device) -> str:
        return cpu_model if device["type"] == "cpu" else device["name"]

    def is_wanted(device: Device) -> bool:
        label = f"{model_of(device)} ({device['pci']}) {device['name']} {device['platform']}"
        if not name or name.casefold() in ("cpu", "gpu"):
            return selection.matches({"type": name} if name else {}, device)
        return name.casefold() in label.casefold() or selection.matches({"pci": name}, device)

    stack: Target = {"environment": _existing(environment or HOST, folder)}
    seen, unseen = _discovered(folder, stack)
    found = [(stack, device) for device in seen]
    has_cpu = any(device["type"] == "cpu" and device["opencl_version"] for device in seen)
    is_gpu_named = name and (name.casefold() == "gpu" or any(map(is_wanted, _gpus(seen))))
    if not (environment or has_cpu or is_gpu_named):
        try:
            cpus, _ = _discovered(folder, _PINNED_CPU | {"device": {"type": "cpu"}})
            found += [(_PINNED_CPU, device) for device in cpus if device["type"] == "cpu"]
        except Problem as problem:
            chosen.unreached.append((cpu_model, f"no OpenCL driver for it: {problem}"))
    if unseen and (not name or name.casefold() == "gpu"):
        chosen.unreached.append(("a GPU", unseen))

    wanted = _each_once([pair for pair in found if is_wanted(pair[1])])
    if not (wanted or chosen.unreached):
        what = f"--device: no device matches `{name}`" if name else "there is no device to check"
        if not found and environment:
            raise Problem(
                f"{what} in `{environment}`; without --environment, the CPU gets a driver"
            )
        names = dict.fromkeys(map(model_of, (device for _, device in found))) or ["no GPU"]
        raise Problem(f"{what}; found {', '.join(names)}")
    for number, (its_stack, device) in enumerate(wanted):
        if not device["opencl_version"]:
            why = "no OpenCL driver lists it; `--environment` can choose a pinned driver"
            chosen.unreached.append((model_of(device), why))
            continue
        kind = device["type"]
        is_alone = sum(other["type"] == kind for _, other in wanted) == 1
        selector = {"type": kind, "platform": device["platform"], "exact_name": device["name"]}
        selector |= {"pci": device["pci"]} if device["pci"] else {}
        chosen.targets[kind if is_alone else f"{kind}-{number}"] = its_stack | {"device": selector}
        chosen.models.append(model_of(device))
    return chosen


def _existing(environment: str, folder: Path) -> str:
    try:
        return environment if environment == HOST else find_definition(environment, folder).name
    except LookupError as error:
        raise Problem(f"--environment: {error}") from None


def _discovered(folder: Path, target: Target) -> tuple[list[Device], str]:
    """List a stack's devices, and say why it misses any card that the machine has."""
    config = {"targets": {_SEARCH: {"device": {}} | target}, "workloads": {}}
    study = ad_hoc.study_with(folder, config)
    if why := probe.too_new(study, _SEARCH):
        raise Problem(f"--environment: {why}")
    discovery = probe.build_and_discover(study, _SEARCH)
    return discovery["devices"], probe.why_unseen(study, _SEARCH, discovery).removeprefix(". ")


def _gpus(devices: list[Device]) -> list[Device]:
    return [device for device in devices if device["type"] != "cpu"]


def _each_once(found: list[tuple[Target, Device]]) -> list[tuple[Target, Device]]:
    """Keep one driver for each device: an OpenCL one if there is any, and PoCL for the CPU."""

    def rank(pair: tuple[Target, Device]) -> tuple[object, ...]:
        device = pair[1]
        is_cpu, is_pocl = device["type"] == "cpu", device["platform"].startswith("Portable")
        return is_cpu, not device["opencl_version"], is_cpu != is_pocl, device["pci"] or ""

    kept: dict[str, tuple[Target, Device]] = {}
    for stack, device in sorted(found, key=rank):
        # Some drivers leave the domain out of an address, and some give no address.
        identity = "cpu" if device["type"] == "cpu" else (device["pci"] or "")[-12:]
        namesakes = (other for _, other in kept.values() if other["name"] == device["name"])
        if identity or not any(namesakes):
            kept.setdefault(identity or device["name"], (stack, device))
    return list(kept.values())
