"""Commands that probe or measure."""

import importlib.util
import os
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click

from provenbench.cli import options
from provenbench.files import shipped
from provenbench.files.layout import CONFIG, require_room, require_study
from provenbench.model.errors import Problem
from provenbench.sweep.request import VARIABLE, Request
from provenbench.tuning import BUDGET_S


@click.command()
@options.target
@options.workload
@click.option("--force", is_flag=True, help="Measure again, even what is current.")
@click.option("--retry-failed", is_flag=True, help="Measure again only what failed.")
@options.verbose
@click.option("--label", metavar="L", help="Name this repeat. A new label measures again.")
@click.option("--cores", metavar="N", default="all", help="For builds. Timed jobs run alone.")
@click.argument("snakemake_args", nargs=-1, metavar="[-- SNAKEMAKE ARGS]")
@click.pass_obj
def run(root: Path, /, cores: str, snakemake_args: Sequence[str], **asked: Any) -> None:
    """Run the sweep, or part of it."""
    if cores != "all" and not (cores.isdecimal() and int(cores) > 0):
        raise Problem(f"--cores: `{cores}` is neither a positive number nor `all`")
    require_study(root)
    os.chdir(root)
    os.execve(sys.executable, *snakemake_call(Path(), Request(**asked), cores, snakemake_args))


def snakemake_call(
    root: Path, request: Request, cores: str = "all", more: Sequence[str] = ()
) -> tuple[list[str], dict[str, str]]:
    """The words and variables of a sweep. A study's own Snakefile and profile come first."""
    require_room(root)
    own = [name for name in ("Snakefile", "workflow/Snakefile") if (root / name).exists()]
    profile = f"profiles/{'slurm' if _wants_cluster(root, request) else 'default'}"
    # -P keeps a study's own Python files from hiding Snakemake's modules.
    words = [sys.executable, "-P", "-m", "snakemake", "--snakefile", [*own, shipped.SNAKEFILE][0]]
    words += [
        "--workflow-profile",
        str(Path(profile) if (root / profile).is_dir() else shipped.ROOT / profile),
    ]
    return [*words, "--cores", cores, *more], {**os.environ, VARIABLE: request.encoded()}


def _wants_cluster(root: Path, request: Request) -> bool:
    if b"slurm" not in (root / CONFIG).read_bytes():  # loading the config would delay every sweep
        return False
    from provenbench.study.loading import load_study

    targets = load_study(root).config.targets
    wanted = any(targets[name].slurm for name in request.targets or targets if name in targets)
    if wanted and not importlib.util.find_spec("snakemake_executor_plugin_slurm"):
        raise Problem("a target with `slurm` needs its plugin: pip install 'provenbench[slurm]'")
    return wanted


@click.command()
@options.target
@options.workload
@click.pass_obj
def status(root: Path, /, **asked: Any) -> None:
    """Probe the targets, and say what would be measured and why."""
    from provenbench.files.machine_lock import machine_lock
    from provenbench.provenance.probe import is_elsewhere, probe_target, store_probe, stored_probe
    from provenbench.records.planned import reasons_to_measure
    from provenbench.report.terminal import print_table
    from provenbench.study.loading import load_study
    from provenbench.sweep import plan

    study, request = load_study(root), Request(**asked)
    plan.check_request(study, request)
    lines, problems = [], []
    for target in study.config.targets:
        if not (workloads := plan.selected(study, target, request)):
            continue
        if is_elsewhere(study.config.targets[target]):
            click.echo(f"{target}: on a cluster, so this is as of its last probe there")
            probe = stored_probe(study, target)
        else:
            with machine_lock(timed=False):
                probe = probe_target(study, target)
            store_probe(study, target, probe)
        if probe.problem:
            problems.append(f"{CONFIG}: {probe.problem}")
        elif probe.absent:
            click.echo(f"{target}: absent, and its results stay: {probe.absent}")
        for workload in workloads:
            cases = plan.to_measure(study, target, workload, probe, request)
            reasons = reasons_to_measure(study, cases, probe)
            lines += [
                [target, workload.name, planned.case.name, reason]
                for planned, reason in zip(cases, reasons, strict=True)
            ]
    if lines:
        print_table(["target", "workload", "case", "would be measured because"], lines)
    elif not problems:
        click.echo("Up to date: nothing to measure.")
    if problems:
        raise Problem("\n".join(problems))


@click.command()
@click.pass_obj
def devices(root: Path) -> None:
    """List the devices that each environment sees, and which target takes each."""
    from provenbench.environments.runtimes import runtime_of
    from provenbench.files.machine_lock import machine_lock
    from provenbench.provenance.machine import machine_facts
    from provenbench.provenance.probe import is_elsewhere, look
    from provenbench.report.terminal import print_table
    from provenbench.study.loading import bare_study, load_study
    from provenbench.worker.discovery import selection

    configured = (root / CONFIG).exists()
    study = load_study(root) if configured else bare_study(root)
    takers: dict[tuple[str, ...], list[str]] = {}
    notes = []
    for name, target in study.config.targets.items():
        if is_elsewhere(target):
            notes.append(f"{name}: on a cluster; run `srun provenbench devices` on its node")
            continue
        with machine_lock(timed=False):
            runtime = runtime_of(study, name)
            runtime.build()
            seen = look(study, name, devices=True)["devices"]
        place = target.environment, runtime.name
        if target.device is None and configured:
            cpu = machine_facts(study.root)["cpu"]["model"]
            takers.setdefault((*place, "(no OpenCL)", cpu, "cpu", "", ""), []).append(name)
        matching = (
            selection.chosen(target.selector or {}, seen) if target.device and configured else []
        )
        for device in seen:
            facts = (device[fact] or "" for fact in ("platform", "name", "type", "driver", "pci"))
            takers.setdefault((*place, *facts), []).extend([name] * (matching == [device]))
        if target.device and configured and len(matching) != 1:
            notes.append(f"{name}: {len(matching) or 'no'} devices match in {target.environment}")
    headers = ["environment", "runtime", "platform", "device", "type", "driver", "pci", "taken by"]
    if takers:
        print_table(headers, ([*line, ", ".join(names)] for line, names in takers.items()))
    elif not notes:
        notes.append("No OpenCL device or Vulkan adapter was found.")
    for note in notes:
        click.echo(note)


@click.command()
@options.target
@options.workload
@click.option(
    "--budget",
    metavar="SECONDS",
    type=click.FloatRange(0, 1e7, min_open=True),
    default=BUDGET_S,
    show_default=True,
    help="For the whole search; confirming the winners comes on top.",
)
@click.option("--case", metavar="AXIS=VALUE", multiple=True, help="Only cases with this value.")
@click.argument(
    "files",
    metavar="[CLBLAST.json...]",
    nargs=-1,
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
)
@click.pass_obj
def tune(
    root: Path, /, budget: float, files: Sequence[Path], case: Sequence[str], **asked: Any
) -> None:
    """Search each case's parameters on each target, or take those of CLBlast's own tuners."""
    from provenbench.report import outputs
    from provenbench.report.terminal import printable
    from provenbench.study.loading import load_study
    from provenbench.tuning import tuner

    study, request = load_study(root), Request(**asked)
    with study.results.locked():
        try:
            said = (
                tuner.adopt_clblast(study, request, files)
                if files
                else tuner.tune(study, request, budget, case)
            )
            for line in said:
                click.echo(printable(line))
        finally:
            outputs.write_all(study)  # the figures of other parameters are no longer current
    click.echo("The grids are in results/tuned. `provenbench run` measures the winners.", err=True)


COMMANDS = [run, status, devices, tune]
