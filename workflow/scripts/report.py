"""Write the report's page."""

from provenbench.bundles.lookup import published_evidence
from provenbench.files.disk import write_whole
from provenbench.files.ownership import signed
from provenbench.records.listing import read_listing
from provenbench.report.page.contents import contents_of
from provenbench.report.page.rendering import as_html
from provenbench.sweep.jobs import RuleJob, run_job


def main(job: RuleJob) -> None:
    with job.beside_others():
        today = read_listing(job.study, job.inputs[0])
        contents = contents_of(job.study, today, published_evidence(job.study))
        write_whole(job.outputs[0], signed(as_html(contents)))


if __name__ == "__main__":
    run_job(main)
