"""Write the report's page."""

from provenbench.sweep.jobs import RuleJob, run_job
from provenbench.sweep.outputs import write_page


def main(job: RuleJob) -> None:
    with job.beside_others():
        write_page(job.study)


if __name__ == "__main__":
    run_job(main)
