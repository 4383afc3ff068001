"""Aggregate today's records into the summary, and list the figures that it makes."""

from provenbench.analysis.points import points_in
from provenbench.analysis.summary import summarise
from provenbench.analysis.totals import with_totals
from provenbench.files.disk import write_whole
from provenbench.records.listing import read_listing
from provenbench.report.charts.study_charts import charts_of_points
from provenbench.report.text.exports import as_csv
from provenbench.sweep.figure_list import write_figure_list
from provenbench.sweep.jobs import RuleJob, run_job


def main(job: RuleJob) -> None:
    results = job.study.results
    with job.beside_others():
        lines = list(with_totals(read_listing(job.study, job.inputs[0])))
        summary = summarise(lines)
        write_whole(job.outputs[0], as_csv(summary))
        write_figure_list(charts_of_points(points_in(lines, summary), job.study), results)
    # The table of a target that has left the config would go on calling its rows current.
    wanted = set(map(results.table, job.study.config.targets))
    results.remove_generated(set(results.folder.glob("targets/*.csv")) - wanted)


if __name__ == "__main__":
    run_job(main)
