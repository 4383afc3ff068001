"""Brings the tables, figures and report up to date with the records."""

from provenbench.analysis.rows import study_rows, target_rows
from provenbench.report.charts import charts_of
from provenbench.report.made import write_table
from provenbench.study.loading import Study


def write_target_table(study: Study, target: str) -> None:
    write_table(study.results, study.results.table(target), target_rows(study, target))


def write_tables(study: Study) -> None:
    results = study.results
    for target in study.config.targets:
        write_target_table(study, target)
    write_table(results, results.summary, study_rows(study))
    kept = {results.table(target) for target in study.config.targets}
    for path in set(results.folder.glob("targets/*.csv")) - kept:
        path.unlink()  # it would go on calling its rows current


def write_figures(study: Study) -> None:
    results, charts = study.results, charts_of(study_rows(study))
    wanted = {path for chart in charts for path in chart.paths(results)}
    for path in set(results.figures.glob("*")) - wanted:
        if results.made_from(path).exists():  # ours, and its rows are gone
            path.unlink()
    if stale := [chart for chart in charts if not chart.is_drawn(results)]:
        from provenbench.report.figures import draw_all

        draw_all(stale, results)


def write_all(study: Study) -> None:
    write_tables(study)
    write_figures(study)
