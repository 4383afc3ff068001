"""Answers the rules' questions, in Snakemake's own process: which jobs does this sweep need?

A job is needed when its rule asks for a stamp, or for `STARTED`. Everything is derived from the
records, so a sweep with nothing to do starts no job.
"""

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

from provenbench import shipped
from provenbench.analysis.rows import Row, study_rows, target_rows
from provenbench.commands.builds import check_revisions
from provenbench.environments import caller
from provenbench.environments.lockfile import environments_of
from provenbench.errors import Problem, suggest
from provenbench.layout import CONFIG, slug
from provenbench.machine_lock import machine_lock
from provenbench.provenance.probe import Probe, fingerprint, now, probe_target, stored_probe
from provenbench.records.exclusions import exclusions
from provenbench.records.merged import origins
from provenbench.records.record import FAILURES, Record
from provenbench.records.store import Store
from provenbench.report import outputs
from provenbench.report.charts import charts_of
from provenbench.report.made import data_digest
from provenbench.study.loading import Study, load_study
from provenbench.sweep import plan, stamps
from provenbench.sweep.request import current_request


def begin(workflow: Any) -> "Outline":
    """Checks the config, and takes the study for this sweep."""
    try:
        study = load_study(Path.cwd())
        environments_of(study)
        check_revisions(study)
        exclusions(study.results)
        imported = _imported(study)
        plan.check_request(study, current_request())
    except Problem as problem:
        print(problem, file=sys.stderr)
        sys.exit(problem.exit_status)
    settings = workflow.output_settings
    outline = Outline(study, dry_run=settings.dryrun)
    if workflow.is_main_process:
        caller.save_variables()
        if not settings.dryrun:
            outline.held.enter_context(study.results.locked())
            shutil.rmtree(stamps.FOLDER, ignore_errors=True)
            Store(study.results).add_new(imported)
        gc.freeze()  # collecting over all that Snakemake has loaded would slow an idle sweep
        stamps.FOLDER.mkdir(parents=True, exist_ok=True)
        # New content too: Snakemake overlooks a newer input whose checksum is the same.
        stamps.STARTED.write_text(now())
        if not (settings.dryrun or settings.verbose or settings.printshellcmds):
            _hide_job_log(workflow.logger_manager.logger)
    return outline


def _imported(study: Study) -> list[Record]:
    if not study.config.imports:
        return []
    from provenbench.exchange.importers import read_file

    return [
        record for source in study.config.imports for record in read_file(study.root, source)[0]
    ]


def script(name: str) -> Callable[[Any], list[str]]:
    """The words that run a job. As a function, so that braces in a path are not wildcards."""
    # -P: a script must not hide a module of the same name.
    return lambda wildcards: [sys.executable, "-P", f"{shipped.ROOT}/workflow/scripts/{name}.py"]


def _hide_job_log(logger: logging.Logger) -> None:
    """From the terminal only. The log file keeps it."""
    for handler in logger.handlers:
        if not isinstance(handler, logging.FileHandler):
            handler.addFilter(
                lambda record: (
                    record.levelno >= logging.WARNING
                    or str(record.msg).startswith("Nothing to be done")
                )
            )


class Outline:
    def __init__(self, study: Study, *, dry_run: bool) -> None:
        self.study = study
        self._dry_run = dry_run
        self.held = contextlib.ExitStack()
        self._request = current_request()
        self._targets = {slug(name): name for name in study.config.targets}
        self._work: dict[str, list[str]] = {}
        self._problems: dict[str, int] = {}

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
        drawn = not self.summary_inputs(wildcards) and all(
            chart.is_drawn(self.study.results) for chart in charts_of(self._rows)
        )
        wanted = ["results/summary.csv", "results/report.html"]
        wanted += [] if drawn else [f"{stamps.FOLDER}/figures.stamp"]
        return wanted if self._dry_run else [*wanted, f"{stamps.FOLDER}/verdict"]

    def report_inputs(self, wildcards: Any) -> list[str]:
        stale = self.summary_inputs(wildcards) or not outputs.has_report(self.study, self._rows)
        return ["results/summary.csv", *self._started_if(bool(stale))]

    def finish(self) -> None:
        """Prints the table, and ends Snakemake with the sweep's exit status."""
        from provenbench.report.terminal import print_rows

        # Snakemake's rate limiter leaves a timer that would delay the exit by a second.
        for thread in threading.enumerate():
            if isinstance(thread, threading.Timer):
                thread.cancel()
        problems = self._problems | stamps.problems_in(stamps.FOLDER.rglob("*.stamp"))
        rows = [
            row
            for row in (study_rows(self.study) if any(self._work.values()) else self._rows)
            if self._request.selects(row["target"], row["workload"])
            and (
                row["target"] in self._work or self._work.keys() == self.study.config.targets.keys()
            )
        ]
        print_rows(rows)
        # A failure on another machine, or long ago, is not this sweep's.
        ours = self._work.keys() - origins(self.study).keys()
        rows = [row for row in rows if row["target"] in ours and row["evidence"] == "current"]
        failed = {row["id"] for row in rows if row["status"] in FAILURES}
        if logs := [name for name in failed if self.study.results.failure_log(name).exists()]:
            name = logs[0] if len(logs) == 1 else "ID"
            print(f"Logs: results/logs/failed/{name}.log", file=sys.stderr)
        if failed:
            problems[f"{len(failed)} of the cases ended as wrong, crashed or timeout"] = 1
        if not problems and any(row["status"] == "pending" for row in rows):
            problems["Some cases are still not measured; `provenbench status` says why"] = 1
        for message in problems:
            print(message, file=sys.stderr)
        if problems:
            sys.exit(max(problems.values()))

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
        with contextlib.suppress(Problem):  # the job will meet it again, and report it
            stored = stored_probe(self.study, target)
            if environments_of(self.study)[target]:
                return stored if stored.fingerprint == fingerprint(self.study, target) else None
            if stored != Probe():
                with machine_lock(timed=False):
                    if probe_target(self.study, target).settled() == stored.settled():
                        return stored
        return None
