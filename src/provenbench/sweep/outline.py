"""Answers the rules' questions, in Snakemake's own process: which jobs does this sweep need?

A job is needed when its rule asks for a stamp, or for `STARTED`. Everything is derived from the
records, so a sweep with nothing to do starts no job.
"""

import atexit
import contextlib
import functools
import gc
import logging
import shutil
import sys
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any

from provenbench.analysis.rows import Row, study_rows, target_rows
from provenbench.environments import caller
from provenbench.environments.lockfile import environments_of
from provenbench.files import shipped
from provenbench.files.disk import remove_abandoned_scratch
from provenbench.files.layout import CONFIG, require_room, slug
from provenbench.files.machine_lock import machine_lock
from provenbench.model.errors import Problem, fault_of, suggest
from provenbench.programs.builds import check_revisions
from provenbench.provenance.probe import Probe, fingerprint, now, probe_target, stored_probe
from provenbench.records.exclusions import exclusions
from provenbench.records.record import Record
from provenbench.records.store import Store
from provenbench.report import outputs
from provenbench.report.charts import charts_of
from provenbench.report.made import data_digest
from provenbench.study.config import Target
from provenbench.study.loading import Study, load_study
from provenbench.sweep import cluster, plan, stamps, verdict
from provenbench.sweep.request import current_request
from provenbench.sweep.watchdog import Tether


def begin(workflow: Any) -> "Outline":
    """Checks the config, and takes the study for this sweep."""
    try:
        study = load_study(Path.cwd())
        outline = Outline(study, workflow)
        if workflow.is_main_process:
            _take(study, outline, workflow)
    except (Problem, OSError) as error:
        problem = error if isinstance(error, Problem) else fault_of(error)
        print(problem, file=sys.stderr)
        sys.exit(problem.exit_status)
    return outline


def _take(study: Study, outline: "Outline", workflow: Any) -> None:
    logging.raiseExceptions = False  # Snakemake's log may meet a full disk
    require_room(study.root)
    environments_of(study)
    check_revisions(study)
    exclusions(study.results)
    imported = _imported(study)
    plan.check_request(study, current_request())
    settings = workflow.output_settings
    caller.save_variables()
    if not settings.dryrun:
        outline.held.enter_context(study.results.locked())
        shutil.rmtree(stamps.FOLDER, ignore_errors=True)
        remove_abandoned_scratch()
        Store(study.results).add_new(imported)
    # Collecting over many records, and all that Snakemake has loaded, would slow an idle sweep.
    gc.freeze()
    gc.set_threshold(1_000_000)
    stamps.FOLDER.mkdir(parents=True, exist_ok=True)
    # New content too: Snakemake overlooks a newer input whose checksum is the same.
    stamps.STARTED.write_text(now())
    if not settings.dryrun:
        outline.tether = Tether()
        atexit.register(outline.tether.release)
    if not (settings.dryrun or settings.verbose or settings.printshellcmds):
        _hide_job_log(workflow.logger_manager.logger)


def _imported(study: Study) -> list[Record]:
    if not study.config.imports:
        return []
    from provenbench.importers import read_file

    return [
        record for source in study.config.imports for record in read_file(study.root, source)[0]
    ]


def script(name: str) -> Callable[[Any], list[str]]:
    """The words that run a job. As a function, so that braces in a path are not wildcards."""
    # -P: a script must not hide a module of the same name.
    return lambda wildcards: [sys.executable, "-P", f"{shipped.ROOT}/workflow/scripts/{name}.py"]


def _hide_job_log(logger: logging.Logger) -> None:
    """From the terminal only. The log file keeps it."""

    def is_shown(record: logging.LogRecord) -> bool:
        if record.levelno < logging.WARNING:
            return str(record.msg).startswith("Nothing to be done")
        # Slurm's plugin says these for each job. A whole node, with no limit, is what is meant.
        return not str(record.msg).startswith(("No job memory", "No wall time"))

    for handler in logger.handlers:
        if not isinstance(handler, logging.FileHandler):
            handler.addFilter(is_shown)


