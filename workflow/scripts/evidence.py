"""List today's records: of the whole study, or of the target that the wildcard names."""

from provenbench.records.evidence import evidence_of
from provenbench.sweep.jobs import RuleJob, run_job
from provenbench.sweep.workfiles import write_listing


def main(job: RuleJob) -> None:
    with job.beside_others():
        today = evidence_of(job.study, everything=False).today
        write_listing(job.study, today, job.target if job.wildcards else None)


if __name__ == "__main__":
    run_job(main)
