"""Build the environment of a target, and so of all that share it."""

from provenbench.environments.runtimes import runtime_of
from provenbench.files.disk import machine_lock
from provenbench.sweep.jobs import RuleJob, run_job


def main(job: RuleJob) -> None:
    with machine_lock(timed=False):
        runtime_of(job.study, job.target).build()


if __name__ == "__main__":
    run_job(main)
