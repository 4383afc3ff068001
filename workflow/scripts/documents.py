"""Write the report as Markdown, and its figures as one PDF."""

from provenbench.bundles.lookup import published_evidence
from provenbench.files.disk import write_whole
from provenbench.files.ownership import signed
from provenbench.records.listing import read_listing
from provenbench.report.charts.figures import write_pdf
from provenbench.report.page.contents import contents_of
from provenbench.report.page.rendering import as_markdown
from provenbench.sweep.jobs import RuleJob, run_job


def main(job: RuleJob) -> None:
    markdown, pdf = job.outputs
    with job.beside_others():
        today = read_listing(job.study, job.inputs[0])
        contents = contents_of(job.study, today, published_evidence(job.study))
        write_whole(markdown, signed(as_markdown(contents)))
        write_pdf(contents.charts, job.study.title, pdf)


if __name__ == "__main__":
    run_job(main)
