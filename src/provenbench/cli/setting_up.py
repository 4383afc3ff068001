"""The commands that make a study, and look after its environments and devices."""

import dataclasses
import os
import shutil
from pathlib import Path

import click

from provenbench.cli import options
from provenbench.files import shipped
from provenbench.files.digests import files_under
from provenbench.files.disk import machine_lock, write_whole
from provenbench.files.layout import CONFIG, OFFLINE
from provenbench.files.ownership import is_stored_json, require_replaceable
from provenbench.model.errors import Problem, suggest
from provenbench.study.request import PROFILE, StudyFolder, write_scaffold

_platform = click.option(
    "--platform", type=click.Choice(["linux-64", "linux-aarch64"]), help="Default: this machine's."
)


@click.command()
@click.argument("folder", metavar="[DIR]", type=options.FOLDER, default=".")
@click.option("--example", metavar="NAME", help="Start from a shipped example.")
def init(folder: Path, example: str | None) -> None:
    """Make a study that runs as it is.

    In a checkout with benchmarks of Google Benchmark, pytest-benchmark, criterion or nvbench, this
    writes only a config that runs those benchmarks.
    """
    if example is None and not os.path.lexists(folder / CONFIG) and _configure_suites(folder):
        return
    copies = {name: shipped.ROOT / name for name in (CONFIG, "config/config.schema.json")}
    if example is not None:
        configs = sorted(shipped.ROOT.glob(f"examples/*/{CONFIG}"))
        examples = {config.parents[1].name: config.parents[1] for config in configs}
        if example not in examples:
            raise Problem(f"no such example `{example}`; {suggest(example, examples)}")
        for path in files_under(examples[example]):
            name = path.relative_to(examples[example])
            if name.parts[0] not in ("results", ".snakemake", "Snakefile", OFFLINE):
                copies[str(name)] = path
    for new_file in (*copies, PROFILE, "Snakefile"):
        if os.path.lexists(folder / new_file):
            raise Problem(f"{folder / new_file} exists already; nothing was written")
    for relative, source in copies.items():
        (folder / relative).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(source, folder / relative)
    write_scaffold(folder)
    click.echo(f"Made {folder}. Edit its {CONFIG}, and run `provenbench run` there.", err=True)


def _configure_suites(folder: Path) -> bool:
    """Write the config for a checkout's suites, and tell whether the checkout has any."""
    from provenbench.study.suite_search import config_text, suites_in

    if not (suites := suites_in(folder)):
        return False
    require_replaceable(folder / CONFIG)
    write_whole(folder / CONFIG, config_text(suites))
    for found in suites:
        click.echo(f"Found a {found.suite} suite: {found.command}", err=True)
    click.echo(
        f"Wrote {folder / CONFIG}. Have git ignore `results/` and `.snakemake/`, and try:\n"
        "  provenbench compare commit=HEAD~1 commit=HEAD --measure",
        err=True,
    )
    return True


@click.command()
@click.argument("environment", metavar="[ENV]", required=False)
@_platform
@click.pass_obj
def lock(root: Path, environment: str | None, platform: str | None) -> None:
    """Resolve an environment again, and pin it by hash. Default: all of the study's own."""
    from provenbench.environments import solve
    from provenbench.environments.lockfile import HOST, definition_files, find_definition

    root = root.resolve()
    if environment == HOST:
        raise Problem("`host` is this machine's own software, and cannot be locked")
    in_study = [name for name, path in definition_files(root).items() if path.parent.parent == root]
    wanted = [environment] if environment else in_study
    try:
        definitions = [find_definition(name, root) for name in wanted]
    except LookupError as error:
        raise Problem(str(error)) from None
    if not definitions:
        click.echo("The study has no environments of its own; the shipped are locked.", err=True)
    for definition in sorted(definitions, key=lambda definition: len(definition.lineage)):
        # A shipped environment is never changed: the study gets a copy, which overrides it.
        path = root.joinpath(*definition.path.parts[-2:])
        lock_path = path.with_suffix(".lock")
        require_replaceable(lock_path, lambda p: is_stored_json(p, "requested"))
        if path != definition.path:
            require_replaceable(path)
        with machine_lock(timed=False):
            packages = solve.lock(dataclasses.replace(definition, path=path), platform)
        if path != definition.path:
            shutil.copyfile(definition.path, path)
        count = len(packages.conda) + len(packages.pip) + len(packages.debian)
        click.echo(f"Locked {count} packages in {lock_path.relative_to(root)}", err=True)


