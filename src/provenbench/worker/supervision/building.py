"""Runs a workload's build step inside its environment."""

import json
import os
from pathlib import Path

from provenbench.worker.supervision import children
from provenbench.worker.supervision.compilers import Watch
from provenbench.worker.supervision.supervisor import supervising


def main(job_file: str) -> None:
    job = json.loads(Path(job_file).read_text())
    with supervising(Path(job_file).parent):
        watch = Watch(Path(job_file).with_name("compilers"))
        variables = os.environ | {"PATH": watch.path}
        done = children.run(job["words"], Path(job["folder"]), job["timeout"], env=variables)
        failure = done.outcome("the build") if done.failure else None
        built = {"event": "built", "failure": failure, "compilers": watch.seen(job["words"])}
        print(json.dumps(built), flush=True)
