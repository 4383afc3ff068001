"""List today's records: of the whole study, or of the target that the wildcard names."""

from provenbench.files.disk import write_whole
from provenbench.records.evidence import evidence_of
from provenbench.records.listing import listing_text
from provenbench.sweep.jobs import RuleJob, run_job


def main(job: RuleJob) -> None:
    with job.beside_others():
        today = evidence_of(job.study, everything=False).today
        target = job.target if job.wildcards else None
        write_whole(job.outputs[0], listing_text(job.study, today, target))


if __name__ == "__main__":
    run_job(main)
