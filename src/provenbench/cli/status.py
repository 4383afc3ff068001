from collections.abc import Sequence

import click

from provenbench.cli import options
from provenbench.model.errors import Problem
from provenbench.study.request import Request, StudyFolder


@click.command()
@options.target
@options.workload
@options.study
def status(folder: StudyFolder, targets: Sequence[str], workloads: Sequence[str]) -> None:
    """Probe the targets, and say what would be measured and why."""
    from provenbench.files.disk import machine_lock
    from provenbench.provenance import probe as probes
    from provenbench.records.planned import planned_cases, reasons_to_measure
    from provenbench.report.text.terminal import print_table
    from provenbench.sweep import plan

    study, request = folder.load(), Request(targets, workloads)
    request.check(study)
    lines, problems, unobserved = [], [], []
    for target in study.config.targets:
        if not (selected := request.workloads_on(study, target)):
            continue
        if probes.needs_cluster_node(study.config.targets[target]):
            click.echo(f"{target}: on a cluster, so this is as of its last probe there")
            probe = probes.stored_probe(study, target)
        else:
            try:
                with machine_lock(timed=False, wait=False):
                    probe = probes.probe_target(study, target)
                probes.store_probe(study, target, probe)
            except BlockingIOError:
                click.echo(
                    f"{target}: a timed job has the machine, so this is as of its last probe"
                )
                probe = probes.stored_probe(study, target)
        if probe.problem:
            problems.append(f"{study.document.name}: {probe.problem}")
        elif probe.absent:
            click.echo(f"{target}: absent, and its results stay: {probe.absent}")
        for workload in selected:
            every = planned_cases(study, target, workload, probe)
            cases = plan.due_among(every, study, target, workload, request) if probe.ready else []
            reasons = reasons_to_measure(study, cases, probe)
            lines += [
                [target, workload.name, planned.case.name, reason]
                for planned, reason in zip(cases, reasons, strict=True)
            ]
            unobserved += [
                f"{target}: {workload.name}: a change to what it uses may go unnoticed, since {gap}"
                for planned in every
                if planned.record and planned.is_settled
                for gap in planned.record.about.get("unobserved", [])
            ]
    if lines:
        print_table(["target", "workload", "case", "would be measured because"], lines)
    elif not problems:
        click.echo("Up to date: nothing to measure.")
    if unobserved:
        click.echo("\n".join(dict.fromkeys(unobserved)))
        click.echo("Keep such files listed under `files`, or measure again with `run --force`.")
    if problems:
        raise Problem("\n".join(problems))
