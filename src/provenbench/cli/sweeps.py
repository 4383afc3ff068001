"""Commands that probe or measure."""

import os
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click

from provenbench import shipped
from provenbench.cli import options
from provenbench.errors import Problem
from provenbench.layout import CONFIG, require_study
from provenbench.sweep.request import VARIABLE, Request


@click.command()
@options.target
@options.workload
@click.option("--force", is_flag=True, help="Measure again, even what is current.")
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
    own = [name for name in ("Snakefile", "workflow/Snakefile") if (root / name).exists()]
    profile = "profiles/default"
    # -P keeps a study's own Python files from hiding Snakemake's modules.
    words = [sys.executable, "-P", "-m", "snakemake", "--snakefile", [*own, shipped.SNAKEFILE][0]]
    words += [
        "--workflow-profile",
        str(Path(profile) if (root / profile).is_dir() else shipped.ROOT / profile),
    ]
    return [*words, "--cores", cores, *more], {**os.environ, VARIABLE: request.encoded()}


@click.command()
@options.target
@options.workload
@click.pass_obj
def status(root: Path, /, **asked: Any) -> None:
    """Probe the targets, and say what would be measured and why."""
    from provenbench.machine_lock import machine_lock
    from provenbench.provenance.probe import probe_target, store_probe
    from provenbench.records.standing import reasons_to_measure
    from provenbench.report.terminal import print_table
    from provenbench.study.loading import load_study
    from provenbench.sweep import plan

    study, request = load_study(root), Request(**asked)
    plan.check_request(study, request)
    lines, problems = [], []
    for target in study.config.targets:
        if not (workloads := plan.selected(study, target, request)):
            continue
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
                [target, workload.name, standing.case.name, reason]
                for standing, reason in zip(cases, reasons, strict=True)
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
    from provenbench.machine_lock import machine_lock
    from provenbench.provenance.machine import machine_facts
    from provenbench.provenance.probe import look
    from provenbench.report.terminal import print_table
    from provenbench.study.loading import bare_study, load_study
    from provenbench.worker import selection

    configured = (root / CONFIG).exists()
    study = load_study(root) if configured else bare_study(root)
    takers: dict[tuple[str, ...], list[str]] = {}
    notes = []
    for name, target in study.config.targets.items():
        with machine_lock(timed=False):
            runtime = runtime_of(study, name)
            runtime.build()
            seen = look(study, name, devices=True)["devices"]
        place = target.environment, runtime.name
        if target.device is None and configured:
            cpu = machine_facts(study.root)["cpu"]["model"]
            takers.setdefault((*place, "(no OpenCL)", cpu, "cpu", "", ""), []).append(name)
        matching = selection.chosen(target.selector or {}, seen) if target.device else []
        for device in seen:
            facts = (device[fact] or "" for fact in ("platform", "name", "type", "driver", "pci"))
            takers.setdefault((*place, *facts), []).extend([name] * (matching == [device]))
        if target.device and len(matching) != 1:
            notes.append(f"{name}: {len(matching) or 'no'} devices match in {target.environment}")
    headers = ["environment", "runtime", "platform", "device", "type", "driver", "pci", "taken by"]
    if takers:
        print_table(headers, ([*line, ", ".join(names)] for line, names in takers.items()))
    else:
        notes.append("No OpenCL device was found.")
    for note in notes:
        click.echo(note)


@click.command()
@options.target
@options.workload
@click.option(
    "--budget",
    metavar="SECONDS",
    type=click.FloatRange(0, 1e7, min_open=True),
    default=120,
    help="For the whole search; confirming the winners comes on top. Default: 120.",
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