@click.command()
@_platform
@options.study
def fetch(folder: StudyFolder, platform: str | None) -> None:
    """Collect the study's packages and data in `offline/`, for a machine with no network.

    Copy the study to that machine, and its sweeps find the files there.
    """
    from provenbench.environments.collecting import collect

    study = folder.load()
    with machine_lock(timed=False):
        for line in collect(study, platform):
            click.echo(line)


@click.command()
@click.option("--all", "everything", is_flag=True, help="Free what this study uses, too.")
@click.option("--dry-run", "-n", is_flag=True, help="Only list them.")
@options.study
def clean(folder: StudyFolder, everything: bool, dry_run: bool) -> None:
    """Free the images and caches that this study does not use.

    It removes only what provenbench wrote to the cache, and never touches results.
    """
    from provenbench.environments import cleaning

    study = folder.load() if folder.has_config and not everything else None
    with machine_lock(timed=True):  # no job may be using them
        for line in cleaning.clean(study, dry_run=dry_run):
            click.echo(line)


@click.command()
def schema() -> None:
    """Print the config's JSON Schema, for editors."""
    from provenbench.study.schema import schema_text

    click.echo(schema_text(), nl=False)


@click.command()
@options.study
def devices(folder: StudyFolder) -> None:
    """List the devices that each environment sees, and which target takes each."""
    from provenbench.environments.runtimes import runtime_of
    from provenbench.provenance import probe
    from provenbench.provenance.machine import machine_facts
    from provenbench.report.text.terminal import print_table
    from provenbench.study.loading import bare_study

    study = folder.load() if folder.has_config else bare_study(folder.root)
    targets_by_device: dict[tuple[str, ...], list[str]] = {}
    notes = []
    for name, target in study.config.targets.items():
        if probe.needs_cluster_node(target):
            notes.append(f"{name}: on a cluster; run `srun provenbench devices` on its node")
            continue
        if why := probe.too_new(study, name) or probe.lacks_card(study, name):
            notes.append(f"{name}: {why}")
            continue
        discovery = probe.build_and_discover(study, name)
        visible, unseen = discovery["devices"], probe.why_unseen(study, name, discovery)
        place = target.environment, runtime_of(study, name).name
        chosen = probe.matching(target, visible) if folder.has_config else []
        if target.device is None and folder.has_config and not chosen:
            cpu = machine_facts(study.root)["cpu"]["model"]
            row = (*place, "(no OpenCL)", cpu, "cpu", "", "")
            targets_by_device.setdefault(row, []).append(name)
        for device in visible:
            facts = device["platform"], device["name"], device["type"], device["driver"]
            names = targets_by_device.setdefault((*place, *facts, device["pci"] or ""), [])
            if chosen == [device]:
                names.append(name)
        if folder.has_config and target.device and len(chosen) != 1:
            count = len(chosen) or "no"
            notes.append(f"{name}: {count} devices match in {target.environment}{unseen}")
        elif unseen and not folder.has_config:
            notes.append(unseen.removeprefix(". "))
    headers = ["environment", "runtime", "platform", "device", "type", "driver", "pci", "taken by"]
    if targets_by_device:
        print_table(headers, ([*row, ", ".join(names)] for row, names in targets_by_device.items()))
    elif not notes:
        notes.append("No OpenCL device or Vulkan adapter was found.")
    for note in notes:
        click.echo(note)
