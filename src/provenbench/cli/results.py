import gc
import sys

import click

from provenbench.cli import options
from provenbench.study.request import StudyFolder


@click.command()
@click.option("--all", "everything", is_flag=True, help="Add every other stored record.")
@options.formats("table", "csv", "json", "markdown", "latex", "pts", "gbench")
@options.study
def results(folder: StudyFolder, everything: bool, form: str) -> None:
    """Print or export the rows."""
    from provenbench.analysis.points import points_of, stored_points
    from provenbench.analysis.summary import rows_of, summary_of
    from provenbench.analysis.whole_study import whole_summary
    from provenbench.formats import export as formats
    from provenbench.records.evidence import evidence_of, lines_of
    from provenbench.report.text import exports, tables

    gc.disable()  # records and rows have no cycles, so collecting would only cost time
    study = folder.load()
    if export := {"pts": formats.as_pts, "gbench": formats.as_gbench}.get(form):
        entries = evidence_of(study, everything=everything).entries
        points = stored_points(entry for entry in entries if entry.evidence != "excluded")
        sys.stdout.write(export(points, study.title))
        return
    if form == "latex":
        from provenbench.report.text.latex import as_latex
        from provenbench.report.workload_results import workload_results

        points = points_of(evidence_of(study, everything=everything).entries)
        sys.stdout.write(as_latex(workload_results(points, study)))
        return
    summary = whole_summary(study) if everything else summary_of(lines_of(study))
    if form == "table":
        tables.print_summary(summary, ids=everything)
        if any(workload.problems for workload in study.workloads.values()):
            tables.print_scores(lines_of(study))
    elif form == "csv":
        sys.stdout.write(exports.as_csv(summary))
    elif form == "json":
        sys.stdout.write(exports.as_json(exports.as_dicts(summary)))
    else:
        sys.stdout.write(exports.as_markdown(rows_of(summary)))
