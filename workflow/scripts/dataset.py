"""Fetch one data set, and check its hashes."""

from provenbench.environments import datasets
from provenbench.files.disk import machine_lock
from provenbench.files.layout import slug
from provenbench.sweep.jobs import RuleJob, run_job


def main(job: RuleJob) -> None:
    used = {
        slug(n): (n, data) for w in job.study.workloads.values() for n, data in w.datasets.items()
    }
    with machine_lock(timed=False):
        datasets.fetch(*used[job.wildcards[0]], job.study.root)


if __name__ == "__main__":
    run_job(main)
