"""Runs a workload's build step inside its environment."""

import functools
import json
import os
from collections.abc import Mapping
from pathlib import Path

from provenbench.model.events import emit
from provenbench.model.job import BuildJob
from provenbench.worker.observation.observer import Observer
from provenbench.worker.supervision import children
from provenbench.worker.supervision.compilers import CompilerLog
from provenbench.worker.supervision.observing import run_observed
from provenbench.worker.supervision.own_builds import other_copy_read
from provenbench.worker.supervision.supervisor import supervising


def main(job_file: str) -> None:
    job: BuildJob = json.loads(Path(job_file).read_text())
    with supervising(Path(job_file).parent):
        folder = Path(job["folder"])
        log = CompilerLog(Path(job_file).with_name("compilers"), folder)
        variables = os.environ | {"PATH": log.path}
        observer = Observer([folder])

        def run(words: list[str], env: Mapping[str, str]) -> children.Finished:
            if not words:
                return children.Finished()
            once = functools.partial(children.run, words, folder, job["timeout_s"], env=env)
            return run_observed(once, observer) if job["observed"] else once()

        done = run(job["words"], variables)
        failure, test_failure = done.failure("the build"), None
        made_by = log.made_by(job["words"], observer.event()["accesses"]) if job["words"] else {}
        if job["test"] and not failure:
            done = run(job["test"], children.with_python_path(os.environ, job["test_python_path"]))
            if (test_failure := done.failure("the build's test")) and not done.transient:
                test_failure["status"] = "wrong"
        emit(seen := observer.event())
        if "own_build" in job and (why := other_copy_read(job["own_build"], seen["accesses"])):
            failure = failure or {"status": "crashed", "reason": f"the build {why}"}
        timed_out = done.error is not None and done.error[0] == "timeout"
        emit(
            {
                "event": "built",
                "failure": failure,
                "test_failure": test_failure,
                # A build may go on without a feature whose test failed, so success proves nothing.
                "interfered": observer.has_interfered or (timed_out and observer.has_slowed),
                "compilers": log.compilers(job["words"]) if job["words"] else [],
                "made_by": made_by,
            }
        )
