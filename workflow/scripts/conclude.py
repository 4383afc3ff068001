"""Print the sweep's table, and fail if a case failed."""

from provenbench.sweep.jobs import RuleJob, run_job
from provenbench.sweep.progress import conclude


def main(job: RuleJob) -> None:
    conclude(job.study, job.request, job.study.config.targets)


if __name__ == "__main__":
    run_job(main)
