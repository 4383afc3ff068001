"""Aggregate today's records into the summary, and list the figures that it makes."""

from provenbench.sweep.jobs import RuleJob, run_job
from provenbench.sweep.outputs import write_summary


def main(job: RuleJob) -> None:
    with job.beside_others():
        write_summary(job.study)


if __name__ == "__main__":
    run_job(main)
