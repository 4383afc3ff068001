"""Aggregate one target's records into its table."""

from provenbench.analysis.summary import summary_of
from provenbench.files.disk import write_whole
from provenbench.records.listing import read_listing
from provenbench.report.text.exports import as_csv
from provenbench.sweep.jobs import RuleJob, run_job


def main(job: RuleJob) -> None:
    with job.beside_others():
        write_whole(job.outputs[0], as_csv(summary_of(read_listing(job.study, job.inputs[0]))))


if __name__ == "__main__":
    run_job(main)
