"""What each rule's job does. The scripts in `workflow/scripts` call these."""

import gc
import logging
import sys
from collections.abc import Callable
from pathlib import Path

from provenbench.analysis.rows import study_rows
from provenbench.environments import datasets
from provenbench.environments.runtimes import runtime_of
from provenbench.files.layout import CONFIG, slug
from provenbench.files.machine_lock import machine_lock, slurm_node
from provenbench.model.errors import MachineFault, Problem, fault_of
from provenbench.programs.builds import Builder
from provenbench.provenance import key
from provenbench.provenance.probe import Facts, probe_target, store_probe, stored_probe
from provenbench.report import outputs
from provenbench.study.loading import Study, load_study
from provenbench.sweep import plan, stamps, verdict
from provenbench.sweep.measuring import Measurement
from provenbench.sweep.progress import Progress, note_planned
from provenbench.sweep.request import current_request
from provenbench.sweep.watchdog import follow_the_sweep
from provenbench.worker.supervision import children


def run_job(job: Callable[..., None]) -> None:
    """The command line is the rule's output, its log, its wildcards, `--`, and its inputs."""
    output, log, *rest = sys.argv[1:]
    wildcards, inputs = rest[: rest.index("--")], map(Path, rest[rest.index("--") + 1 :])
    gc.set_threshold(1_000_000)  # collecting over many records would take longer than reading them
    try:
        follow_the_sweep()
        children.adopt_orphans()  # those of a supervisor that was killed
        logger = _logger(log)
        problem = _attempt(
            job, wildcards, stamps.problems_in(p for p in inputs if p.suffix == ".stamp")
        )
        logger.debug(problem or "done")
        if output.endswith(".stamp"):
            stamps.write_stamp(Path(output), problem)
        elif problem:
            sys.exit(str(problem))
    except OSError as error:
        sys.exit(str(fault_of(error)))
    except KeyboardInterrupt:
        sys.exit(130)
    finally:
        children.end_all()


def _logger(path: str) -> logging.Logger:
    logging.raiseExceptions = False  # a full disk is reported once, as itself
    logger = logging.getLogger("provenbench")
    logger.setLevel(logging.DEBUG)
    logger.addHandler(logging.FileHandler(path, "w", encoding="utf-8"))
    logger.addHandler(terminal := logging.StreamHandler())
    terminal.setLevel(logging.INFO)
    return logger


def _attempt(
    job: Callable[..., None], wildcards: list[str], earlier: dict[str, int]
) -> Problem | None:
    if earlier and job in (probe, measure):
        message, status = earlier.popitem()
        return (Problem if status == Problem.exit_status else MachineFault)(message)
    try:
        job(load_study(Path.cwd()), *wildcards)
    except Problem as problem:
        return problem
    except OSError as error:
        return fault_of(error)
    return None


def _target(study: Study, wildcard: str) -> str:
    return next(name for name in study.config.targets if slug(name) == wildcard)


def build(study: Study, wildcard: str) -> None:
    """The wildcard names the first target that has this environment and runtime."""
    with machine_lock(timed=False):
        runtime_of(study, _target(study, wildcard)).build()


def dataset(study: Study, wildcard: str) -> None:
    named = {slug(n): (n, data) for w in study.workloads.values() for n, data in w.datasets.items()}
    with machine_lock(timed=False):
        datasets.fetch(*named[wildcard], study.root)


def probe(study: Study, wildcard: str) -> None:
    target, request = _target(study, wildcard), current_request()
    with machine_lock(timed=False):
        found = probe_target(study, target)
        store_probe(study, target, found)
        for workload in plan.selected(study, target, request):
            cases = plan.to_measure(study, target, workload, found, request)
            note_planned(stamps.PROGRESS, f"{wildcard}+{slug(workload.name)}", len(cases))
    if found.problem:
        raise Problem(f"{CONFIG}: {found.problem}")


def measure(study: Study, target_wildcard: str, workload_wildcard: str) -> None:
    target, request = _target(study, target_wildcard), current_request()
    workload = next(w for w in study.workloads.values() if slug(w.name) == workload_wildcard)
    found = stored_probe(study, target)
    cases = plan.to_measure(study, target, workload, found, request)
    if not cases or not found.facts:
        return
    job, title = f"{target_wildcard}+{workload_wildcard}", f"{workload.name} on {target}"
    rounds = 1 + workload.protocol["processes"]["min"]
    progress = Progress(stamps.PROGRESS, job, title, len(cases), rounds)
    if slurm_node():
        _require_same_node(study, target, found.facts)
    for name, data in workload.datasets.items():
        datasets.fetch(name, data, study.root)  # its rule has; this checks the hashes
    builder = Builder(study, target, workload, found.facts)
    try:
        for group in plan.in_groups(cases, plan.comparator_axes(workload)):
            with progress.paused(), machine_lock(timed=False):
                builds = [builder.built(planned.case.stated) for planned in group]
            with machine_lock(timed=True):
                Measurement(study, found.facts, group, builds).run(request.label, progress)
    finally:
        progress.close()


def _require_same_node(study: Study, target: str, probed: Facts) -> None:
    """The scheduler may have given this job another node than it gave the probe."""
    here = probe_target(study, target)
    changes = [here.problem or here.absent]
    if here.ready and here.facts:
        then, now = (
            key.target_conditions(study, target, f) | f.software for f in (probed, here.facts)
        )
        changes = [*key.differences(then, now)]
    if changes:
        raise MachineFault(
            f"{target}: a job landed on a node that differs from the probed one "
            f"({'; '.join(map(str, changes))}), so nothing was stored; narrow its `constraint`"
        )


def conclude(study: Study) -> None:
    verdict.conclude(study, study_rows(study), study.config.targets, {})


def tabulate(study: Study, *wildcards: str) -> None:
    """One target's table; or, with no wildcard, every target's and the summary."""
    with machine_lock(timed=False):
        for wildcard in wildcards:
            outputs.write_target_table(study, _target(study, wildcard))
        if not wildcards:
            outputs.write_tables(study)


def draw(study: Study) -> None:
    with machine_lock(timed=False):
        outputs.write_figures(study)


def report(study: Study) -> None:
    with machine_lock(timed=False):
        outputs.write_report(study)


def tune(study: Study) -> None:
    from provenbench.tuning import tuner

    try:
        for line in tuner.tune(study, current_request()):
            logging.getLogger(__name__).info(line)
    finally:
        outputs.write_all(study)


def bundle(study: Study) -> None:
    from provenbench.bundles.packing import write_bundle

    with machine_lock(timed=False):
        write_bundle(study, study.results.folder / "bundle.zip")
    logging.getLogger(__name__).info("Wrote results/bundle.zip")