class Outline:
    def __init__(self, study: Study, workflow: Any) -> None:
        self.study, self._workflow = study, workflow
        self._is_module = not workflow.modifier.is_main_snakefile()
        self.tether: Tether | None = None
        self.held = contextlib.ExitStack()
        self._request = current_request()
        self._targets = {slug(name): name for name in study.config.targets}
        self._work: dict[str, list[str]] = {}
        self._problems: dict[str, int] = {}

    @property
    def _on_cluster(self) -> bool:
        return bool(self._workflow.remote_exec or self._workflow.non_local_exec)

    def timed_threads(self, wildcards: Any) -> int:
        """Scaled down to --cores, so nothing else is scheduled. A cluster gives a whole node."""
        return 1 if self._on_cluster else 100_000

    @property
    def node(self) -> dict[str, Callable[[Any], object]]:
        """The resources of a job that needs its target's hardware."""

        def resource(name: str) -> Callable[[Any], object]:
            def value(wildcards: Any) -> object:
                target = self.study.config.targets[self._targets[wildcards.target]]
                return cluster.resources_of(target)[name]

            return value

        return {name: resource(name) for name in cluster.resources_of(Target())}

    def data_inputs(self, wildcards: Any) -> list[str]:
        named = (w for w in self.study.workloads.values() if slug(w.name) == wildcards.workload)
        return [f"{stamps.FOLDER}/dataset/{slug(name)}.stamp" for w in named for name in w.datasets]

    def probe_inputs(self, wildcards: Any) -> list[str]:
        targets = self.study.config.targets
        own = targets[self._targets[wildcards.target]]
        if own.environment == "host":
            return [str(stamps.STARTED)]
        first = next(
            name
            for name, other in targets.items()
            if (other.environment, other.runtime) == (own.environment, own.runtime)
        )
        return [f"{stamps.FOLDER}/environment/{slug(first)}.stamp"]

    def target_table_inputs(self, wildcards: Any) -> list[str]:
        if wildcards.target not in self._targets:
            hint = suggest(wildcards.target, self._targets)
            print(f"no such target `{wildcards.target}`; {hint}", file=sys.stderr)
            sys.exit(Problem.exit_status)
        target = self._targets[wildcards.target]
        work = self._work_on(target)
        return work + self._started_if(bool(work) or not self._table_is_current(target))

    def summary_inputs(self, wildcards: Any) -> list[str]:
        return list(self._for_summary)

    @functools.cached_property
    def _for_summary(self) -> list[str]:
        work = [stamp for target in self._targets.values() for stamp in self._work_on(target)]
        results = self.study.results
        return work + self._started_if(
            bool(work)
            or not results.is_made_from(results.summary, data_digest(self._rows))
            or not all(map(self._table_is_current, self._targets.values()))
        )

    def everything(self, wildcards: Any) -> list[str]:
        dry_run = self._workflow.output_settings.dryrun
        return self._outputs(wildcards) + [f"{stamps.FOLDER}/verdict"] * (not dry_run)

    def _outputs(self, wildcards: Any) -> list[str]:
        drawn = not self.summary_inputs(wildcards) and all(
            chart.is_drawn(self.study.results) for chart in charts_of(self._rows)
        )
        figures = [f"{stamps.FOLDER}/figures.stamp"] * (not drawn)
        return ["results/summary.csv", "results/report.html", *figures]

    def verdict_inputs(self, wildcards: Any) -> list[str]:
        return self._outputs(wildcards) if self._is_module else []

    def verdict_script(self, wildcards: Any) -> list[str]:
        """A module has no `onsuccess`, so there a last job fails the sweep."""
        return script("conclude")(wildcards) if self._is_module else ["true"]

    def report_inputs(self, wildcards: Any) -> list[str]:
        stale = self.summary_inputs(wildcards) or not outputs.has_report(self.study, self._rows)
        return ["results/summary.csv", *self._started_if(bool(stale))]

    def start(self) -> None:
        if self.tether:
            self.tether.release_on_signals()

    def fail(self) -> None:
        try:
            require_room(self.study.root)
        except Problem as problem:
            print(problem, file=sys.stderr)

    def finish(self) -> None:
        """Prints the table, and ends Snakemake with the sweep's exit status."""
        # Snakemake's rate limiter leaves a timer that would delay the exit by a second.
        for thread in threading.enumerate():
            if isinstance(thread, threading.Timer):
                thread.cancel()
        rows = study_rows(self.study) if any(self._work.values()) else self._rows
        verdict.conclude(self.study, rows, self._work, self._problems)

    @functools.cached_property
    def _rows(self) -> list[Row]:
        return study_rows(self.study)

    def _started_if(self, needed: bool) -> list[str]:
        return [str(stamps.STARTED)] * needed

    def _table_is_current(self, target: str) -> bool:
        rows = target_rows(self.study, target)
        return self.study.results.is_made_from(self.study.results.table(target), data_digest(rows))

    def _work_on(self, target: str) -> list[str]:
        if target not in self._work:
            workloads = plan.selected(self.study, target, self._request)
            probe = self._unchanged_probe(target) if workloads else Probe()
            if probe and probe.problem and self._is_module:
                probe = None  # so that its job reports it
            if probe and probe.problem:
                self._problems[f"{CONFIG}: {probe.problem}"] = Problem.exit_status
            self._work[target] = [
                f"{stamps.FOLDER}/measure/{slug(target)}/{slug(workload.name)}.stamp"
                for workload in workloads
                if probe is None
                or plan.to_measure(self.study, target, workload, probe, self._request)
            ]
        return self._work[target]

    def _unchanged_probe(self, target: str) -> Probe | None:
        """The stored probe if it is still true. Otherwise a job will take a new one."""
        if self._on_cluster or self.study.config.targets[target].slurm:
            return None
        with contextlib.suppress(Problem):  # the job will meet it again, and report it
            stored = stored_probe(self.study, target)
            if environments_of(self.study)[target]:
                return stored if stored.fingerprint == fingerprint(self.study, target) else None
            if stored != Probe():
                with machine_lock(timed=False):
                    if probe_target(self.study, target).settled() == stored.settled():
                        return stored
        return None
