"""Build and measure a workload's cases on a target, a group at a time."""

from provenbench.environments import datasets
from provenbench.files.disk import machine_lock, slurm_node
from provenbench.files.layout import slug
from provenbench.measure.builds import Builder
from provenbench.measure.draft import Draft, new_session
from provenbench.provenance.probe import stored_probe
from provenbench.sweep import cluster, plan, workfiles
from provenbench.sweep.jobs import RuleJob, run_job
from provenbench.sweep.measuring import measure_group
from provenbench.sweep.progress import Progress


def main(job: RuleJob) -> None:
    job.require_inputs()
    study, target = job.study, job.target
    workload = next(w for w in study.workloads.values() if slug(w.name) == job.wildcards[1])
    probe = stored_probe(study, target)
    cases = plan.to_measure(study, target, workload, probe, job.request)
    if not cases or not probe.facts:
        return
    progress = Progress(
        target, workload.name, len(cases), 1 + workload.protocol["processes"]["min"]
    )
    if slurm_node():
        cluster.require_probed_node(study, target, probe.facts)
    for name, data in workload.datasets.items():
        datasets.fetch(name, data, study.root)  # its rule has fetched it; this checks the hashes
    output = plan.measure_output(target, workload)
    is_forced = job.request.force or output in job.request.forced_outputs
    redone = study.root / workfiles.RUNNING / "rebuilt" if is_forced else None
    builder = Builder(study, target, workload, probe.facts, redone)
    try:
        for group in plan.in_groups(cases, plan.comparator_axes(workload)):
            session, label = new_session(), job.request.label
            with progress.paused(), machine_lock(timed=False):
                drafts = [
                    Draft(study, probe.facts, case, session, builder.built(case.case.stated), label)
                    for case in group
                ]
            with progress.holding(machine_lock(timed=True)):
                measure_group(drafts, progress)
    finally:
        progress.close()


if __name__ == "__main__":
    run_job(main)
