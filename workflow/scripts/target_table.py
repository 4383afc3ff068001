"""Aggregate one target's records into its table."""

from provenbench.sweep.jobs import RuleJob, run_job
from provenbench.sweep.outputs import write_target_table


def main(job: RuleJob) -> None:
    with job.beside_others():
        write_target_table(job.study, job.target)


if __name__ == "__main__":
    run_job(main)
