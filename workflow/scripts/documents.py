"""Write the report as Markdown, and its figures as one PDF."""

from provenbench.sweep.jobs import RuleJob, run_job
from provenbench.sweep.outputs import write_documents


def main(job: RuleJob) -> None:
    with job.beside_others():
        write_documents(job.study)


if __name__ == "__main__":
    run_job(main)
