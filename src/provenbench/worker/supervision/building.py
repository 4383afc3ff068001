"""Runs a workload's build step inside its environment."""

import functools
import json
import os
from pathlib import Path

from provenbench.model.events import emit
from provenbench.model.job import BuildJob
from provenbench.worker.observation.observer import Observer
from provenbench.worker.supervision import children
from provenbench.worker.supervision.compilers import CompilerLog
from provenbench.worker.supervision.observing import run_observed
from provenbench.worker.supervision.supervisor import supervising


def main(job_file: str) -> None:
    job: BuildJob = json.loads(Path(job_file).read_text())
    with supervising(Path(job_file).parent):
        log = CompilerLog(Path(job_file).with_name("compilers"))
        variables = os.environ | {"PATH": log.path}
        folder = Path(job["folder"])
        observer = Observer([folder])
        run = functools.partial(children.run, job["words"], folder, job["timeout_s"], env=variables)
        done = run_observed(run, observer) if job["observed"] else run()
        emit(observer.event())
        emit(
            {
                "event": "built",
                "failure": done.failure("the build"),
                "interfered": bool(done.error) and observer.may_have_interfered,
                "compilers": log.compilers(job["words"]),
            }
        )
