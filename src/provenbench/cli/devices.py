import click

from provenbench.cli import options
from provenbench.study.request import StudyFolder


@click.command()
@options.study
def devices(folder: StudyFolder) -> None:
    """List the devices that each environment sees, and which target takes each."""
    from provenbench.environments.runtimes import runtime_of
    from provenbench.provenance.machine import machine_facts
    from provenbench.provenance.probe import matching, needs_cluster_node, visible_devices
    from provenbench.report.text.terminal import print_table
    from provenbench.study.loading import bare_study

    study = folder.load() if folder.has_config else bare_study(folder.root)
    targets_by_device: dict[tuple[str, ...], list[str]] = {}
    notes = []
    for name, target in study.config.targets.items():
        if needs_cluster_node(target):
            notes.append(f"{name}: on a cluster; run `srun provenbench devices` on its node")
            continue
        visible = visible_devices(study, name)
        place = target.environment, runtime_of(study, name).name
        chosen = matching(target, visible) if folder.has_config else []
        if target.device is None and folder.has_config and not chosen:
            cpu = machine_facts(study.root)["cpu"]["model"]
            targets_by_device.setdefault((*place, "(no OpenCL)", cpu, "cpu", "", ""), []).append(
                name
            )
        for device in visible:
            facts = device["platform"], device["name"], device["type"], device["driver"]
            names = targets_by_device.setdefault((*place, *facts, device["pci"] or ""), [])
            if chosen == [device]:
                names.append(name)
        if folder.has_config and target.device and len(chosen) != 1:
            notes.append(f"{name}: {len(chosen) or 'no'} devices match in {target.environment}")
    headers = ["environment", "runtime", "platform", "device", "type", "driver", "pci", "taken by"]
    if targets_by_device:
        print_table(
            headers, ([*line, ", ".join(names)] for line, names in targets_by_device.items())
        )
    elif not notes:
        notes.append("No OpenCL device or Vulkan adapter was found.")
    for note in notes:
        click.echo(note)
